//! The scenarios that need only "post this to some workers", written once for all contenders.

use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::*;
use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::harness::percentile;
use crate::tally::Message;

/// What a worker does with a message. It is a type so that every contender can inline it.
pub trait Job: 'static {
    fn run(message: Message);
}

/// Threads that do the job `J` for each message posted. Dropping them stops them.
pub trait Workers<J: Job>: Sized + Sync {
    fn start(workers: usize) -> Result<Self>;

    /// Waits for room if the queue is bounded and full.
    fn post(&self, message: Message) -> Result<()>;
}

/// A way to run workers, whatever their job.
pub trait Runtime {
    type Workers<J: Job>: Workers<J>;
}

pub fn entries<R: Runtime>() -> Entries {
    let mut entries: Entries = vec![
        (&ONE_TO_ONE, |budget| stream::<R, Record>(budget, 1, 1)),
        (&TWO_TO_TWO, |budget| stream::<R, Record>(budget, 2, 2)),
        (&EIGHT_TO_FOUR, |budget| stream::<R, Record>(budget, 8, 4)),
        (&BESIDE_HOGS, beside_hogs::<R>),
        (&SLOW_HANDLER, |budget| stream::<R, Slow<1000>>(budget, 1, 2)),
        (&SHORT_CALLS, |budget| stream::<R, Slow<200>>(budget, 1, 2)),
        (&SLOW_BURST, slow_burst::<R>),
        (&STRANDED, stranded::<R>),
        (&WAKE, wake::<R>),
    ];
    if cpu_nanos_of_other_threads().is_ok() {
        entries.push((&IDLE, idle::<R>));
    }
    entries
}

pub struct Record;

impl Job for Record {
    #[inline]
    fn run(message: Message) {
        tally::record(message);
    }
}

struct Slow<const NANOS: u64>;

impl<const NANOS: u64> Job for Slow<NANOS> {
    fn run(message: Message) {
        work_for(Duration::from_nanos(NANOS));
        tally::record(message);
    }
}

/// Works for a while, and notes when it finished.
struct Stamp<const MICROS: u64>;

static LAST_FINISH: AtomicU64 = AtomicU64::new(0);

impl<const MICROS: u64> Job for Stamp<MICROS> {
    fn run(message: Message) {
        if MICROS > 0 {
            work_for(Duration::from_micros(MICROS));
        }
        LAST_FINISH.fetch_max(now(), Relaxed);
        tally::record(message);
    }
}

/// Sleeps on the first message of each burst, and notes when each of the others finished.
struct Straggler;

impl Straggler {
    const BURST: u64 = 64;
    const SLEEP: Duration = Duration::from_millis(10);
}

impl Job for Straggler {
    fn run(message: Message) {
        if message.sequence.is_multiple_of(Self::BURST) {
            thread::sleep(Self::SLEEP);
            tally::record(message);
        } else {
            Stamp::<0>::run(message);
        }
    }
}

fn now() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}

fn stream<R: Runtime, J: Job>(budget: Budget, producers: u64, workers: usize) -> Result<Sample> {
    let workers = R::Workers::<J>::start(workers)?;
    let produce = || {
        let mut share = budget.share_of(producers);
        share.try_for_each(|sequence| workers.post(Message::new(sequence)))
    };
    budget.time(|| {
        thread::scope(|scope| {
            let others: Vec<_> = (1..producers).map(|_| scope.spawn(produce)).collect();
            produce()?;
            let mut others = others.into_iter();
            others.try_for_each(|thread| thread.join().map_err(|_| "a producer panicked")?)
        })
    })
}

fn beside_hogs<R: Runtime>(budget: Budget) -> Result<Sample> {
    let stop = AtomicBool::new(false);
    let hog = || while !black_box(stop.load(Relaxed)) {};
    thread::scope(|scope| {
        scope.spawn(hog);
        scope.spawn(hog);
        let sample = scope.spawn(|| stream::<R, Record>(budget, 1, 1)).join();
        stop.store(true, Relaxed);
        sample.map_err(|_| "panicked")?
    })
}

fn slow_burst<R: Runtime>(budget: Budget) -> Result<Sample> {
    let work = Duration::from_micros(16 * 200 / 2);
    let times = burst_times::<R, Stamp<200>>(2, budget.operations_or(5), 16, work)?;
    Ok(Sample::new(percentile(&times, 50)))
}

fn stranded<R: Runtime>(budget: Budget) -> Result<Sample> {
    let bursts = budget.operations_or(5);
    let times = burst_times::<R, Straggler>(2, bursts, Straggler::BURST, Straggler::SLEEP)?;
    Ok(Sample::new(percentile(&times, 50)))
}

fn wake<R: Runtime>(budget: Budget) -> Result<Sample> {
    let wakes = match budget {
        // A hundred in a full run, and fewer in a quick one.
        Budget::Time(time) => 4 * time.as_millis() as u64,
        Budget::Operations(wakes) => wakes,
    };
    let times = burst_times::<R, Stamp<0>>(1, wakes, 1, Duration::ZERO)?;
    Ok(Sample { nanos: percentile(&times, 50), p99: Some(percentile(&times, 99)) })
}

/// The sorted times from each burst's first post, to rested workers, until its last stamp. A burst
/// should keep them busy for about `work`.
fn burst_times<R: Runtime, J: Job>(
    workers: usize,
    bursts: u64,
    length: u64,
    work: Duration,
) -> Result<Vec<f64>> {
    let workers = R::Workers::<J>::start(workers)?;
    let mut times = Vec::new();
    thread::sleep(REST);
    for burst in 0..bursts {
        let end = (burst + 1) * length;
        let start = now();
        for sequence in burst * length..end {
            workers.post(Message::new(sequence))?;
        }
        // One sleep covers the work and the next rest, so this thread disturbs neither.
        thread::sleep(work + REST);
        tally::expect(burst * length..end);
        tally::wait(1)?;
        times.push((LAST_FINISH.load(Relaxed) - start) as f64);
    }
    tally::verify(1)?;
    times.sort_by(f64::total_cmp);
    Ok(times)
}

fn idle<R: Runtime>(_: Budget) -> Result<Sample> {
    let workers = R::Workers::<Record>::start(2)?;
    let work = Budget::Operations(BATCH as u64);
    work.time(|| work.sequences().try_for_each(|n| workers.post(Message::new(n))))?;
    thread::sleep(REST * 2);
    let before = cpu_nanos_of_other_threads()?;
    thread::sleep(Duration::from_millis(20));
    let used = cpu_nanos_of_other_threads()?.saturating_sub(before);
    Ok(Sample::new(used as f64))
}

/// Read from Linux's scheduler, where a single wake-up shows.
fn cpu_nanos_of_other_threads() -> Result<u64> {
    let this_thread = fs::canonicalize("/proc/thread-self")?;
    let mut total = 0;
    for task in fs::read_dir(fs::canonicalize("/proc/self/task")?)? {
        let task = task?.path();
        let figures = match fs::read_to_string(task.join("schedstat")) {
            Ok(figures) => figures,
            Err(error) if task == this_thread => return Err(error.into()),
            // A thread of the sample before has just gone.
            Err(_) => continue,
        };
        if task != this_thread {
            total += figures.split(' ').next().unwrap_or("").parse::<u64>()?;
        }
    }
    Ok(total)
}

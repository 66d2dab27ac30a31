//! How soon, and how often, a program can learn that an empty kernel has finished.
//!
//! Latency runs from just before the launch to the first instruction of the code that is told, with
//! one kernel at a time. Rate has up to [`WINDOW`] outstanding, each with a callback of its own.
//! The contenders take turns, so that a drift in clocks or load reaches them all.
//!
//! A move is a change of thread on the way from the launch, through whoever finds that the kernel
//! has ended, to the code that is told. Those are counted for the latency's launches.

#[allow(unsafe_code)]
mod driver;
mod ours;

use std::error::Error;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use postlude::cuda::Device;

const WINDOW: u64 = 64;
const TURNS: u64 = 10;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// One way to hear that a kernel has finished.
trait Contender {
    /// Launches the kernel, and sees that [`heard`] is called once it has finished.
    fn launch(&mut self) -> Outcome;
}

#[repr(align(128))]
struct Heard {
    count: AtomicU64,
    at: AtomicU64,
    /// The threads that found the last one, or zero if that is not known, and that heard it.
    threads: [AtomicUsize; 2],
}

static HEARD: Heard = Heard {
    count: AtomicU64::new(0),
    at: AtomicU64::new(0),
    threads: [const { AtomicUsize::new(0) }; 2],
};

fn nanos() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

/// Tells threads apart, and is never zero.
fn this_thread() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place).addr())
}

/// For code that is told on the thread that found out.
fn heard() {
    heard_from(this_thread());
}

fn heard_from(finder: usize) {
    HEARD.at.store(nanos(), Relaxed);
    HEARD.threads[0].store(finder, Relaxed);
    HEARD.threads[1].store(this_thread(), Relaxed);
    HEARD.count.fetch_add(1, Release);
}

fn wait_until_heard(count: u64) -> Outcome {
    let deadline = nanos() + 60_000_000_000;
    while HEARD.count.load(Acquire) < count {
        if nanos() > deadline {
            return Err("a callback never came".into());
        }
        std::hint::spin_loop();
    }
    Ok(())
}

fn latency(contender: &mut dyn Contender) -> Outcome<u64> {
    let (before, start) = (HEARD.count.load(Acquire), nanos());
    contender.launch()?;
    wait_until_heard(before + 1)?;
    Ok(HEARD.at.load(Relaxed) - start)
}

/// Those of the last launch.
fn moves() -> Option<u64> {
    let [finder, hearer] = HEARD.threads.each_ref().map(|thread| thread.load(Relaxed));
    (finder != 0).then(|| u64::from(finder != this_thread()) + u64::from(hearer != finder))
}

/// In callbacks a second.
fn rate(contender: &mut dyn Contender, launches: u64) -> Outcome<u64> {
    let (before, start) = (HEARD.count.load(Acquire), nanos());
    for launched in 1..=launches {
        wait_until_heard((before + launched).saturating_sub(WINDOW))?;
        contender.launch()?;
    }
    wait_until_heard(before + launches)?;
    Ok(launches * 1_000_000_000 / (nanos() - start))
}

fn percentile(samples: &mut [u64], percent: usize) -> f64 {
    samples.sort_unstable();
    samples[samples.len() * percent / 100] as f64
}

#[derive(Clone, Default)]
struct Samples {
    latencies: Vec<u64>,
    moves: Vec<u64>,
    rates: Vec<u64>,
}

fn main() -> Outcome {
    let launches: u64 = std::env::args().nth(1).map_or(Ok(20_000), |text| text.parse())?;
    let each_turn = launches.div_ceil(TURNS).max(1);
    let device = Device::open(0)?;
    println!("{}, {} launches for each figure\n", device.name()?, each_turn * TURNS);

    let mut contenders = driver::contenders(device.context())?;
    contenders.extend(ours::contenders(&device)?);
    let mut all = vec![Samples::default(); contenders.len()];
    for _ in 0..TURNS {
        for ((_, contender), samples) in contenders.iter_mut().zip(&mut all) {
            rate(&mut **contender, each_turn.div_ceil(10))?;
            for _ in 0..each_turn {
                samples.latencies.push(latency(&mut **contender)?);
                samples.moves.extend(moves());
            }
            samples.rates.push(rate(&mut **contender, each_turn)?);
        }
    }

    println!(
        "| how | median, µs | 99th percentile, µs | median ÷ synchronise's | moves | a second |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let synchronise = percentile(&mut all[0].latencies, 50) / 1e3;
    for ((name, _), Samples { latencies, moves, rates }) in contenders.iter().zip(&mut all) {
        let [median, tail] = [50, 99].map(|percent| percentile(latencies, percent) / 1e3);
        let (ratio, rate) = (median / synchronise, percentile(rates, 50));
        let moves = match moves.len() {
            0 => String::new(),
            count => format!("{:.2}", moves.iter().sum::<u64>() as f64 / count as f64),
        };
        println!("| {name} | {median:.1} | {tail:.1} | {ratio:.2} | {moves} | {rate:.0} |");
    }
    Ok(())
}

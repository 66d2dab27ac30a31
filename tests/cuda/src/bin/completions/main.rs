//! How soon, and how often, a program can learn that an empty kernel has finished.
//!
//! Latency runs from just before the launch to the first instruction of the code that is told, with
//! one kernel at a time. Rate has up to [`WINDOW`] outstanding, each with a callback of its own.
//! The contenders take turns, so that a drift in clocks or load reaches them all.

#[allow(unsafe_code)]
mod driver;
mod ours;

use std::error::Error;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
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
}

static HEARD: Heard = Heard { count: AtomicU64::new(0), at: AtomicU64::new(0) };

fn nanos() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}

fn heard() {
    HEARD.at.store(nanos(), Relaxed);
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

fn main() -> Outcome {
    let launches: u64 = std::env::args().nth(1).map_or(Ok(20_000), |text| text.parse())?;
    let each_turn = launches.div_ceil(TURNS).max(1);
    let device = Device::open(0)?;
    println!("{}, {} launches for each figure\n", device.name()?, each_turn * TURNS);

    let mut contenders = driver::contenders(device.context())?;
    contenders.extend(ours::contenders(&device)?);
    let mut samples = vec![(Vec::new(), Vec::new()); contenders.len()];
    for _ in 0..TURNS {
        for ((_, contender), (latencies, rates)) in contenders.iter_mut().zip(&mut samples) {
            rate(&mut **contender, each_turn.div_ceil(10))?;
            for _ in 0..each_turn {
                latencies.push(latency(&mut **contender)?);
            }
            rates.push(rate(&mut **contender, each_turn)?);
        }
    }

    println!("| how | median, µs | 99th percentile, µs | median ÷ synchronise's | a second |");
    println!("|---|--:|--:|--:|--:|");
    let synchronise = percentile(&mut samples[0].0, 50);
    for ((name, _), (latencies, rates)) in contenders.iter().zip(&mut samples) {
        let [median, tail] = [50, 99].map(|percent| percentile(latencies, percent));
        let (ratio, rate) = (median / synchronise, percentile(rates, 50));
        println!("| {name} | {:.1} | {:.1} | {ratio:.2} | {rate:.0} |", median / 1e3, tail / 1e3);
    }
    Ok(())
}

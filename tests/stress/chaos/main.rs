//! Threads and handlers do everything at random, shutdown comes in the middle of it, and then the
//! books must balance. That is one round; rounds go on until enough messages have been handled.
//!
//! `POSTLUDE_MESSAGES` sets how many, `POSTLUDE_SEED` the first round's seed, and `POSTLUDE_WORKERS`
//! fixes the size of the pools. A failure names its round's seed. On the simulator that repeats it
//! exactly; elsewhere the OS has a say.
//!
//! ```sh
//! POSTLUDE_MESSAGES=1000000000 cargo test --release -p postlude-stress --test chaos -- --nocapture
//! ```

mod actor;
mod books;
mod device;
mod hosts;
#[cfg(target_os = "linux")]
mod loops;
mod message;
mod round;
mod staff;
mod world;

use std::sync::{Mutex, PoisonError};
use std::time::Instant;
use std::{env, panic};

use hosts::Host;
use postlude::{Sim, ThreadPool};

#[test]
fn the_books_balance_on_threads() {
    run::<ThreadPool>();
}

#[test]
fn the_books_balance_on_sim() {
    run::<Sim>();
}

#[test]
#[cfg(target_os = "linux")]
fn the_books_balance_on_epoll_on_the_callers_thread() {
    run::<loops::Watching<postlude::EventLoop>>();
}

#[test]
#[cfg(target_os = "linux")]
fn the_books_balance_on_epoll_on_its_own_thread() {
    run::<loops::Watching<postlude::epoll::LoopThread>>();
}

fn run<H: Host>() {
    // There is one set of books.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);

    let (messages, first) = (setting("POSTLUDE_MESSAGES", 150_000), setting("POSTLUDE_SEED", 1));
    let (start, mut rounds, mut handled, mut discarded, mut panicked) =
        (Instant::now(), 0, 0, 0, 0);
    while handled < messages {
        let seed = first.wrapping_add(rounds);
        let totals = panic::catch_unwind(|| round::play::<H>(seed))
            .unwrap_or_else(|_| panic!("the round with POSTLUDE_SEED={seed} failed"));
        rounds += 1;
        handled += totals.handled;
        discarded += totals.discarded;
        panicked += totals.panicked;
    }
    println!(
        "{}: {handled} handled, {discarded} discarded, {panicked} panics, {rounds} rounds, {:.1?}",
        std::any::type_name::<H>(),
        start.elapsed()
    );
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{name} is a whole number, not {text:?}"))
    })
}

//! Threads and handlers do everything at random, shutdown comes in the middle of it, and then the
//! books must balance. That is one round; rounds go on until enough messages have been handled.
//!
//! Wherever the library calls the test's code, that sometimes panics: `faults.rs` lists the places.
//!
//! `POSTLUDE_MESSAGES` sets how many, `POSTLUDE_SEED` the first round's seed, and `POSTLUDE_WORKERS`
//! fixes the size of the pools. `POSTLUDE_TRACE=1` adds a trace hook. A failure names its round's
//! seed. On the simulator that repeats it exactly; elsewhere the OS has a say.
//!
//! ```sh
//! POSTLUDE_MESSAGES=1000000000 cargo test --release -p postlude-stress --test chaos -- --nocapture
//! ```

mod actor;
mod board;
mod books;
mod cases;
mod device;
#[allow(unsafe_code)]
mod engine;
mod faults;
mod futures;
mod hosts;
#[cfg(target_os = "linux")]
mod loops;
mod message;
mod news;
mod platform;
mod round;
#[path = "../setting.rs"]
mod setting;
mod sights;
mod staff;
#[allow(unsafe_code)]
mod wakers;
mod world;

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{env, panic};

use faults::Site;
use hosts::Host;
use postlude::{Sim, ThreadPool, trace};
use setting::setting;

const MESSAGES: u64 = 100_000;
/// A run of at least the default size goes on, up to this, until every kind of panic has happened
/// and every sight has been seen.
const MOST_ROUNDS_FOR_PANICS: u64 = 5000;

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

#[test]
fn the_books_balance_on_a_platform_that_panics() {
    run::<platform::Unreliable>();
}

#[test]
fn a_board_that_panics_delivers_what_a_sound_one_does() {
    let _turn = take_turn();
    for seed in 0..200 {
        faults::seed(seed);
        assert_eq!(board::play(seed, true), board::play(seed, false), "seed {seed}");
    }
    assert!(faults::BOARD.iter().all(|site| site.hits(false) > 0));
}

/// A hook is for the whole process and for good, and keeps turns off their fastest path. So these
/// runs have a process of their own.
#[test]
fn the_books_balance_under_a_trace_hook_that_panics() {
    let tests = ["the_books_balance_on_threads", "the_books_balance_on_sim"];
    let mut child = Command::new(env::current_exe().unwrap());
    let child = child.env("POSTLUDE_TRACE", "1").args(["--exact", "--nocapture"]).args(tests);
    let output = child.output().unwrap();
    let [said, complaints] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    print!("{said}");
    assert!(output.status.success() && said.contains("2 passed"), "{complaints}");
}

/// There is one set of books, and one count of panics.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    faults::forget_hits();
    sights::forget();
    turn
}

fn run<H: Host>() {
    let _turn = take_turn();
    let is_traced = setting("POSTLUDE_TRACE", 0) > 0;
    if is_traced {
        trace::set_hook(|_| Site::TraceHook.maybe_panic_uncounted(64));
    }
    let (messages, first) = (setting("POSTLUDE_MESSAGES", MESSAGES), setting("POSTLUDE_SEED", 1));
    let (start, mut rounds, mut handled, mut discarded, mut panicked) =
        (Instant::now(), 0, 0, 0, 0);
    let missing = || match messages {
        ..MESSAGES => (vec![], vec![]),
        _ => (missing_panics::<H>(is_traced), sights::missing()),
    };
    while handled < messages || rounds < MOST_ROUNDS_FOR_PANICS && missing() != (vec![], vec![]) {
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
    println!("{:?}", sights::counts());
    assert_eq!(missing(), (vec![], vec![]), "these never happened");
}

/// The kinds of panic that could have happened, and have not. `true` is on a thread that unwinds.
fn missing_panics<H: Host>(is_traced: bool) -> Vec<(Site, bool)> {
    let platform = if H::HAS_OWN_PLATFORM { faults::PLATFORM } else { &[] };
    let trace = if is_traced { faults::TRACE } else { &[] };
    // Posts and timers reach the first three of a platform's methods.
    let unwinding = [faults::ANYWHERE, &platform[..platform.len().min(3)], trace].concat();
    let calm = [faults::IN_TURNS, faults::ANYWHERE, platform, trace].concat();
    let calm = calm.into_iter().map(|site| (site, false));
    let wanted = calm.chain(unwinding.into_iter().map(|site| (site, true)));
    wanted.filter(|&(site, while_unwinding)| site.hits(while_unwinding) == 0).collect()
}

//! Static timers that any actor may arm, re-arm and cancel.
//!
//! Their dispatcher is the main loop's, so none is delivered in the middle of an actor's call.

use core::time::Duration;

use portable_atomic::{AtomicBool, Ordering::SeqCst};
use postlude::{Mailbox, Race, StaticTimer, Tick};
use postlude_firmware_tests::{Total, println};

use crate::timers::{assert_not_early, delay, wait_out};
use crate::work::MAIN;
use crate::{Actor, paths};

const EACH: usize = 4;
const PERIODIC: usize = 8;

static TIMEOUTS: Mailbox<(Tick, &Total), 1> = Mailbox::new();

/// These are always armed, so that the others have a list to find their places in.
static TICKERS: [StaticTimer; PERIODIC] =
    [const { StaticTimer::new(&TIMEOUTS, |tick| (tick, &TICKS)) }; PERIODIC];
static TICKS: Total = Total::new();

/// One actor at a time uses each of these, so that their books balance exactly.
static GUARDED: [StaticTimer; EACH] =
    [const { StaticTimer::new(&TIMEOUTS, |tick| (tick, &FIRED)) }; EACH];
static IN_USE: [AtomicBool; EACH] = [const { AtomicBool::new(false) }; EACH];
static ARMED: Total = Total::new();
static REARMED: Total = Total::new();
static CANCELLED: Total = Total::new();
static FIRED: Total = Total::new();

/// An actor may interrupt another's call on one of these.
static CONTESTED: [StaticTimer; EACH] =
    [const { StaticTimer::new(&TIMEOUTS, |tick| (tick, &CONTESTED_FIRED)) }; EACH];
static CONTESTED_FIRED: Total = Total::new();

pub fn set_up() {
    let on_timeout = |(tick, total): (Tick, &Total)| {
        assert_not_early(tick);
        total.bump();
    };
    MAIN.register(&TIMEOUTS, on_timeout).unwrap();
    for (ticker, milliseconds) in TICKERS.iter().zip(24..) {
        _ = ticker.every(Duration::from_millis(milliseconds)).unwrap();
    }
}

pub fn act(actor: Actor) {
    let index = actor.random() as usize % EACH;
    let choice = actor.random() % 8;
    match choice {
        0 => _ = paths::cancel_static(&CONTESTED[index]),
        1..4 => paths::arm_static(&CONTESTED[index], delay(actor)),
        _ if IN_USE[index].swap(true, SeqCst) => {}
        _ => {
            if choice == 4 {
                cancel(&GUARDED[index])
            } else {
                arm(&GUARDED[index], delay(actor))
            }
            IN_USE[index].store(false, SeqCst);
        }
    }
}

fn arm(timer: &'static StaticTimer, delay: Duration) {
    if timer.is_pending() { &REARMED } else { &ARMED }.bump();
    paths::arm_static(timer, delay);
    assert!(timer.is_pending());
}

fn cancel(timer: &'static StaticTimer) {
    let was_pending = timer.is_pending();
    assert_eq!(paths::cancel_static(timer) != Race::TooLate, was_pending);
    assert!(!timer.is_pending());
    if was_pending {
        CANCELLED.bump();
    }
}

pub fn check_totals() {
    // Whatever is pending must still be in the list, and so fire once.
    let pending = CONTESTED.iter().filter(|timer| timer.is_pending()).count() as u32;
    let (contested, ticks) = (CONTESTED_FIRED.get(), TICKS.get());
    wait_out();
    assert_eq!(CONTESTED_FIRED.get(), contested + pending);
    assert!(!CONTESTED.iter().chain(&GUARDED).any(|timer| timer.is_pending()));
    assert!(TICKS.get() >= ticks + PERIODIC as u32, "a periodic timer stopped");

    let [armed, rearmed, cancelled, fired] = [&ARMED, &REARMED, &CANCELLED, &FIRED].map(Total::get);
    assert_eq!(armed, cancelled + fired);
    assert!(rearmed > 0 && cancelled > 0 && fired > 0 && contested > 0);
    println!(
        "storm: {armed} static timeouts, {rearmed} re-armed, {cancelled} cancelled, {fired} fired"
    );
}

//! Static timers of both kinds, that any actor may arm, re-arm and cancel.
//!
//! Their dispatcher is the main loop's, so none is delivered in the middle of an actor's call.

use core::time::Duration;

use portable_atomic::{AtomicBool, Ordering::SeqCst};
use postlude::bare_metal::Clock;
use postlude::{DispatcherClock, Mailbox, Race, StaticTimer, Tick, TimerClock};
use postlude_boards::Timer;
use postlude_firmware_tests::{Total, println};

use crate::timers::{CLOCK, assert_not_early, delay, wait_out};
use crate::work::{MAIN, URGENT};
use crate::{Actor, paths};

/// How many timers of each kind there are for each purpose.
const EACH: usize = 3;

static TIMEOUTS: Mailbox<(Tick, &Total), 1> = Mailbox::new();

struct Timers<C: TimerClock> {
    /// These are always armed, so that the others have a list to find their places in.
    tickers: [StaticTimer<C>; EACH],
    /// One actor at a time uses each of these, so that their books balance exactly.
    guarded: [StaticTimer<C>; EACH],
    in_use: [AtomicBool; EACH],
    /// An actor may interrupt another's call on one of these.
    contested: [StaticTimer<C>; EACH],
}

macro_rules! timers {
    ($new:ident($($clock:expr)?)) => {
        Timers {
            tickers: timers!($new($($clock)?), TICKS),
            guarded: timers!($new($($clock)?), FIRED),
            in_use: [const { AtomicBool::new(false) }; EACH],
            contested: timers!($new($($clock)?), CONTESTED_FIRED),
        }
    };
    ($new:ident($($clock:expr)?), $total:ident) => {
        [const { StaticTimer::$new($($clock,)? &TIMEOUTS, |tick| (tick, &$total)) }; EACH]
    };
}

static BY_DISPATCHER: Timers<DispatcherClock> = timers!(new());
static BY_ALARM: Timers<Clock<Timer>> = timers!(with_alarm(&CLOCK));

static TICKS: Total = Total::new();
static ARMED: Total = Total::new();
static REARMED: Total = Total::new();
static CANCELLED: Total = Total::new();
static FIRED: Total = Total::new();
static CONTESTED_FIRED: Total = Total::new();

pub fn set_up() {
    let on_timeout = |(tick, total): (Tick, &Total)| {
        assert_not_early(tick);
        total.bump();
    };
    MAIN.register(&TIMEOUTS, on_timeout).unwrap();
    BY_DISPATCHER.start_tickers();
    BY_ALARM.start_tickers();
}

pub fn on_alarm() {
    let Timers { tickers, guarded, contested, .. } = &BY_ALARM;
    let all = [tickers, guarded, contested].map(|timers| timers.each_ref());
    CLOCK.on_alarm_with_timers(all.as_flattened(), &[&MAIN, &URGENT]);
}

pub fn act(actor: Actor) {
    if actor.random().is_multiple_of(2) { BY_DISPATCHER.act(actor) } else { BY_ALARM.act(actor) }
}

impl<C: TimerClock> Timers<C> {
    fn start_tickers(&'static self) {
        for (ticker, milliseconds) in self.tickers.iter().zip(24..) {
            _ = ticker.every(Duration::from_millis(milliseconds)).unwrap();
        }
    }

    fn act(&'static self, actor: Actor) {
        let index = actor.random() as usize % EACH;
        let (guarded, contested) = (&self.guarded[index], &self.contested[index]);
        let cancels = actor.random().is_multiple_of(2);
        if cancels {
            _ = paths::cancel_static(contested);
        } else {
            paths::arm_static(contested, delay(actor));
        }
        if !self.in_use[index].swap(true, SeqCst) {
            if cancels {
                cancel(guarded)
            } else {
                arm(guarded, delay(actor))
            }
            self.in_use[index].store(false, SeqCst);
        }
    }
}

fn count_pending<C: TimerClock>(timers: &'static [StaticTimer<C>]) -> u32 {
    timers.iter().filter(|timer| timer.is_pending()).count() as u32
}

fn arm<C: TimerClock>(timer: &'static StaticTimer<C>, delay: Duration) {
    if timer.is_pending() { &REARMED } else { &ARMED }.bump();
    paths::arm_static(timer, delay);
    assert!(timer.is_pending());
}

fn cancel<C: TimerClock>(timer: &'static StaticTimer<C>) {
    let was_pending = timer.is_pending();
    assert_eq!(paths::cancel_static(timer) != Race::TooLate, was_pending);
    assert!(!timer.is_pending());
    if was_pending {
        CANCELLED.bump();
    }
}

pub fn check_totals() {
    // Whatever is pending must still be in the list, and so fire once.
    let pending = count_pending(&BY_DISPATCHER.contested) + count_pending(&BY_ALARM.contested);
    let (contested, ticks) = (CONTESTED_FIRED.get(), TICKS.get());
    wait_out();
    assert_eq!(CONTESTED_FIRED.get(), contested + pending);
    assert_eq!(count_pending(&BY_DISPATCHER.guarded) + count_pending(&BY_ALARM.guarded), 0);
    assert!(TICKS.get() >= ticks + 2 * EACH as u32, "a periodic timer stopped");

    let [armed, rearmed, cancelled, fired] = [&ARMED, &REARMED, &CANCELLED, &FIRED].map(Total::get);
    assert_eq!(armed, cancelled + fired);
    assert!(rearmed > 0 && cancelled > 0 && fired > 0 && contested > 0);
    println!(
        "storm: {armed} static timeouts, {rearmed} re-armed, {cancelled} cancelled, {fired} fired"
    );
}

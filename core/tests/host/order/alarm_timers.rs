//! Static timers that an alarm keeps, beside those that a dispatcher does.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use postlude_core::backend::AlarmClock;

use super::static_timers::code;
use super::*;
use crate::system::keep;

/// An alarm that rings only if it was asked to.
struct Alarm {
    clock: Clock,
    rings_at: AtomicU64,
}

impl Platform for Alarm {
    fn now(&self) -> Instant {
        self.clock.now()
    }
}

impl AlarmClock for Alarm {
    fn wake_by(&self, deadline: Instant) {
        self.rings_at.fetch_min(deadline.as_nanos(), Relaxed);
    }
}

struct Wired<C: TimerClock> {
    bench: Bench,
    inbox: &'static Mailbox<u64, 4>,
    timer: &'static StaticTimer<C>,
    /// Runs the alarm's interrupt, if that is due.
    interrupt: Box<dyn Fn()>,
}

fn by_dispatcher() -> Wired<DispatcherClock> {
    let inbox = keep(Mailbox::new());
    let timer = keep(StaticTimer::new(inbox, code));
    Wired { bench: Bench::new::<0>(), inbox, timer, interrupt: Box::new(|| {}) }
}

fn by_alarm() -> Wired<Alarm> {
    let (bench, inbox) = (Bench::new::<0>(), keep(Mailbox::new()));
    let alarm = keep(Alarm { clock: bench.clock.clone(), rings_at: u64::MAX.into() });
    let timer = keep(StaticTimer::with_alarm(alarm, inbox, code));
    let interrupt = move || {
        if alarm.rings_at.load(Relaxed) <= alarm.now().as_nanos() {
            alarm.rings_at.store(u64::MAX, Relaxed);
            alarm.wake_by(postlude_core::backend::expire(timer, alarm.now()));
        }
    };
    Wired { bench, inbox, timer, interrupt: Box::new(interrupt) }
}

impl<C: TimerClock> Wired<C> {
    fn serve(&self) -> Registration<u64> {
        let handler = self.bench.handler(ms(0));
        register(&self.bench.runner, self.inbox.address(), Priority::Normal, handler).unwrap()
    }

    fn spend(&self, milliseconds: u64) {
        self.bench.clock.spend(ms(milliseconds));
        (self.interrupt)();
    }

    fn run(&self) -> Vec<u64> {
        self.spend(0);
        self.bench.run()
    }

    fn play(&self, seed: u64) -> Vec<String> {
        let (mut rng, timer) = (Rng::with_seed(seed), self.timer);
        self.serve();
        let step = |_| {
            let time = ms(rng.u64(..9));
            let said = match rng.u8(..12) {
                0 | 1 => format!("after {time:?}: {:?}", timer.after(time)),
                2 => format!("at {time:?} on: {:?}", timer.at(self.bench.clock.now() + time)),
                3 | 4 => format!("every {time:?}: {:?}", timer.every(time)),
                // Ticks that have been missed already are counted by whichever period is at hand.
                5 => format!("{:?}, period {time:?}: {:?}", self.run(), timer.set_period(time)),
                6 => format!("cancel: {:?}", timer.cancel()),
                7..10 => format!("{time:?} passes: {:?}", self.spend(time.as_millis() as u64)),
                _ => format!("run: {:?}", self.run()),
            };
            format!("{said}, pending {}", timer.is_pending())
        };
        (0..200).map(step).collect()
    }
}

#[test]
fn both_kinds_say_and_deliver_the_same_for_the_same_script() {
    let mut all = String::new();
    for seed in 0..200 {
        let (expected, actual) = (by_dispatcher().play(seed), by_alarm().play(seed));
        for (step, line) in expected.iter().enumerate() {
            assert_eq!(&actual[step], line, "seed {seed}, after {:#?}", &expected[..step]);
        }
        all.extend(expected);
    }
    for outcome in ["Idle", "InTime", "Overdue", "Delivered", "Won", "TooLate", "run: [20"] {
        assert!(all.contains(outcome), "no script reaches {outcome}");
    }
}

#[test]
fn a_timeout_goes_behind_the_messages_that_beat_it_and_a_tick_alternates_with_them() {
    let wired = by_alarm();
    wired.serve();
    for (is_periodic, expected) in [(false, [101, 102, 5, 103]), (true, [10, 101, 102, 103])] {
        if is_periodic { wired.timer.every(ms(5)) } else { wired.timer.after(ms(5)) }.unwrap();
        [101, 102].into_iter().for_each(|number| wired.inbox.post(number).unwrap());
        wired.spend(5);
        wired.inbox.post(103).unwrap();
        let mut calls = wired.run();
        // Which of a tick and a message goes first depends on which had the last call.
        if is_periodic {
            calls[..2].sort_unstable();
        }
        assert_eq!(calls, expected);
    }
}

#[test]
fn it_keeps_time_before_its_mailbox_has_a_handler() {
    let wired = by_alarm();
    assert_eq!(wired.timer.every(ms(3)), Ok(Rearm::Idle));
    wired.spend(10);
    wired.serve();
    assert_eq!(wired.run(), [2009]);
}

#[test]
fn a_new_period_for_a_tick_that_waits_counts_from_its_deadline() {
    for was_periodic in [false, true] {
        let wired = by_alarm();
        wired.serve();
        if was_periodic { wired.timer.every(ms(9)) } else { wired.timer.after(ms(9)) }.unwrap();
        wired.spend(9);
        wired.timer.set_period(ms(2)).unwrap();
        assert_eq!(wired.run(), [9]);
        wired.spend(2);
        assert_eq!(wired.run(), [11]);
    }
}

#[test]
fn a_short_period_from_a_deadline_long_ago_is_not_counted_out_one_by_one() {
    let wired = by_alarm();
    wired.serve();
    wired.spend(1 << 30);
    _ = wired.timer.at(Instant::ZERO);
    wired.timer.set_period(Duration::from_nanos(1)).unwrap();
    assert_eq!(wired.run(), [(1 << 30) + 1000 * u64::from(u32::MAX)]);
}

#[test]
fn one_that_is_due_as_it_is_set_needs_no_interrupt_and_goes_before_later_messages() {
    let wired = by_alarm();
    wired.serve();
    wired.spend(7);
    _ = wired.timer.after(ms(0));
    wired.inbox.post(101).unwrap();
    assert_eq!(wired.bench.run(), [7, 101]);
    _ = wired.timer.at(Instant::ZERO + ms(2));
    assert_eq!(wired.bench.run(), [2]);
}

#[test]
fn the_longest_delay_and_period_do_not_wrap() {
    let wired = by_alarm();
    wired.serve();
    wired.spend(1);
    _ = wired.timer.after(Duration::MAX);
    wired.spend(1 << 40);
    assert_eq!((wired.run(), wired.timer.after(ms(0))), (vec![], Ok(Rearm::InTime)));
    wired.timer.set_period(Duration::MAX).unwrap();
    assert_eq!(wired.run().len(), 1);
    wired.spend(1 << 40);
    assert_eq!((wired.run(), wired.timer.is_pending()), (vec![], true));
}

#[test]
#[cfg(feature = "lifecycle")]
fn it_stops_with_its_handler_and_can_be_set_for_the_next() {
    for elapsed in [1, 7] {
        let wired = by_alarm();
        let handler = wired.serve();
        wired.timer.every(ms(3)).unwrap();
        wired.spend(elapsed);
        handler.remove(Removal::Discard).unwrap();
        assert_eq!(
            (wired.run(), wired.timer.after(ms(1))),
            (vec![], Err(SourceError::Closed(Refusal::Removed)))
        );

        wired.serve();
        wired.spend(10);
        assert_eq!((wired.run(), wired.timer.after(ms(1))), (vec![], Ok(Rearm::Idle)));
        wired.spend(1);
        assert_eq!(wired.run(), [elapsed + 11]);
    }
}

#[test]
#[cfg(feature = "lifecycle")]
fn its_tick_at_a_held_handler_is_work_until_it_is_withdrawn() {
    let withdrawals: [fn(&'static StaticTimer<Alarm>); 2] =
        [|timer| _ = timer.cancel(), |timer| _ = timer.after(ms(5))];
    for withdraw in withdrawals {
        let wired = by_alarm();
        let _hold = wired.serve().hold().unwrap();
        _ = wired.timer.after(ms(1));
        wired.spend(1);
        assert!(wired.run().is_empty() && !wired.bench.runner.is_idle());
        withdraw(wired.timer);
        assert!(wired.bench.runner.is_idle());
    }
}

//! What a lone runner is told, whose alarm can interrupt its handlers.

use critical_section::CriticalSection;
use postlude_core::backend::status_with_alarm;

use super::*;

const URGENT: u64 = 99;

impl Bench {
    #[allow(unsafe_code)]
    fn status(&self) -> Status {
        // SAFETY: only this thread can reach the dispatcher.
        status_with_alarm(&self.runner, unsafe { CriticalSection::new() })
    }

    /// Four calls of 2 ms, with the alarm set for a higher timer that is due in the
    /// second. No nudge comes.
    fn run_with_a_silent_alarm(&self) -> Vec<u64> {
        let (high, low) = (self.serve(Priority::High, ms(0)), self.serve(Priority::Low, ms(2)));
        high.after(ms(3), URGENT, |tick| tick.key).unwrap();
        assert_eq!(self.status(), Status::IdleUntil(Instant::ZERO + ms(3)));
        (1..=4).for_each(|number| low.post(number).unwrap());
        while self.runner.poll() == Status::Busy {}
        self.log.take()
    }
}

#[test]
fn a_runner_with_an_alarm_is_told_of_work_and_once_of_each_deadline() {
    let bench = Bench::new::<1>();
    let inbox = bench.serve(Priority::Normal, ms(0));
    assert_eq!(bench.status(), Status::Idle);
    inbox.post(1).unwrap();
    assert_eq!(
        (bench.status(), bench.run(), bench.status()),
        (Status::Busy, vec![1], Status::Idle)
    );

    inbox.every(ms(5), 2, |tick| tick.key).unwrap();
    for deadline in [ms(5), ms(10)] {
        assert_eq!(bench.status(), Status::IdleUntil(Instant::ZERO + deadline));
        assert_eq!(bench.status(), Status::Idle);
        bench.clock.spend(ms(5));
        bench.runner.nudge();
        assert_eq!((bench.status(), bench.run()), (Status::Busy, vec![2]));
    }
}

#[test]
#[cfg(feature = "lifecycle")]
fn a_runner_with_an_alarm_is_told_that_shutdown_has_finished() {
    let bench = Bench::new::<0>();
    crate::system::shut_down(&bench.runner);
    assert_eq!(bench.status(), Status::Stopped);
}

#[test]
fn an_alarm_that_has_never_nudged_is_not_relied_on() {
    assert_eq!(Bench::new::<1>().run_with_a_silent_alarm(), [1, 2, URGENT, 3, 4]);
}

#[test]
fn an_alarm_that_has_nudged_spares_the_runner_the_clock() {
    let bench = Bench::new::<1>();
    bench.runner.nudge();
    bench.run();
    assert_eq!(bench.run_with_a_silent_alarm(), [1, 2, 3, 4]);
    bench.runner.nudge();
    assert_eq!(bench.run(), [URGENT]);
}

//! A [`Clock`] as a dispatcher's: the alarm's interrupt, and the idle steps that set the alarm.

use postlude_core::{Scheduler, Status};

use crate::{Alarm, Clock, Idle};

impl<A: Alarm> Clock<A> {
    /// The body of the alarm's interrupt handler. Name every dispatcher that uses this clock.
    ///
    /// If the clock keeps static timers, call `on_alarm_with_timers` instead: this forgets their
    /// deadlines.
    #[inline]
    pub fn on_alarm(&self, dispatchers: &[&Scheduler]) {
        self.keep_time();
        // Each looks at its timers, and then asks for the alarm that it needs next.
        dispatchers.iter().for_each(|scheduler| scheduler.nudge());
    }

    /// An idle step that sets the alarm for the next timer, and then calls `sleep` as [`Idle`]
    /// calls a closure.
    pub fn idle(&self, sleep: impl FnMut()) -> impl Idle {
        Tickless { clock: self, sleep }
    }

    /// Like [`idle`](Self::idle), but it calls `sleep` as [`Unmasked`](crate::Unmasked) does.
    pub fn idle_unmasked(&self, sleep: impl FnMut()) -> impl Idle {
        UnmaskedTickless { clock: self, sleep }
    }
}

struct Tickless<'a, A, F> {
    clock: &'a Clock<A>,
    sleep: F,
}

impl<A: Alarm, F: FnMut()> Idle for Tickless<'_, A, F> {
    #[inline]
    fn idle(&mut self, scheduler: &Scheduler) {
        // An interrupt may post or start a timer, so the check and the sleep are one step.
        critical_section::with(|cs| {
            match postlude_core::backend::status_with_alarm(scheduler, cs) {
                Status::Busy | Status::Stopped => return,
                Status::IdleUntil(deadline) => self.clock.ring_by(cs, deadline),
                Status::Idle => {}
            }
            (self.sleep)();
        });
    }
}

struct UnmaskedTickless<'a, A, F> {
    clock: &'a Clock<A>,
    sleep: F,
}

impl<A: Alarm, F: FnMut()> Idle for UnmaskedTickless<'_, A, F> {
    #[inline]
    fn idle(&mut self, scheduler: &Scheduler) {
        match scheduler.prepare_to_sleep() {
            Status::Busy | Status::Stopped => return,
            Status::IdleUntil(deadline) => self.clock.wake_by(deadline),
            Status::Idle => {}
        }
        (self.sleep)();
    }
}

//! A 64-bit, tickless clock over a narrow hardware counter.

use core::cell::Cell;
use core::fmt;

use critical_section::{CriticalSection, Mutex};
use postlude_core::{Instant, Platform, Scheduler, Status};

use crate::{Alarm, Counter, Idle};

const NANOS_A_SECOND: u64 = 1_000_000_000;

/// Tells the time from a board's [`Counter`], and wakes dispatchers with its [`Alarm`].
///
/// Each reading adds the counts since the last, so there is no overflow interrupt to race with.
/// The counter must be read at least once a wrap. The alarm sees to that: with no timer due, it
/// rings every half wrap.
///
/// ```no_run
/// # use postlude_core::*;
/// # use postlude_bare_metal::{self as bare_metal, Alarm, Clock, Counter};
/// # struct Timer0;
/// # impl Counter for Timer0 { const HERTZ: u32 = 1; const BITS: u32 = 8; fn count(&self) -> u32 { 0 } }
/// # impl Alarm for Timer0 { fn set(&self, _: u32) {} }
/// # fn wfi() {}
/// static CLOCK: Clock<Timer0> = Clock::new(Timer0);
/// static DISPATCHER: Dispatcher<4> = Dispatcher::new();
///
/// fn timer0_interrupt() {
///     CLOCK.on_alarm(&[&DISPATCHER]);
/// }
///
/// CLOCK.start();
/// DISPATCHER.attach(&CLOCK)?;
/// bare_metal::run(&DISPATCHER.runner(), CLOCK.idle(wfi));
/// # Ok::<(), SetupError>(())
/// ```
pub struct Clock<C> {
    counter: C,
    last: Mutex<Cell<Reading>>,
    /// The count at which the alarm rings, or the one after if that is even. Zero is no alarm.
    rings_at: Mutex<Cell<u32>>,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Reading {
    nanos: u64,
    /// The count, carried on to 32 bits.
    count: u32,
}

impl<C: Counter> Clock<C> {
    const MASK: u32 = u32::MAX >> (32 - C::BITS);
    const HALF_WRAP: u32 = 1 << (C::BITS - 1);
    // Both rates have 32 bits after the point, since dividing a `u64` takes a kilobyte of code.
    const NANOS_A_COUNT: u64 = (NANOS_A_SECOND << 32) / C::HERTZ as u64;
    const COUNTS_A_NANO: u64 = ((C::HERTZ as u64) << 32) / NANOS_A_SECOND;
    /// A deadline beyond this is left to a later alarm.
    const FURTHEST_NANOS: u64 = (Self::HALF_WRAP as u64 - 2) * NANOS_A_SECOND / C::HERTZ as u64;

    /// A clock that starts when `counter` did.
    pub const fn new(counter: C) -> Self {
        const {
            assert!(C::BITS >= 8 && C::BITS <= 32, "a Counter has from 8 to 32 bits");
            assert!(C::HERTZ >= 1 && C::HERTZ <= 1_000_000_000, "a Counter runs at 1 Hz to 1 GHz");
        }
        let last = Mutex::new(Cell::new(Reading { nanos: 0, count: 0 }));
        Self { counter, last, rings_at: Mutex::new(Cell::new(0)) }
    }

    #[inline]
    fn read(&self, cs: CriticalSection<'_>) -> Reading {
        let last = self.last.borrow(cs).get();
        let elapsed = self.counter.count().wrapping_sub(last.count) & Self::MASK;
        let fraction = Self::NANOS_A_COUNT as u32;
        // What the counts so far have left over, in units of 2⁻³² ns.
        let left_over = u64::from(last.count.wrapping_mul(fraction));
        let carried = (u64::from(elapsed) * u64::from(fraction) + left_over) >> 32;
        let nanos = last.nanos + u64::from(elapsed) * (Self::NANOS_A_COUNT >> 32) + carried;
        let now = Reading { nanos, count: last.count.wrapping_add(elapsed) };
        self.last.borrow(cs).set(now);
        now
    }
}

impl<A: Alarm> Clock<A> {
    /// Sets the first alarm. Call it once the counter runs.
    pub fn start(&self) {
        self.on_alarm(&[]);
    }

    /// The body of the alarm's interrupt handler. Name every dispatcher that uses this clock.
    #[inline]
    pub fn on_alarm(&self, dispatchers: &[&Scheduler]) {
        self.keep_time();
        // Each looks at its timers, and then asks for the alarm that it needs next.
        dispatchers.iter().for_each(|scheduler| scheduler.nudge());
    }

    /// Makes the alarm ring by `deadline`. An earlier request stands.
    pub fn wake_by(&self, deadline: Instant) {
        critical_section::with(|cs| self.ring_by(cs, deadline));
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

    /// Reads the counter, and sets the alarm for when that must next be done.
    #[inline(never)]
    fn keep_time(&self) {
        critical_section::with(|cs| {
            self.set_alarm(cs, self.read(cs).count.wrapping_add(Self::HALF_WRAP - 1));
        });
    }

    #[inline(never)]
    fn ring_by(&self, cs: CriticalSection<'_>, deadline: Instant) {
        // The last reading does as well as a new one, since the alarm is checked below.
        let last = self.last.borrow(cs).get();
        let mut counts = match deadline.as_nanos().wrapping_sub(last.nanos) {
            nanos if nanos < Self::FURTHEST_NANOS => {
                ((nanos * Self::COUNTS_A_NANO) >> 32) as u32 + 1
            }
            _ if deadline.as_nanos() < last.nanos => 1,
            _ => Self::HALF_WRAP - 1,
        };
        let rings_at = self.rings_at.borrow(cs).get();
        // An alarm that is behind has rung, and its interrupt is pending.
        let ahead = rings_at.wrapping_sub(last.count);
        if rings_at != 0 && (ahead <= counts || ahead > Self::HALF_WRAP) {
            return;
        }
        let (mut from, mut growth) = (last.count, 0);
        loop {
            self.set_alarm(cs, from.wrapping_add(counts));
            let elapsed = self.counter.count().wrapping_sub(from) & Self::MASK;
            if elapsed < counts {
                return;
            }
            // The counter got there first, so a comparator would not match until the next wrap. Try
            // the next count, and after that allow twice as long as the last try took.
            (from, counts, growth) =
                (from.wrapping_add(elapsed), elapsed.wrapping_mul(growth) | 1, 2);
        }
    }

    #[inline(always)]
    fn set_alarm(&self, cs: CriticalSection<'_>, count: u32) {
        self.rings_at.borrow(cs).set(count | 1);
        self.counter.set(count & Self::MASK);
    }
}

impl<C: Counter> Platform for Clock<C> {
    fn now(&self) -> Instant {
        Instant::from_nanos(critical_section::with(|cs| self.read(cs).nanos))
    }

    fn resolution_nanos(&self) -> u32 {
        NANOS_A_SECOND.div_ceil(C::HERTZ.into()) as u32
    }
}

impl<C: Counter> fmt::Debug for Clock<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Clock").field("now", &self.now()).finish_non_exhaustive()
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
            match scheduler.status_with_alarm(cs) {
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

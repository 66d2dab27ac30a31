//! A 64-bit, tickless clock over a narrow hardware counter.

use core::cell::Cell;
use core::fmt;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use critical_section::{CriticalSection, Mutex};
use postlude_core::{Instant, Platform};
#[cfg(feature = "statics")]
use postlude_core::{Scheduler, StaticTimer, backend::AlarmClock};

use crate::{Alarm, Counter};

const NANOS_A_SECOND: u64 = 1_000_000_000;

/// The Arm cores with no compare-and-swap, such as the Cortex-M0, have no 64-bit product either.
const MULTIPLIES_IN_A_CALL: bool = cfg!(all(target_arch = "arm", not(target_has_atomic = "32")));

/// The high half of `a * b`, in a third of the instructions that such a call takes.
#[inline(always)]
fn high_product(a: u32, b: u32) -> u32 {
    let ((a_high, a_low), (b_high, b_low)) = ((a >> 16, a & 0xFFFF), (b >> 16, b & 0xFFFF));
    let middle = a_high * b_low + ((a_low * b_low) >> 16);
    a_high * b_high + (middle >> 16) + ((a_low * b_high + (middle & 0xFFFF)) >> 16)
}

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
/// # #[cfg(feature = "platform")] {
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
/// # }
/// # Ok::<(), SetupError>(())
/// ```
#[cfg_attr(
    postlude_docs,
    doc(cfg(all(feature = "bare-metal", any(feature = "platform", feature = "statics"))))
)]
pub struct Clock<C> {
    counter: C,
    last: Mutex<Cell<Reading>>,
    /// The count at which the alarm was asked to ring, or the one after if that is even. Zero is no
    /// request. It is given any other value only in the critical section.
    rings_at: AtomicU32,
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
        Self { counter, last, rings_at: AtomicU32::new(0) }
    }

    /// `nanos` is below `FURTHEST_NANOS`.
    #[inline(always)]
    fn counts_in(nanos: u64) -> u32 {
        let fits = Self::FURTHEST_NANOS >> 32 == 0 && Self::COUNTS_A_NANO >> 32 == 0;
        if MULTIPLIES_IN_A_CALL && fits {
            return high_product(nanos as u32, Self::COUNTS_A_NANO as u32);
        }
        ((nanos * Self::COUNTS_A_NANO) >> 32) as u32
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
        // Setting the hardware up may have undone an earlier request, so the interrupt must make it
        // again.
        let is_first = self.rings_at.load(Relaxed) == 0;
        self.rings_at.store(0, Relaxed);
        self.wake_by(if is_first { Instant::MAX } else { Instant::ZERO });
    }

    /// Makes the alarm ring by `deadline`. An earlier request stands.
    #[inline(never)]
    pub fn wake_by(&self, deadline: Instant) {
        critical_section::with(|cs| self.ring_by(cs, deadline));
    }

    /// Reads the counter, and sets the alarm for when that must next be done.
    #[cfg(feature = "platform")]
    #[inline(never)]
    pub(crate) fn keep_time(&self) {
        critical_section::with(|cs| {
            self.rings_at.store(0, Relaxed);
            self.counter.set(self.read(cs).count.wrapping_add(Self::HALF_WRAP - 1) & Self::MASK);
        });
    }

    pub(crate) fn ring_by(&self, cs: CriticalSection<'_>, deadline: Instant) {
        // The last reading does as well as a new one, since the alarm is checked below.
        let last = self.last.borrow(cs).get();
        let mut counts = match deadline.as_nanos().wrapping_sub(last.nanos) {
            nanos if nanos < Self::FURTHEST_NANOS => Self::counts_in(nanos) + 1,
            _ if deadline.as_nanos() < last.nanos => 1,
            _ => Self::HALF_WRAP - 1,
        };
        let rings_at = self.rings_at.load(Relaxed);
        // An alarm that is behind has rung, and its interrupt is pending.
        let ahead = rings_at.wrapping_sub(last.count);
        if rings_at != 0 && (ahead <= counts || ahead > Self::HALF_WRAP) {
            return;
        }
        let (mut from, mut growth) = (last.count, 0);
        loop {
            let count = from.wrapping_add(counts);
            self.rings_at.store(count | 1, Relaxed);
            self.counter.set(count & Self::MASK);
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
}

#[cfg(feature = "statics")]
impl<A: Alarm + 'static> Clock<A> {
    /// The body of the alarm's interrupt handler, in place of `on_alarm`, where the clock keeps static
    /// timers. Name every timer that was made with it, and every dispatcher that it is attached to.
    ///
    /// ```no_run
    /// # use postlude_core::*;
    /// # use postlude_bare_metal::{self as bare_metal, Alarm, Clock, Counter};
    /// # struct Timer0;
    /// # impl Counter for Timer0 {
    /// #     const HERTZ: u32 = 1; const BITS: u32 = 8; fn count(&self) -> u32 { 0 }
    /// # }
    /// # impl Alarm for Timer0 { fn set(&self, _: u32) {} }
    /// # fn wfi() {}
    /// static CLOCK: Clock<Timer0> = Clock::new(Timer0);
    /// static BLINKS: Mailbox<Tick, 1> = Mailbox::new();
    /// static BLINK: StaticTimer<Clock<Timer0>> = StaticTimer::with_alarm(&CLOCK, &BLINKS, |it| it);
    /// static DISPATCHER: Dispatcher = Dispatcher::new();
    ///
    /// fn timer0_interrupt() {
    ///     CLOCK.on_alarm_with_timers(&[&BLINK], &[]);
    /// }
    ///
    /// CLOCK.start();
    /// DISPATCHER.register(&BLINKS, |_: Tick| { /* ... */ })?;
    /// BLINK.every(core::time::Duration::from_millis(500))?;
    /// bare_metal::run(&DISPATCHER.runner(), wfi);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    #[cfg_attr(not(feature = "platform"), allow(unused_variables, reason = "none has a clock"))]
    pub fn on_alarm_with_timers(
        &self,
        timers: &[&'static StaticTimer<Self>],
        dispatchers: &[&Scheduler],
    ) {
        // First, so that a timer that is set from here on asks for an alarm of its own.
        self.rings_at.store(0, Relaxed);
        let now = self.now();
        self.wake_by(timers.iter().fold(Instant::MAX, |next, timer| {
            next.min(postlude_core::backend::expire(timer, now))
        }));
        #[cfg(feature = "platform")]
        dispatchers.iter().for_each(|scheduler| scheduler.nudge());
    }
}

#[cfg(feature = "statics")]
impl<A: Alarm + 'static> AlarmClock for Clock<A> {
    #[inline]
    fn wake_by(&self, deadline: Instant) {
        Clock::wake_by(self, deadline);
    }
}

impl<C: Counter> Platform for Clock<C> {
    fn now(&self) -> Instant {
        Instant::from_nanos(critical_section::with(|cs| self.read(cs).nanos))
    }

    fn resolution_nanos(&self) -> u32 {
        NANOS_A_SECOND.div_ceil(C::HERTZ.into()) as u32
    }

    fn wraps_calls(&self) -> bool {
        false
    }
}

impl<C: Counter> fmt::Debug for Clock<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Clock").field("now", &self.now()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_high_product_is_that_of_the_long_one() {
        let edges = [0, 1, 0xFFFF, 0x1_0000, 0x1_FFFF, 0x8000_8000, 0xFFFF_0000, u32::MAX];
        let values = || edges.into_iter().chain((1..100_u32).map(|n| n.wrapping_mul(0x9E37_79B9)));
        for (a, b) in values().flat_map(|a| values().map(move |b| (a, b))) {
            assert_eq!(u64::from(super::high_product(a, b)), (u64::from(a) * u64::from(b)) >> 32);
        }
    }
}

//! Points in time, and the arithmetic of timers.

use core::ops::{Add, AddAssign, Sub};
use core::time::Duration;

/// A point on a dispatcher's clock: nanoseconds since that clock started.
///
/// Arithmetic saturates, at 584 years.
///
/// ```
/// # use postlude_core::Instant;
/// # use core::time::Duration;
/// let later = Instant::ZERO + Duration::from_micros(3);
/// assert_eq!(later.as_nanos(), 3_000);
/// assert_eq!(later + Duration::MAX, Instant::MAX);
/// assert_eq!(later - Instant::ZERO, Duration::from_micros(3));
/// assert_eq!(Instant::ZERO.duration_since(later), Duration::ZERO);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// When the clock started.
    pub const ZERO: Self = Self(0);
    /// A time that never comes.
    pub const MAX: Self = Self(u64::MAX);
    /// The last time that does come.
    #[cfg(feature = "lifecycle")]
    pub(crate) const LAST: Self = Self(u64::MAX - 1);

    /// The instant `nanos` nanoseconds after the clock started.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the clock started.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this, or zero if `earlier` is later.
    pub const fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }

    pub(crate) const fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub(crate) const fn plus_nanos(self, nanos: u64) -> Self {
        Self(self.0.saturating_add(nanos))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        self.plus_nanos(nanos(duration))
    }
}

impl AddAssign<Duration> for Instant {
    #[inline]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}

#[inline]
pub(crate) const fn nanos(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000_000).saturating_add(duration.subsec_nanos() as u64)
}

/// The last of the deadlines `first`, `first + period` and so on that is not after `now`, and how
/// many came before it. `first` is not after `now`, and `period` is not zero.
#[inline]
pub(crate) fn catch_up(first: Instant, period: u64, now: Instant) -> (Instant, u32) {
    let (missed, rest) = divide(now.0.wrapping_sub(first.0), period);
    (Instant(now.0.wrapping_sub(rest)), missed)
}

/// [`Duration::from_nanos`]. A microcontroller's is exact for 136 years.
#[cfg(feature = "figures")]
#[inline(never)]
pub(crate) fn duration(nanos: u64) -> Duration {
    if !cfg!(target_os = "none") {
        return Duration::from_nanos(nanos);
    }
    let (seconds, rest) = divide(nanos, 1_000_000_000);
    Duration::new(seconds.into(), (rest as u32).min(999_999_999))
}

/// The quotient, which stops at `u32::MAX`, and the remainder. It subtracts ever larger multiples,
/// since dividing a `u64` would cost a microcontroller a kilobyte.
#[inline]
fn divide(dividend: u64, divisor: u64) -> (u32, u64) {
    let (mut quotient, mut rest) = (0u32, dividend);
    let (mut step, mut weight) = (divisor, 1u32);
    while rest >= divisor {
        if step > rest {
            (step, weight) = (divisor, 1);
        }
        (quotient, rest) = (quotient.saturating_add(weight), rest - step);
        // If this wraps, the step was half the dividend or more, and the steps before it the rest.
        (step, weight) = (step.wrapping_add(step), weight.saturating_add(weight));
    }
    (quotient, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDGES: [u64; 12] =
        [1, 2, 3, 9, 10, 11, 35, 1_000_000_000, 1 << 32, (1 << 63) - 1, 1 << 63, u64::MAX];

    #[test]
    fn catching_up_agrees_with_division() {
        for period in EDGES {
            for late in EDGES.into_iter().chain([0]) {
                let (deadline, missed) = catch_up(Instant::ZERO, period, Instant::from_nanos(late));
                assert_eq!(deadline.as_nanos(), late - late % period);
                assert_eq!(u64::from(missed), (late / period).min(u32::MAX.into()));
            }
        }
    }

    #[test]
    fn a_quotient_that_is_too_large_still_leaves_the_right_remainder() {
        assert_eq!(divide(u64::MAX, 1_000_000_000), (u32::MAX, u64::MAX % 1_000_000_000));
    }
}

//! What a board supplies for timers.

/// A hardware counter that runs freely, upwards, and wraps.
///
/// ```
/// # use postlude_bare_metal::{Alarm, Counter};
/// # fn read(_: usize) -> u32 { 0 }
/// # fn write(_: usize, _: u32) {}
/// # const COUNT: usize = 0; const COMPARE: usize = 4; const MATCHED: usize = 8;
/// struct Timer0;
///
/// impl Counter for Timer0 {
///     const HERTZ: u32 = 1_000_000;
///     const BITS: u32 = 16;
///
///     fn count(&self) -> u32 {
///         read(COUNT)
///     }
/// }
///
/// impl Alarm for Timer0 {
///     fn set(&self, count: u32) {
///         write(MATCHED, 0);
///         write(COMPARE, count);
///     }
/// }
/// ```
pub trait Counter: Sync {
    /// Counts a second, from 1 to 10⁹.
    const HERTZ: u32;
    /// Its width, from 8 to 32. Of a wider counter, use the low 32 bits.
    const BITS: u32;

    /// The count now. Bits beyond the width are ignored. It is called inside the critical section.
    fn count(&self) -> u32;
}

/// A [`Counter`] that can interrupt. See there for an example.
pub trait Alarm: Counter {
    /// Lowers the interrupt, and raises it again when the counter reaches `count`.
    ///
    /// It is called inside the critical section, with a count at most half a wrap ahead. If the
    /// counter gets there before this returns, the alarm may be missed: the caller checks for that.
    fn set(&self, count: u32);
}

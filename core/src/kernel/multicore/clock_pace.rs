//! How seldom a runner may read the clock between calls, for timers that do not outrank them.

use crate::time::Instant;

/// While calls are shorter than this, the clock is read after ever fewer of them.
const SHORT_CALL_NANOS: u64 = 3_000;
/// How many calls go by unchecked after so many short stretches in a row. The last is the most slow
/// calls that can hold up a timer. One short call says little: it may be a tick among slow messages.
const UNCHECKED: [u8; 5] = [0, 0, 1, 3, 7];

pub(super) struct ClockPace {
    last_reading: Option<Instant>,
    /// How many stretches between readings have been short in a row, as an index into `UNCHECKED`.
    short_stretches: u8,
    /// How many more calls may go by unchecked.
    unchecked: u8,
}

impl ClockPace {
    pub(super) const NEW: Self = Self { last_reading: None, short_stretches: 0, unchecked: 0 };

    /// After a call: whether it may go by unchecked.
    #[inline(always)]
    pub(super) fn skips(&mut self) -> bool {
        self.unchecked.checked_sub(1).map(|fewer| self.unchecked = fewer).is_some()
    }

    #[inline(always)]
    pub(super) fn stop_skipping(&mut self) {
        self.unchecked = 0;
    }

    #[inline]
    pub(super) fn note_reading(&mut self, now: Instant) {
        let stretches = usize::from(self.short_stretches);
        let longest = SHORT_CALL_NANOS * (u64::from(UNCHECKED[stretches]) + 1);
        let is_short =
            self.last_reading.replace(now).is_some_and(|then| now.nanos_since(then) < longest);
        let stretches = if is_short { (stretches + 1).min(UNCHECKED.len() - 1) } else { 0 };
        (self.short_stretches, self.unchecked) = (stretches as u8, UNCHECKED[stretches]);
    }
}

//! Cuts the received bytes into frames, each of which ends with a silence.

use core::cell::Cell;
use core::time::Duration;

use critical_section::Mutex;
use postlude::{Rearm, StaticTimer, TimerClock};

/// 3.5 characters at 1200 baud.
pub const GAP: Duration = Duration::from_millis(32);

/// Both functions that the node serves have requests of this length. Other frames are ignored.
const LENGTH: usize = 8;

pub type Frame = [u8; LENGTH];

/// A frame as far as it has come.
struct Buffer {
    bytes: Cell<Frame>,
    /// It counts the bytes that did not fit too.
    length: Cell<usize>,
}

impl Buffer {
    const fn new() -> Self {
        Self { bytes: Cell::new([0; LENGTH]), length: Cell::new(0) }
    }

    fn take(&self) -> Option<Frame> {
        (self.length.take() == LENGTH).then(|| self.bytes.get())
    }
}

/// What the UART's interrupt and the Modbus handler share.
///
/// Frames go into two buffers in turn. So if the handler is so late that another has begun, the first
/// is still there, and is answered when the line is next silent. A third would take its place.
pub struct Receiver<C: TimerClock> {
    gap: &'static StaticTimer<C>,
    buffers: Mutex<[Buffer; 2]>,
    /// Its low bit says which of them has the latest frame.
    latest: Mutex<Cell<usize>>,
}

impl<C: TimerClock> Receiver<C> {
    /// Whoever hears `gap` calls [`take_ended`](Self::take_ended).
    pub const fn new(gap: &'static StaticTimer<C>) -> Self {
        let buffers = Mutex::new([Buffer::new(), Buffer::new()]);
        Self { gap, buffers, latest: Mutex::new(Cell::new(0)) }
    }

    /// For the UART's interrupt, which the handler cannot interrupt.
    #[inline]
    pub fn on_byte(&self, byte: u8) {
        let is_first = self.gap.after(GAP).is_ok_and(Rearm::had_passed);
        critical_section::with(|cs| {
            let latest = self.latest.borrow(cs);
            if is_first {
                latest.set(!latest.get());
            }
            let Buffer { bytes, length } = &self.buffers.borrow(cs)[latest.get() % 2];
            let index = if is_first { 0 } else { length.get() };
            if let Some(place) = bytes.as_array_of_cells().get(index) {
                place.set(byte);
            }
            length.set(index.saturating_add(1));
        });
    }

    /// The oldest frame that has ended.
    pub fn take_ended(&self) -> Option<Frame> {
        critical_section::with(|cs| {
            let (buffers, latest) = (self.buffers.borrow(cs), self.latest.borrow(cs).get());
            let has_ended = || !self.gap.is_pending();
            let take = |which: usize| buffers[which % 2].take();
            take(!latest).or_else(|| has_ended().then(|| take(latest))?)
        })
    }
}

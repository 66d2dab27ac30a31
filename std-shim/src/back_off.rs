//! What a thread does before it tries again: at a lock, at a full mailbox, or for more work.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;
use std::{hint, thread};

use crate::clock::{now, spins_in};

/// Long enough for a thread that streams to get many posts in before it is disturbed again.
const FIRST_PAUSE: Duration = Duration::from_nanos(500);
static FIRST_PAUSE_SPINS: AtomicU32 = AtomicU32::new(0);

pub(crate) fn install() {
    FIRST_PAUSE_SPINS.store(spins_in(FIRST_PAUSE), Relaxed);
    // SAFETY: `back_off` neither unwinds nor calls the library.
    unsafe { postlude_core::backend::set_back_off(back_off) }
}

fn back_off(attempt: u32) {
    match attempt {
        ..4 => pause(attempt),
        4..20 => thread::yield_now(),
        // Yielding never lets a holder of lower real-time priority run. Sleeping does.
        20.. => thread::sleep(Duration::from_micros(50)),
    }
}

/// Spins for twice as long at each step, from half a microsecond.
pub(crate) fn pause(step: u32) {
    (0..FIRST_PAUSE_SPINS.load(Relaxed) << step).for_each(|_| hint::spin_loop());
}

/// Offers the CPU to another thread, which may be the one that the caller waits for. It returns
/// `false` instead if that has lately cost a whole time slice: beside threads that never wait, the
/// caller does better to sleep, since the OS favours a thread that wakes.
pub fn give_way() -> bool {
    static YIELDS: Yields = Yields::new();
    YIELDS.make_one(|_| false)
}

/// The same, for a thread that waits for a slot, of which `taken` gives the total so far. A time
/// slice is no loss if its rivals have spent it taking a slot every microsecond.
pub(crate) fn give_way_for_slot(taken: impl Fn() -> u64) -> bool {
    static YIELDS: Yields = Yields::new();
    let before = taken();
    YIELDS.make_one(|time| u128::from(taken().wrapping_sub(before)) > time.as_micros())
}

/// When yielding may begin again, in nanoseconds.
struct Yields(AtomicU64);

impl Yields {
    const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    fn make_one(&self, was_well_spent: impl FnOnce(Duration) -> bool) -> bool {
        const TIME_SLICE: Duration = Duration::from_millis(2);
        const ABSTINENCE: Duration = Duration::from_millis(20);

        let start = now();
        if start.as_nanos() < self.0.load(Relaxed) {
            return false;
        }
        thread::yield_now();
        let end = now();
        let time = end.duration_since(start);
        if time > TIME_SLICE && !was_well_spent(time) {
            self.0.store((end + ABSTINENCE).as_nanos(), Relaxed);
        }
        true
    }
}

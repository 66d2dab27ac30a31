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
    const TIME_SLICE: Duration = Duration::from_millis(2);
    const ABSTINENCE: Duration = Duration::from_millis(20);
    static NOT_BEFORE: AtomicU64 = AtomicU64::new(0);

    let start = now();
    if start.as_nanos() < NOT_BEFORE.load(Relaxed) {
        return false;
    }
    thread::yield_now();
    let end = now();
    if end.duration_since(start) > TIME_SLICE {
        NOT_BEFORE.store((end + ABSTINENCE).as_nanos(), Relaxed);
    }
    true
}

//! Devices that a pool's idle workers ask for news themselves.
//!
//! A completion that a device's own thread finds has to move to a worker. If that worker finds it,
//! it moves once less. So a device notes whose completion it last took on, and only that pool's
//! workers ask it, one at a time, while they would otherwise spin. None is woken to do so.
//!
//! The table is static, so a worker neither allocates nor counts references. It only ever tries a
//! lock, which is safe in a forked child too.

use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};

use crate::contain::current_platform;

/// A device whose work ends with no interrupt, so that some thread has to ask.
pub trait Polled: Send + Sync {
    /// Asks once, and completes what has ended. Returns whether to ask again at once. After
    /// `false`, it is not asked until the next [`Polling::note_listener`].
    ///
    /// It is called as a handler is, so it must not block. Calls may stop at any time, so the
    /// device still needs a thread of its own.
    fn poll(&self) -> bool;
}

/// Workers ask only this many devices.
const MOST_DEVICES: usize = 64;
/// In place of a note that a worker has taken out. It is no address, and not the zero that a newer
/// note may be.
const BEING_ASKED: usize = 1;

#[repr(align(128))]
struct Entry {
    /// The address of the platform whose workers are to ask, or zero.
    awaited_by: AtomicUsize,
    /// Held while a worker asks.
    device: Mutex<Option<Arc<dyn Polled>>>,
}

static ENTRIES: [Entry; MOST_DEVICES] =
    [const { Entry { awaited_by: AtomicUsize::new(0), device: Mutex::new(None) } }; MOST_DEVICES];
/// The entries from here on have never been used.
static USED: AtomicUsize = AtomicUsize::new(0);

/// A device's place among those that idle workers may ask. It is kept until [`end`](Self::end).
pub struct Polling {
    entry: &'static Entry,
    has_ended: AtomicBool,
}

impl Polling {
    /// Lets workers ask `device`, unless the process has 64 such devices already.
    pub fn begin(device: Arc<dyn Polled>) -> Option<Self> {
        ENTRIES.iter().enumerate().find_map(|(index, entry)| {
            let mut place = entry.device.try_lock().ok().filter(|place| place.is_none())?;
            *place = Some(device.clone());
            USED.fetch_max(index + 1, Relaxed);
            Some(Self { entry, has_ended: AtomicBool::new(false) })
        })
    }

    /// For [`Engine::note_listener`](postlude_core::backend::Engine::note_listener). With no
    /// `platform`, it is that of the handler that calls, if any.
    pub fn note_listener(&self, platform: Option<usize>) {
        if !self.has_ended.load(Relaxed) {
            self.entry.awaited_by.store(platform.or_else(current_platform).unwrap_or(0), Release);
        }
    }

    /// Waits until no worker is asking, and drops the device.
    pub fn end(&self) {
        if !self.has_ended.swap(true, Relaxed) {
            self.entry.awaited_by.store(0, Relaxed);
            let device = self.entry.device.lock().unwrap_or_else(PoisonError::into_inner).take();
            drop(device);
        }
    }
}

impl fmt::Debug for Polling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Polling").finish_non_exhaustive()
    }
}

/// Calls `ask` with each device that this platform awaits, and that no other worker is asking.
/// Returns whether any is to be asked again.
pub(crate) fn ask_awaited(platform: usize, mut ask: impl FnMut(&dyn Polled) -> bool) -> bool {
    let mut ask_one = |entry: &Entry| {
        let Ok(device) = entry.device.try_lock() else { return false };
        // The note is taken out meanwhile, so that giving up cannot wipe out a newer one.
        let replace =
            |old, new| entry.awaited_by.compare_exchange(old, new, Acquire, Relaxed).is_ok();
        let again = replace(platform, BEING_ASKED) && device.as_deref().is_some_and(&mut ask);
        if again {
            replace(BEING_ASKED, platform);
        }
        again
    };
    let entries = ENTRIES.iter().take(USED.load(Relaxed));
    let awaited = entries.filter(|entry| entry.awaited_by.load(Relaxed) == platform);
    awaited.fold(false, |again, entry| ask_one(entry) | again)
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Busy;

    impl Polled for Busy {
        fn poll(&self) -> bool {
            true
        }
    }

    #[test]
    fn a_note_that_comes_while_a_worker_asks_stands() {
        const PLATFORM: usize = 8;
        let polling = Polling::begin(Arc::new(Busy)).unwrap();
        for (newer, is_asked_again) in [(None, false), (Some(16), false), (Some(PLATFORM), true)] {
            polling.note_listener(Some(PLATFORM));
            assert!(ask_awaited(PLATFORM, |device| {
                polling.note_listener(newer);
                device.poll()
            }));
            assert_eq!(ask_awaited(PLATFORM, |device| device.poll()), is_asked_again, "{newer:?}");
        }
        polling.end();
    }
}

//! What a runtime knows by name, beyond its scheduler's list: the names that handlers were given at
//! run time, and the pools and streams that are listed with it.
//!
//! Each name is freed when what it names goes. No user code and no witness runs under the lock here,
//! and a forked child, which may find it held, does not take it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use postlude_core::stream::StreamFigures;
use postlude_core::{HandlerInfo, PoolFigures};

use crate::fork::Process;

/// The figures of something that is listed.
#[derive(Clone, Copy)]
pub(crate) enum Load {
    Pool(PoolFigures),
    Stream(StreamFigures),
}

/// Hears the last figures of whatever goes. A handler keeps its name until this has returned.
pub(crate) trait Witness: Send + Sync {
    fn note_removed(&self, directory: &Directory, handler: &HandlerInfo);
    fn note_unlisted(&self, listed: &Listed);
}

/// A pool or a stream.
#[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only that reads some of it"))]
pub(crate) struct Listed {
    pub(crate) number: u64,
    pub(crate) name: Arc<str>,
    pub(crate) read: Box<dyn Fn() -> Load + Send + Sync>,
    /// What it read when it was listed.
    pub(crate) first: Load,
    /// It is set before the witnesses hear.
    pub(crate) is_unlisted: AtomicBool,
}

#[derive(Default)]
struct Entries {
    /// By mailbox and generation.
    handlers: BTreeMap<(usize, u64), Arc<str>>,
    listed: BTreeMap<u64, Arc<Listed>>,
    listings: u64,
    witnesses: Vec<Weak<dyn Witness>>,
}

pub(crate) struct Directory {
    process: Process,
    /// Until it is, a handler's removal takes no lock here.
    is_in_use: AtomicBool,
    entries: Mutex<Entries>,
}

impl Default for Directory {
    fn default() -> Self {
        let (is_in_use, entries) = Default::default();
        Self { process: Process::current(), is_in_use, entries }
    }
}

impl Directory {
    fn lock(&self) -> Option<MutexGuard<'_, Entries>> {
        let lock = || self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        self.process.is_current().then(lock)
    }

    pub(crate) fn name_handler(&self, handler: impl Fn() -> Option<HandlerInfo>, name: Arc<str>) {
        self.is_in_use.store(true, Relaxed);
        let Some(HandlerInfo { mailbox, generation, .. }) = handler() else { return };
        self.lock().map(|mut entries| entries.handlers.insert((mailbox, generation), name));
        // If it is still there now, `note_removed` is yet to come.
        if handler().is_none() {
            self.lock().map(|mut entries| entries.handlers.remove(&(mailbox, generation)));
        }
    }

    /// That of the latest handler at `mailbox`.
    pub(crate) fn name_at(&self, mailbox: usize) -> Option<Arc<str>> {
        Some(self.lock()?.handlers.range((mailbox, 0)..=(mailbox, u64::MAX)).next_back()?.1.clone())
    }

    pub(crate) fn handler_name(&self, handler: &HandlerInfo) -> Option<Arc<str>> {
        self.lock()?.handlers.get(&(handler.mailbox, handler.generation)).cloned()
    }

    pub(crate) fn note_removed(&self, handler: &HandlerInfo) {
        if self.is_in_use.load(Relaxed) {
            self.tell(|witness| witness.note_removed(self, handler));
            self.lock().map(|mut it| it.handlers.remove(&(handler.mailbox, handler.generation)));
        }
    }

    pub(crate) fn list(
        self: &Arc<Self>,
        name: Arc<str>,
        read: impl Fn() -> Load + Send + Sync + 'static,
    ) -> Listing {
        let (first, read, is_unlisted) = (read(), Box::new(read), AtomicBool::new(false));
        let number = self.lock().map_or(0, |mut entries| {
            let number = entries.listings;
            entries.listings += 1;
            entries
                .listed
                .insert(number, Arc::new(Listed { number, name, read, first, is_unlisted }));
            number
        });
        Listing { directory: self.clone(), number }
    }

    /// The pools and streams, in the order in which they were listed.
    pub(crate) fn listed(&self) -> Vec<Arc<Listed>> {
        self.lock().map_or(Vec::new(), |entries| entries.listed.values().cloned().collect())
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn add_witness(&self, witness: Weak<dyn Witness>) {
        self.is_in_use.store(true, Relaxed);
        if let Some(mut entries) = self.lock() {
            entries.witnesses.retain(|other| other.strong_count() > 0);
            entries.witnesses.push(witness);
        }
    }

    fn tell(&self, tell: impl Fn(&dyn Witness)) {
        let witnesses = self.lock().map_or(Vec::new(), |entries| entries.witnesses.clone());
        witnesses.iter().filter_map(Weak::upgrade).for_each(|witness| tell(&*witness));
    }
}

/// Keeps a pool or a stream in its runtime's snapshots and metrics, and so alive, until it is dropped.
///
/// See [`Runtime::name_pool`](crate::Runtime::name_pool) for an example.
#[must_use = "dropping a listing takes the name away"]
pub struct Listing {
    directory: Arc<Directory>,
    number: u64,
}

impl Drop for Listing {
    fn drop(&mut self) {
        let removed = self.directory.lock().and_then(|mut it| it.listed.remove(&self.number));
        if let Some(listed) = removed {
            listed.is_unlisted.store(true, Relaxed);
            self.directory.tell(|witness| witness.note_unlisted(&listed));
        }
    }
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").finish_non_exhaustive()
    }
}

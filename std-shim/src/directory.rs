//! What a runtime knows by name, beyond its scheduler's list: the names that handlers were given at
//! run time, and the pools and streams that are listed with it.
//!
//! Each name is freed when what it names goes. No user code runs under the lock here, and a forked
//! child, which may find it held, does not take it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use postlude_core::stream::StreamFigures;
use postlude_core::{HandlerInfo, PoolFigures};

use crate::fork::Process;

/// The figures of anything that has a name.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only that reads a mailbox's"))]
pub(crate) enum Load {
    Mailbox(HandlerInfo),
    Pool(PoolFigures),
    Stream(StreamFigures),
}

/// Hears the last figures of whatever goes.
pub(crate) trait Witness: Send + Sync {
    fn note_gone(&self, name: Arc<str>, load: Load);
}

struct HandlerName {
    name: Arc<str>,
    /// It keeps the mailbox, so that no other has its id meanwhile.
    has_gone: Box<dyn Fn() -> bool + Send>,
}

struct Listed {
    name: Arc<str>,
    read: Box<dyn Fn() -> Load + Send + Sync>,
}

#[derive(Default)]
struct Entries {
    handlers: BTreeMap<usize, HandlerName>,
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

    pub(crate) fn name_handler(
        &self,
        mailbox: usize,
        name: Arc<str>,
        has_gone: impl Fn() -> bool + Send + 'static,
    ) {
        self.is_in_use.store(true, Relaxed);
        let named = HandlerName { name, has_gone: Box::new(has_gone) };
        // Declared first, to be dropped last: a mailbox may be freed with either.
        let _replaced;
        let Some(mut entries) = self.lock() else { return };
        // If it goes after this look, `note_removed` is still to come.
        if !(named.has_gone)() {
            _replaced = entries.handlers.insert(mailbox, named);
        }
    }

    pub(crate) fn name_of(&self, mailbox: usize) -> Option<Arc<str>> {
        Some(self.lock()?.handlers.get(&mailbox)?.name.clone())
    }

    /// By mailbox.
    pub(crate) fn handler_names(&self) -> BTreeMap<usize, Arc<str>> {
        let Some(entries) = self.lock() else { return BTreeMap::new() };
        entries.handlers.iter().map(|(&mailbox, it)| (mailbox, it.name.clone())).collect()
    }

    pub(crate) fn note_removed(&self, handler: &HandlerInfo) {
        let Some(mut entries) = self.is_in_use.load(Relaxed).then(|| self.lock()).flatten() else {
            return;
        };
        // The mailbox may have its next handler already, and that a name.
        let is_own = entries.handlers.get(&handler.mailbox).is_some_and(|it| (it.has_gone)());
        let named = is_own.then(|| entries.handlers.remove(&handler.mailbox)).flatten();
        let name = || named.as_ref().map_or_else(|| handler.name.into(), |it| it.name.clone());
        entries.tell(name, Load::Mailbox(*handler));
        drop(entries);
    }

    pub(crate) fn list(
        self: &Arc<Self>,
        name: Arc<str>,
        read: impl Fn() -> Load + Send + Sync + 'static,
    ) -> Listing {
        let listed = Arc::new(Listed { name, read: Box::new(read) });
        let number = self.lock().map_or(0, |mut entries| {
            let number = entries.listings;
            entries.listings += 1;
            entries.listed.insert(number, listed.clone());
            number
        });
        Listing { directory: self.clone(), number }
    }

    /// The pools and streams, in the order in which they were listed.
    pub(crate) fn read_listed(&self) -> Vec<(Arc<str>, Load)> {
        let listed = self.lock().map_or(Vec::new(), |it| it.listed.values().cloned().collect());
        listed.iter().map(|it| (it.name.clone(), (it.read)())).collect()
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn add_witness(&self, witness: Weak<dyn Witness>) {
        self.is_in_use.store(true, Relaxed);
        if let Some(mut entries) = self.lock() {
            entries.witnesses.retain(|other| other.strong_count() > 0);
            entries.witnesses.push(witness);
        }
    }
}

impl Entries {
    fn tell(&self, name: impl Fn() -> Arc<str>, load: Load) {
        self.witnesses.iter().filter_map(Weak::upgrade).for_each(|it| it.note_gone(name(), load));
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
        let Some((listed, load)) = removed.as_ref().map(|it| (it, (it.read)())) else { return };
        self.directory.lock().inspect(|entries| entries.tell(|| listed.name.clone(), load));
    }
}

impl fmt::Debug for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listing").finish_non_exhaustive()
    }
}

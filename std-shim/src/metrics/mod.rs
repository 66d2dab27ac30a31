//! Publishing a runtime's figures through the `metrics` crate.

mod families;
mod ledger;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ledger::{Ledger, Name};
use metrics::{Label, SharedString};
use postlude_core::backend::Remote;
use postlude_core::stream::StreamFigures;
use postlude_core::{HandlerInfo, PoolFigures};

use crate::Runtime;
use crate::directory::{Directory, Listed, Load, Witness};
use crate::fork::Process;

/// Publishes the figures of a runtime's mailboxes, and of its [named pools](Runtime::name_pool) and
/// its streams, to whichever recorder the `metrics` crate has.
///
/// It reads what is counted anyway, when it is asked to, so a post costs no more. Any thread may have
/// it, and one that is not the runtime's own can show a handler that is stuck. The manual's page on
/// seeing what happens lists the series.
///
/// ```
/// # use postlude_std as postlude;
/// # use postlude_core::{backend::*, *};
/// # let runtime: postlude_std::Runtime = postlude_std::Runtime::new(|| Instant::ZERO, Settings::default())?;
/// let mut metrics = postlude::Metrics::new(&runtime, "main");
/// std::thread::spawn(move || loop {
///     metrics.publish();
///     std::thread::sleep(std::time::Duration::from_secs(1));
/// });
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Metrics {
    runtime: Label,
    scheduler: Remote,
    directory: Arc<Directory>,
    process: Process,
    /// It is locked for a whole reading, so that whatever goes meanwhile is counted after that.
    ledgers: Arc<Mutex<Ledgers>>,
}

struct Ledgers {
    mailboxes: Ledger<(HandlerInfo, Duration)>,
    pools: Ledger<PoolFigures>,
    streams: Ledger<StreamFigures>,
}

impl Ledgers {
    fn add_handler(
        &mut self,
        directory: &Directory,
        load: (HandlerInfo, Duration),
        has_gone: bool,
    ) {
        let HandlerInfo { name, mailbox, generation, is_second, .. } = load.0;
        let name = directory.handler_name(&load.0).unwrap_or_else(|| name.into());
        self.mailboxes.add((mailbox, generation), (name, is_second), &load, None, has_gone);
    }

    fn add_listed(&mut self, listed: &Listed, has_gone: bool) {
        let (id, name) = ((0, listed.number), (listed.name.clone(), false));
        match (&(listed.read)(), &listed.first) {
            (Load::Pool(now), Load::Pool(first)) => {
                self.pools.add(id, name, now, Some(first), has_gone)
            }
            (Load::Stream(now), Load::Stream(first)) => {
                self.streams.add(id, name, now, Some(first), has_gone);
            }
            _ => {}
        }
    }
}

fn lock(ledgers: &Mutex<Ledgers>) -> MutexGuard<'_, Ledgers> {
    ledgers.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Witness for Mutex<Ledgers> {
    fn note_removed(&self, directory: &Directory, handler: &HandlerInfo) {
        lock(self).add_handler(directory, (*handler, Duration::ZERO), true);
    }

    fn note_unlisted(&self, listed: &Listed) {
        lock(self).add_listed(listed, true);
    }
}

impl Metrics {
    /// One whose series have `name` as their `runtime` label. Give each runtime its own. It counts
    /// each handler that the runtime has now, or gets later, from its beginning, and each pool and
    /// stream from when it was named.
    pub fn new<K>(runtime: &Runtime<K>, name: impl Into<Arc<str>>) -> Self {
        let ledgers = Arc::new(Mutex::new(Ledgers {
            mailboxes: Ledger::new(families::MAILBOX),
            pools: Ledger::new(families::POOL),
            streams: Ledger::new(families::STREAM),
        }));
        runtime.directory.add_witness(Arc::downgrade(&ledgers) as _);
        Self {
            runtime: Label::new("runtime", SharedString::from(name.into())),
            scheduler: runtime.runner().remote(),
            directory: runtime.directory.clone(),
            process: Process::current(),
            ledgers,
        }
    }

    /// Brings every series up to date. Call it about once a second, and once more after a shutdown.
    /// In between, it keeps the last figures of each name that has gone.
    ///
    /// It allocates, and takes time in proportion to the number of handlers. A handler that is being
    /// removed may wait for that. A forked child's copy does nothing.
    pub fn publish(&mut self) {
        if !self.process.is_current() {
            return;
        }
        let stalls = self.scheduler.stalled(Duration::ZERO);
        let stalls: BTreeMap<_, _> = stalls.map(|stall| (stall.mailbox, stall.since)).collect();
        // They are dropped after the lock, since one may be the last handle to a stream.
        let (listed, now) = (self.directory.listed(), self.scheduler.now());

        let mut ledgers = lock(&self.ledgers);
        for info in self.scheduler.handlers() {
            let stalled = stalls.get(&Some(info.mailbox)).map(|&since| now.duration_since(since));
            ledgers.add_handler(&self.directory, (info, stalled.unwrap_or_default()), false);
        }
        let still_listed = listed.iter().filter(|it| !it.is_unlisted.load(Relaxed));
        still_listed.for_each(|listed| ledgers.add_listed(listed, false));
        let Ledgers { mailboxes, pools, streams } = &mut *ledgers;
        let (mailboxes, pools, streams) = (mailboxes.update(), pools.update(), streams.update());
        drop(ledgers);

        let named = |key, (name, _): &Name| {
            vec![self.runtime.clone(), Label::new(key, SharedString::from(name.clone()))]
        };
        let of_mailbox = |name: &Name| {
            let mut labels = named("handler", name);
            labels.push(Label::new("mailbox", if name.1 { "second" } else { "first" }));
            labels
        };
        metrics::with_recorder(|recorder| {
            mailboxes.publish(of_mailbox, recorder);
            pools.publish(|name| named("pool", name), recorder);
            streams.publish(|name| named("stream", name), recorder);
        });
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Metrics").field(&self.runtime.value()).finish()
    }
}

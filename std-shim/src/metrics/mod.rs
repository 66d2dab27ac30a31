//! Publishing a runtime's figures through the `metrics` crate.

mod families;
mod ledger;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ledger::{Ledger, Name, Readings};
use metrics::{Label, SharedString};
use postlude_core::backend::Remote;
use postlude_core::stream::StreamFigures;
use postlude_core::{HandlerInfo, PoolFigures};

use crate::Runtime;
use crate::directory::{Directory, Load, Witness};
use crate::fork::Process;

/// Publishes the figures of a runtime's mailboxes, and of its [named pools](Runtime::name_pool) and
/// its streams, to whichever recorder the `metrics` crate has.
///
/// It reads what is counted anyway, when it is asked to, so a post costs no more. Any thread may have
/// it, and one that is not the runtime's own can show a handler that is stuck. The manual's page on
/// seeing what happens lists the series.
///
/// ```
/// # use postlude_core::{backend::*, *};
/// # let runtime: postlude_std::Runtime = postlude_std::Runtime::new(|| Instant::ZERO, Settings::default())?;
/// let mut metrics = postlude_std::Metrics::new(&runtime, "main");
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
    /// What has gone since the last time.
    gone: Arc<Mutex<Loads>>,
    /// Of mailboxes, pools and streams.
    ledgers: [Ledger; 3],
}

struct Loads {
    mailboxes: Readings<(HandlerInfo, Duration)>,
    pools: Readings<PoolFigures>,
    streams: Readings<StreamFigures>,
}

impl Loads {
    fn new() -> Self {
        Self {
            mailboxes: Readings::new(families::MAILBOX),
            pools: Readings::new(families::POOL),
            streams: Readings::new(families::STREAM),
        }
    }

    fn add(&mut self, name: Arc<str>, load: Load, stalled: Duration) {
        match load {
            Load::Mailbox(info) => self.mailboxes.add((name, info.is_second), &(info, stalled)),
            Load::Pool(figures) => self.pools.add((name, false), &figures),
            Load::Stream(figures) => self.streams.add((name, false), &figures),
        }
    }
}

fn lock(loads: &Mutex<Loads>) -> MutexGuard<'_, Loads> {
    loads.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Witness for Mutex<Loads> {
    fn note_gone(&self, name: Arc<str>, load: Load) {
        lock(self).add(name, load, Duration::ZERO);
    }
}

impl Metrics {
    /// One whose series have `name` as their `runtime` label. Give each runtime its own. It counts
    /// all that the runtime has now, or gets later, from its beginning.
    pub fn new<K>(runtime: &Runtime<K>, name: impl Into<Arc<str>>) -> Self {
        let gone = Arc::new(Mutex::new(Loads::new()));
        runtime.directory.add_witness(Arc::downgrade(&gone) as _);
        Self {
            runtime: Label::new("runtime", SharedString::from(name.into())),
            scheduler: runtime.runner().remote(),
            directory: runtime.directory.clone(),
            process: Process::current(),
            gone,
            ledgers: Default::default(),
        }
    }

    /// Brings every series up to date. Call it about once a second, and once more after a shutdown.
    /// In between, it keeps the last figures of each name that has gone.
    ///
    /// It allocates, and takes time in proportion to the number of handlers. A forked child's copy
    /// does nothing.
    pub fn publish(&mut self) {
        if !self.process.is_current() {
            return;
        }
        let gone = std::mem::replace(&mut *lock(&self.gone), Loads::new());
        let present = self.read();
        let (runtime, [mailboxes, pools, streams]) = (&self.runtime, &mut self.ledgers);
        let named = |key, (name, _): &Name| {
            vec![runtime.clone(), Label::new(key, SharedString::from(name.clone()))]
        };
        let of_mailbox = |name: &Name| {
            let mut labels = named("handler", name);
            labels.push(Label::new("mailbox", if name.1 { "second" } else { "first" }));
            labels
        };
        metrics::with_recorder(|recorder| {
            mailboxes.publish(gone.mailboxes, present.mailboxes, of_mailbox, recorder);
            pools.publish(gone.pools, present.pools, |name| named("pool", name), recorder);
            streams.publish(gone.streams, present.streams, |name| named("stream", name), recorder);
        });
    }

    fn read(&self) -> Loads {
        let stalls = self.scheduler.stalled(Duration::ZERO);
        let stalls: BTreeMap<_, _> = stalls.map(|stall| (stall.mailbox, stall.since)).collect();
        let (mut loads, now) = (Loads::new(), self.scheduler.now());
        // Before the figures, since a name goes after its handler.
        let names = self.directory.handler_names();
        for info in self.scheduler.handlers() {
            let name = names.get(&info.mailbox).map_or_else(|| info.name.into(), Arc::clone);
            let stalled = stalls.get(&info.mailbox).map(|&since| now.duration_since(since));
            loads.add(name, Load::Mailbox(info), stalled.unwrap_or_default());
        }
        for (name, load) in self.directory.read_listed() {
            loads.add(name, load, Duration::ZERO);
        }
        loads
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Metrics").field(&self.runtime.value()).finish()
    }
}

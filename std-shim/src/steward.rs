//! The thread that sees one shutdown through, however many others are stuck.
//!
//! It runs no user code itself, but for the platform's clock. Each step that may is given to a
//! *helper*, a new thread, so one that blocks costs only that thread. It carries on after the caller
//! has given up, so what was merely slow is still discarded and dropped in the end.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use postlude_core::{Instant, Scheduler, Status};

use crate::clock::now;
use crate::incidents::dispose;
use crate::{Runtime, wait};

/// How long each phase of a late shutdown may stand still before it is forced. It is also how soon
/// a nearer deadline is noticed.
const GRACE: Duration = Duration::from_millis(100);
/// How long after the deadline the caller gives up. With one `GRACE`, it is under a second.
const OVERRUN: Duration = Duration::from_millis(800);
/// How often a late shutdown gets another helper, while there is work that none has taken.
const TICK: Duration = Duration::from_millis(10);
/// So this many destructors can block before the rest wait for one of them.
const MOST_HELPERS: usize = 64;

/// Runs `job` on a new thread. If the OS refuses one, it runs here: late is better than never.
pub(crate) fn start(job: impl FnOnce() + Clone + Send + 'static) -> Option<JoinHandle<()>> {
    let thread = thread::Builder::new().name("postlude-stop".into());
    thread.spawn(job.clone()).map_err(|_| job()).ok()
}

/// A shutdown's deadline in real time, which a runtime's own clock need not keep.
pub(crate) struct Limit(Instant);

impl Limit {
    pub(crate) fn new(limit: Duration) -> Self {
        Self(now() + limit)
    }

    /// How long the caller may sleep before it asks again, unless its time is up.
    pub(crate) fn next_wait_for_steward(&mut self, scheduler: &Scheduler) -> Option<Duration> {
        self.next_wait(scheduler, OVERRUN)
    }

    fn next_wait(&mut self, scheduler: &Scheduler, overrun: Duration) -> Option<Duration> {
        // Anyone may have asked for a nearer one, before or since.
        let asked = scheduler.shutdown_deadline().duration_since(scheduler.now());
        let time = now();
        self.0 = self.0.min(time + asked);
        Some((self.0 + overrun).duration_since(time).min(GRACE)).filter(|left| !left.is_zero())
    }
}

pub(crate) struct Steward<'a> {
    runtime: &'a Runtime,
    limit: Duration,
    helpers: Vec<JoinHandle<()>>,
}

impl<'a> Steward<'a> {
    pub(crate) fn new(runtime: &'a Runtime, limit: Duration) -> Self {
        Self { runtime, limit, helpers: Vec::new() }
    }

    /// Shuts the runtime down, and then joins its `threads`, or detaches them if a handler is stuck.
    pub(crate) fn run(mut self, threads: impl FnOnce() -> Vec<JoinHandle<()>>) {
        let limit = self.limit;
        self.delegate(move |runtime| runtime.request_shutdown(limit));
        if !self.stops_in_time() {
            self.finish_without_the_stuck();
        }
        let threads = threads();
        if self.runtime.handlers().next().is_none() {
            let all = threads.into_iter().chain(self.helpers);
            all.filter_map(|thread| thread.join().err()).for_each(dispose);
        }
    }

    fn delegate(&mut self, step: impl FnOnce(&Runtime) + Clone + Send + 'static) {
        let runtime = self.runtime.clone();
        self.helpers.extend(start(move || step(&runtime)));
    }

    fn busy_helpers(&self) -> usize {
        self.helpers.iter().filter(|helper| !helper.is_finished()).count()
    }

    fn stops_in_time(&self) -> bool {
        let mut limit = Limit::new(self.limit);
        let mut waits = std::iter::from_fn(|| limit.next_wait(self.runtime, GRACE));
        waits.any(|time| wait(self.runtime.stopped(), time).is_ok())
    }

    /// Every thread may be stuck, so helpers do the discarding and dropping.
    fn finish_without_the_stuck(&mut self) {
        let runtime = self.runtime;
        let progress = || (runtime.figures().discarded, runtime.handlers().count());
        let (mut seen, mut since) = (progress(), now());
        // Only a pass notices that the deadline has come.
        self.delegate(serve);
        loop {
            thread::sleep(TICK);
            let latest = progress();
            if latest != seen {
                (seen, since) = (latest, now());
            }
            let (stalled, busy) = (now().duration_since(since), self.busy_helpers());
            let (has_stopped, has_work) = (runtime.is_stopped(), runtime.has_work());
            // A helper's destructor may be only slow, so it has as long as the caller can wait.
            if has_stopped && (busy == 0 && !has_work || stalled >= OVERRUN) {
                return;
            }
            if !has_stopped && stalled >= GRACE {
                since = now();
                self.delegate(|runtime| {
                    runtime.force_shutdown();
                    serve(runtime);
                });
            } else if has_work && busy < MOST_HELPERS {
                self.delegate(serve);
            }
        }
    }
}

fn serve(runtime: &Runtime) {
    while runtime.runner().poll() == Status::Busy {}
}

//! A dispatcher's deadlines: setting them, and serving those that have come.
//!
//! No deadline is overlooked. Whenever the earliest comes nearer, `UNWATCHED` is raised and a
//! sleeper is woken. While that bit is up, runners read the clock between
//! calls. It is lowered when there is no deadline left, or when a backend has set an alarm. That
//! alarm's nudge brings a service, which raises it again if there is another deadline.

use core::ptr::NonNull;

use super::build::TimerStore;
use super::deadline::{Deadline, Home};
use super::ready::bits;
use super::scheduler::Scheduler;
use super::source::expire_timer;
use super::source::table::Table;
use crate::features::*;
use crate::storage::Packed;
use crate::storage::hook::OnDemand;
use crate::sync::lock::{Guard, Held, Lock, Lockable, Section};
use crate::time::Instant;

const NEW_DEADLINE: u8 = bits::UNWATCHED | bits::UNTOLD;

type Serve = fn(&Scheduler);

static SERVE: OnDemand<Serve> = OnDemand::new();
const SERVE_DEADLINES: &Serve = &(Scheduler::serve_deadlines as Serve);

/// Call it before there is a deadline.
#[inline(always)]
pub(super) fn link_service() {
    SERVE.link(SERVE_DEADLINES);
}

/// What the deadlines' lock guards, along with every deadline that is set and the table's entries.
pub(crate) struct Deadlines {
    pub(super) store: IfDeadlines<TimerStore>,
    pub(super) table: IfTable<Table>,
    /// How long before [`Instant::MAX`] shutdown's limit is, so that none is zero. It is not in the
    /// store, since a dispatcher with no handlers can be shut down and then moved.
    shutdown_lead: IfLifecycle<Packed<u64>>,
    /// The nearest that the limit has been, which stays when it has passed or been lifted.
    pub(super) nearest_lead: IfHost<u64>,
    /// When liveness first found one overdue, since they were last served.
    pub(super) unserved_since: IfLiveness<Option<Packed<Instant>>>,
}

/// Proves that a dispatcher's deadlines are locked.
pub(super) type DeadlinesHeld<'a> = Held<'a, &'a Scheduler>;
pub(super) type DeadlinesGuard<'a> = Guard<'a, &'a Scheduler>;

impl<'a> Lockable<'a> for &'a Scheduler {
    type Value = Deadlines;

    #[inline(always)]
    fn as_lock(self) -> &'a Lock<Deadlines> {
        &self.deadlines
    }
}

impl Deadlines {
    const_fn! {
        pub(super) const fn new() -> Self {
            Self {
                store: optional!(DEADLINES, TimerStore::new()),
                table: optional!(TABLE, Table::new()),
                shutdown_lead: Optional::new(Packed(0)),
                nearest_lead: Optional::new(0),
                unserved_since: Optional::new(None),
            }
        }
    }

    #[inline(always)]
    pub(super) fn earliest(&self) -> Instant {
        let first = self.store.get().and_then(TimerStore::first);
        first.map_or(Instant::MAX, |(_, at)| at).min(self.shutdown_limit())
    }

    #[inline(always)]
    pub(super) fn has_any(&self) -> bool {
        self.store.get().and_then(TimerStore::first).is_some()
            || self.shutdown_limit() < Instant::MAX
    }

    #[inline(always)]
    pub(super) fn shutdown_limit(&self) -> Instant {
        Instant::from_nanos(!self.shutdown_lead.or(Packed(0)).get())
    }

    pub(super) fn set_shutdown_limit(&mut self, limit: Instant) {
        self.shutdown_lead.set(Packed(!limit.as_nanos()));
        self.nearest_lead.set(self.nearest_lead.or(0).max(!limit.as_nanos()));
    }
}

impl DeadlinesHeld<'_> {
    /// The earliest deadline, for a runner that will not look again before then.
    #[cfg(feature = "platform")]
    #[inline(always)]
    pub(super) fn tell_earliest(&self) -> Instant {
        self.owner().outlook.publish(self);
        self.earliest()
    }

    /// Notes that there is to be a deadline, on behalf of what has the summary's bit `rank`.
    #[inline(always)]
    pub(super) fn expect_deadline(&mut self, rank: u8) {
        self.owner().outlook.add_rank(rank);
    }
}

impl DeadlinesGuard<'_> {
    /// It unlocks, so that interrupts get in before the next step.
    ///
    /// # Safety
    ///
    /// The store is not sorted.
    #[cold]
    #[inline(never)]
    unsafe fn sort_a_step(mut self) {
        // SAFETY: the caller vouches for that.
        unsafe { self.store.sort_a_step() };
    }

    /// Sets `node` for `at`, and unlocks. One for [`Instant::MAX`], which never comes, is left out.
    ///
    /// # Safety
    ///
    /// The guard is from [`Scheduler::lock_deadlines`]. `node` is in no store and has free links,
    /// and its `expire` is right for it. It stays valid until it has expired or been removed.
    #[inline(always)]
    pub(super) unsafe fn set(mut self, node: NonNull<Deadline>, at: Instant, home: Home, rank: u8) {
        self.expect_deadline(rank);
        // SAFETY: the caller vouches for the store and the node.
        unsafe {
            node.as_ref().set_at(at);
            self.insert(node, home);
        }
    }

    /// # Safety
    ///
    /// As for [`set`](Self::set).
    #[inline(never)]
    unsafe fn insert(mut self, node: NonNull<Deadline>, home: Home) {
        // SAFETY: the caller vouches for the store and the node.
        let at = unsafe { node.as_ref() }.at();
        // SAFETY: as above.
        let is_first = at < Instant::MAX && unsafe { self.store.insert(node, home) };
        if is_first && !self.owner().outlook.covers(at) {
            self.announce();
        }
    }

    /// Says that the earliest deadline has come nearer, and unlocks. A spinning runner is no help
    /// with that, as it may find a long call to make, so a sleeper is woken in any case.
    #[inline(always)]
    pub(super) fn announce(self) {
        self.owner().outlook.publish(&self);
        self.owner().alert_within(self.into_section(), NEW_DEADLINE);
    }
}

impl Scheduler {
    /// Locks the deadlines, ready for one to be set or removed.
    #[cfg_attr(any(feature = "host", not(feature = "lifecycle")), inline(always))]
    pub(super) fn lock_deadlines(&self) -> DeadlinesGuard<'_> {
        loop {
            let deadlines = Guard::new(self);
            if !DEADLINES || deadlines.store.is_sorted() {
                return deadlines;
            }
            // SAFETY: it has just been found not to be sorted.
            unsafe { deadlines.sort_a_step() };
        }
    }

    /// Whether there may be a deadline. It takes no lock.
    #[inline(always)]
    pub(super) fn may_have_deadline(&self) -> bool {
        DEADLINES && self.outlook.may_have_deadline()
    }

    /// The earliest deadline, or [`Instant::MAX`].
    #[inline(always)]
    pub(super) fn next_deadline(&self, section: Section) -> Instant {
        let deadlines = self.may_have_deadline().then(|| Guard::within(self, section));
        deadlines.map_or(Instant::MAX, |deadlines| deadlines.earliest())
    }

    /// Does what `SERVICE`, `SWEEP` and `UNWATCHED` ask for.
    #[cfg(not(feature = "host"))]
    #[cfg_attr(feature = "lifecycle", inline(never))]
    #[cfg_attr(not(feature = "lifecycle"), inline(always))]
    pub(super) fn service(&self) {
        match SERVE.get(SERVE_DEADLINES) {
            Some(serve) => serve(self),
            // Nothing in this program has ever had a deadline.
            None => self.ready.lock().lower(bits::SERVICE),
        }
    }

    #[inline(never)]
    fn serve_deadlines(&self) {
        self.serve_deadlines_by(self.read_clock());
    }

    /// Serves every deadline that has come by `now`. None waits for a call to be made, so that a
    /// timer of high priority is not hidden behind others.
    #[inline(always)]
    pub(super) fn serve_deadlines_by(&self, now: Instant) {
        let mut deadlines = loop {
            let mut deadlines = self.lock_deadlines();
            match deadlines.store.get().and_then(TimerStore::first) {
                // SAFETY: the store is sorted. A deadline in it is valid, and has its `expire`.
                Some((node, at)) if at <= now => unsafe {
                    deadlines.store.remove_first();
                    match node.as_ref().expire.get() {
                        Some(expire) => expire.get().unwrap_unchecked()(deadlines, node),
                        None => expire_timer(deadlines, node),
                    }
                },
                _ => break deadlines,
            }
        };
        if deadlines.shutdown_limit() < Instant::MAX && deadlines.shutdown_limit() <= now {
            deadlines.expire_shutdown();
        }
        deadlines.end_service();
        drop(deadlines);
        if LIFECYCLE {
            self.sweep_if_asked();
        }
    }
}

impl DeadlinesHeld<'_> {
    /// The alarm that brought this service, if one did, is spent.
    #[inline(always)]
    fn end_service(&mut self) {
        let (scheduler, any) = (self.owner(), self.has_any());
        self.unserved_since.set(None);
        scheduler.outlook.publish(self);
        let unwatched = if any { NEW_DEADLINE } else { 0 };
        if !HOST || scheduler.ready.summary() & (bits::SERVICE | NEW_DEADLINE) != unwatched {
            self.nest(&scheduler.ready).replace(bits::SERVICE | NEW_DEADLINE, unwatched);
        }
    }
}

//! Applies a handler's [`Life`](super::Life) to its mailbox: holds, removal, and the way out.
//!
//! A removal is only a request. The next holder of the token carries it out, a share in each turn,
//! so a handler that removes itself is no special case.

use super::last_figures::LastFigures;
use super::life::Work;
use super::start_stop::Overdue;
use super::{Gate, Generation, Hooks, Life};
use crate::error::{ControlError, Refusal};
use crate::features::{HOST, SOURCES};
use crate::figures::Totals;
use crate::kernel::admission::Attempt;
use crate::kernel::header::{Header, Locked, MailboxGuard};
use crate::kernel::leaving;
use crate::kernel::sampler::Sampler;
use crate::kernel::sleep::{Rouse, Wake};
use crate::kernel::token::Place;
use crate::kernel::turn::Turn;
use crate::storage::counted::Borrowed;
use crate::sync::atomic::Ordering::Relaxed;

pub(in crate::kernel) const USUAL_HOOKS: Hooks = Hooks { admit, settle, end_turn, reopen };
static HOOKS: Hooks = USUAL_HOOKS;

/// During shutdown handlers may still post, so that pipelines finish. So may a draining handler to
/// itself, while it is kept alive.
fn admit(mut mailbox: MailboxGuard<'_>) -> Result<MailboxGuard<'_>, Refusal> {
    let mut inside = false;
    if takes_handlers_posts(&mailbox) {
        mailbox.withdraw_sample();
        let (header, scheduler) = (mailbox.header(), mailbox.scheduler.clone());
        drop(mailbox);
        inside = scheduler.is_some_and(|scheduler| scheduler.admits_caller());
        mailbox = header.lock();
    }
    match mailbox.refusal().filter(|_| !(inside && takes_handlers_posts(&mailbox))) {
        Some(reason) => {
            mailbox.amend_retired(|retired| retired.totals.refused.add(1));
            Err(mailbox.refuse(reason, Attempt::Final))
        }
        None => Ok(mailbox),
    }
}

#[inline(always)]
fn takes_handlers_posts(mailbox: &Locked<'_>) -> bool {
    mailbox.life.gate() == Gate::Closing || mailbox.takes_own_posts()
}

fn settle(mailbox: MailboxGuard<'_>, rouse: Rouse) -> Wake {
    match mailbox.hooks_of_second() {
        Some(hooks) => (hooks.settle)(mailbox, rouse),
        None => place_token(mailbox, rouse),
    }
}

pub(in crate::kernel) fn place_token(mut mailbox: MailboxGuard<'_>, rouse: Rouse) -> Wake {
    // A drain can get here after its handler has gone and another has come.
    mailbox.note_lane();
    // Only a static mailbox is sure to outlive its lock.
    if !HOST {
        mailbox.allow_interrupts();
        // It may have become one meanwhile, and whoever made it so has settled it.
        if mailbox.is_resting_second() {
            return Wake::NONE;
        }
    }
    if mailbox.may_have_notices() {
        mailbox.approach_stop();
    }
    if mailbox.life.is_ordinary() && mailbox.notice().is_at_rest() {
        mailbox.hooks.set(None);
    }
    // Work that is withdrawn from a held handler gets no turn to take its mark off.
    if mailbox.has_mark() && !mailbox.has_anything_to_do() {
        mailbox.note_progress();
    }
    mailbox.publish_attention();
    let lane = mailbox.life.lane_for(work_of(&mailbox), mailbox.priority);
    let lane = lane.map(|lane| if mailbox.lingers() { mailbox.priority } else { lane });
    let is_misplaced = mailbox.token == Place::Out && lane != Some(mailbox.life.lane);
    if !(mailbox.token_rests() || is_misplaced && mailbox.recall_token()) {
        return Wake::NONE;
    }
    // Whoever changes the mailbox while interrupts are let in puts their plan in place of this one.
    (mailbox.life.wants_turn, mailbox.life.lane) = (lane.is_some(), lane.unwrap_or_default());
    if !HOST {
        mailbox.allow_interrupts();
    }
    let Life { wants_turn, lane, .. } = *mailbox.life;
    if wants_turn && mailbox.token_rests() {
        return mailbox.queue_token(lane, rouse);
    }
    let owed = is_owed_a_call(&mailbox);
    mailbox.rest_and_unlock(owed, rouse);
    Wake::NONE
}

#[inline(always)]
fn work_of(mailbox: &Locked<'_>) -> Work {
    if mailbox.notice().stops_messages() {
        if mailbox.has_notice_due() { Work::Waiting } else { Work::Expected }
    } else if mailbox.has_work() {
        Work::Waiting
    } else if mailbox.expects_outcome() || mailbox.is_finishing() {
        Work::Expected
    } else {
        Work::Nothing
    }
}

/// Whether a mailbox that gets no turn keeps its dispatcher from being idle. Due flags do not,
/// since a held handler's descriptor may be ready for ever.
#[inline(always)]
fn is_owed_a_call(mailbox: &Locked<'_>) -> bool {
    !mailbox.life.discards()
        && (mailbox.depth() > 0 || mailbox.expects_outcome() || mailbox.has_due_timer())
        || mailbox.is_finishing()
        || mailbox.notice().stops_messages()
}

/// Drops a share of the backlog and the sources, and the handler once they have all gone.
fn end_turn<'a>(turn: &mut Turn<'a>, mut mailbox: MailboxGuard<'a>) {
    mailbox.allow_interrupts();
    if mailbox.has_notice_due() {
        return turn.serve_notice(mailbox);
    }
    let is_drained = mailbox.is_drained();
    if turn.tally.taken > 0 || !(is_drained || mailbox.life.discards()) {
        return turn.give_back(mailbox);
    }
    if is_drained {
        mailbox.life.hasten(Gate::Discarding, Refusal::Removed);
        mailbox.publish_attention();
    }
    drop(mailbox);
    turn.contain_step(|turn| while turn.tally.taken < turn.budget && turn.discard_next() {});
    if SOURCES {
        turn.release_sources();
    }
    turn.drop_handler(turn.header.lock());
}

#[allow(unsafe_code)]
fn reopen(mailbox: &mut Locked<'_>) {
    // SAFETY: a mailbox that has hooks and no handler has had one, which has left.
    unsafe { leaving::assume_begun() };
    let stale = mailbox.room.reserved();
    mailbox.amend_retired(|retired| retired.reserved -= stale as usize);
    mailbox.life.reopen();
    mailbox.hooks.set(None);
    mailbox.room.reset_peak();
    mailbox.totals.clear();
    mailbox.header().calls_in_turn.get().inspect(|calls| calls.store(0, Relaxed));
    mailbox.sampler.get_mut().into_iter().for_each(Sampler::forget_last_wait);
}

impl Locked<'_> {
    /// A host queues a mailbox that has no hooks by its priority, and keeps no record of that.
    #[inline(always)]
    fn note_lane(&mut self) {
        if HOST && self.hooks().is_none() {
            self.life.lane = self.priority;
        }
    }

    #[inline(always)]
    pub(in crate::kernel) fn set_hooks(&mut self) {
        self.note_lane();
        self.recall_credits();
        if !self.is_second() {
            self.hooks.set(Some(&HOOKS));
        }
    }

    /// Returns whether the count had room for it. The caller then settles the mailbox.
    #[inline(always)]
    pub(in crate::kernel) fn add_hold(&mut self) -> bool {
        self.life.add_hold().then(|| self.set_hooks()).is_some()
    }

    pub(in crate::kernel) fn advance(&mut self, gate: Gate, cause: Refusal) {
        self.life.advance(gate, cause);
        self.set_hooks();
    }

    /// Whether the handler of `generation` is still here.
    pub(super) fn has(&self, generation: Generation) -> bool {
        self.token != Place::Nowhere && self.generation() == generation
    }

    /// Why the handler of `generation` has gone, if it has. That is forgotten when the next comes.
    pub(in crate::kernel) fn cause_of_end(&self, generation: Generation) -> Option<Refusal> {
        let is_last = self.generation() == generation;
        (!self.has(generation)).then(|| if is_last { self.life.cause() } else { Refusal::Removed })
    }

    /// Whether a draining removal has nothing left to wait for.
    #[inline(always)]
    pub(in crate::kernel) fn is_drained(&self) -> bool {
        // The gate first, so that firmware in which nothing drains works out nothing here.
        self.life.gate() == Gate::Draining && self.life.is_drained(work_of(self))
    }

    /// Whether no call is under way or about to be.
    pub(super) fn is_settled(&self) -> bool {
        self.token != Place::Out && !self.life.has_batches()
    }

    /// Books an outcome whose constructor has panicked.
    pub(in crate::kernel) fn book_lost_outcome(&mut self) {
        let count = |totals: &mut Totals| {
            totals.accepted.add(1);
            totals.discarded.add(1);
            totals.panicked.add(1);
        };
        count(&mut self.totals);
        self.amend_retired(|retired| count(&mut retired.totals));
    }

    /// Books a reservation that has ended after its receiver went, with so many outcomes.
    pub(in crate::kernel) fn end_late(&mut self, generation: Generation, outcomes: u64) {
        let current = self.generation();
        self.life.end_late(generation, current);
        let count = |totals: &mut Totals| {
            totals.accepted.add(outcomes);
            totals.discarded.add(outcomes);
        };
        count(&mut self.totals);
        self.amend_retired(|retired| {
            retired.reserved -= 1;
            count(&mut retired.totals);
        });
    }

    pub(in crate::kernel) fn is_dropping(&self) -> bool {
        self.life.gate() == Gate::Dropping
    }

    /// For the token's holder: whether only the handler is left. It says so once.
    pub(in crate::kernel) fn begin_dropping(&mut self) -> bool {
        let last = self.life.gate() == Gate::Discarding
            && !(self.life.has_batches() || self.depth() > 0 || self.has_sources());
        if last {
            self.life.hasten(Gate::Dropping, Refusal::Removed);
        }
        last
    }
}

impl MailboxGuard<'_> {
    /// Acts on a change to the gate or the holds, and tells whoever waits for one. The caller keeps
    /// the mailbox alive.
    pub(in crate::kernel) fn apply(self) {
        let (header, open) = (self.header(), self.is_open());
        settle(self, Rouse::Sleeper).fire();
        header.tell_of_change(open);
    }

    /// Gives up the backlog of a handler that is leaving already.
    #[cfg(feature = "lifecycle")]
    #[inline]
    pub(in crate::kernel) fn discard_leaver(mut self) {
        self.life.hasten(Gate::Discarding, Refusal::Removed);
        self.apply();
    }
}

impl Header {
    fn tell_of_change(&self, open: bool) {
        if !open {
            self.room_waiters.wake_all();
        }
        self.change_waiters.wake_all();
    }
}

impl<'a> Borrowed<'a, Header> {
    pub(in crate::kernel) fn lock_for(
        self,
        generation: Generation,
    ) -> Result<MailboxGuard<'a>, ControlError> {
        Some(self.lock()).filter(|mailbox| mailbox.has(generation)).ok_or(ControlError::Stale)
    }

    pub(crate) fn is_removed(self, generation: Generation) -> bool {
        self.lock_for(generation).is_err()
    }

    pub(crate) fn is_settled(self, generation: Generation) -> bool {
        self.lock_for(generation).ok().is_none_or(|mailbox| mailbox.is_settled())
    }

    pub(crate) fn hold(self, generation: Generation) -> Result<(), ControlError> {
        let mut mailbox = self.lock_for(generation)?;
        if !mailbox.add_hold() {
            return Err(ControlError::TooManyHolds);
        }
        mailbox.apply();
        Ok(())
    }

    pub(crate) fn resume(self, generation: Generation) {
        if let Ok(mut mailbox) = self.lock_for(generation) {
            mailbox.life.end_hold();
            mailbox.apply();
        }
    }

    pub(crate) fn discard(self, generation: Generation) -> Result<(), ControlError> {
        // First, so that the guard for its backlog is not taken for the handler's own.
        if let Some((second, generation)) = self.second(generation) {
            let _ = second.borrow().discard(generation);
        }
        let mut mailbox = self.lock_for(generation)?;
        let (scheduler, overdue) = match mailbox.has_guards() {
            true => (mailbox.scheduler.clone(), mailbox.overdue()),
            false => (None, Overdue::NOBODY),
        };
        mailbox.advance(Gate::Discarding, Refusal::Removed);
        mailbox.apply();
        if let Some(scheduler) = scheduler {
            overdue.report(&scheduler);
        }
        Ok(())
    }
}

impl Turn<'_> {
    /// Books the last turn of a handler that has been dropped, and takes its mailbox off the
    /// registry.
    #[cfg_attr(panic = "abort", inline(always))]
    pub(in crate::kernel) fn close(&mut self) {
        self.cancel_drain_limit();
        let mut mailbox = self.header.lock();
        mailbox.book(&self.tally);
        mailbox.restart_sampling();
        mailbox.allow_interrupts();
        let Some(token) = self.token.take() else { return };
        let reserved = mailbox.room.reserved();
        mailbox.life.close(reserved);
        let second = mailbox.part_from_second();
        let (observers, cause) = (mailbox.take_observers(), mailbox.life.cause());
        let last_figures = LastFigures::of(&mailbox);
        let header = mailbox.retire(token, self.scheduler);
        drop(mailbox);
        last_figures.report(self.scheduler);
        second.into_iter().for_each(|second| second.borrow().lock().apply());
        observers.tell(self.scheduler, cause);
        header.tell_of_change(false);
    }
}

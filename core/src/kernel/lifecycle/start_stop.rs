//! Telling a handler that it starts and stops, keeping it alive, and replacing it after a panic.
//!
//! Each of these is a turn of its own, so no loop over messages looks out for them: while one is
//! next the handler may not be called, and the end of that empty turn comes here.

use super::notice::Notice;
use super::{Gate, Generation};
use crate::director::{self, Origin};
use crate::error::Refusal;
use crate::features::{LIFECYCLE, RECOVERY, SOURCES};
use crate::kernel::header::{Header, Locked, MailboxGuard};
use crate::kernel::metrics::trace;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::source::table::second;
use crate::kernel::turn::Turn;
use crate::life_event::LifeEvent;
use crate::storage::counted::Borrowed;
use crate::storage::hook::Rare;
use crate::sync::atomic::Ordering::Relaxed;
use crate::trace::Kind;

/// Until some handler asks to be told, takes a guard or panics, every test for those is left out.
static IN_USE: Rare<()> = Rare::new();

#[inline(always)]
pub(in crate::kernel) fn link() {
    IN_USE.link(&());
}

impl Locked<'_> {
    /// A second mailbox takes guards too, which count for nothing until a handler leaves.
    #[inline(always)]
    pub(super) fn may_have_notices(&self) -> bool {
        LIFECYCLE
            && (IN_USE.get(&()).is_some() || second::is_linked() && self.life.may_any_have_left())
    }

    #[inline(always)]
    pub(super) fn notice(&self) -> Notice {
        if self.may_have_notices() && !self.life.discards() {
            self.life.notice
        } else {
            Notice::None
        }
    }

    /// Whether it would be kept from leaving.
    #[inline(always)]
    pub(super) fn is_kept_alive(&self) -> bool {
        self.may_have_notices() && self.life.is_kept_alive()
    }

    /// Whether a shutdown or a drain is waiting for it to finish.
    #[inline(always)]
    pub(super) fn is_finishing(&self) -> bool {
        self.is_kept_alive() && !self.is_open()
    }

    #[inline(always)]
    pub(super) fn has_guards(&self) -> bool {
        self.is_kept_alive() && self.life.has_guards()
    }

    /// Whether only guards keep it. That can last, so a drain then takes its turn like any handler.
    #[inline(always)]
    pub(super) fn lingers(&self) -> bool {
        self.has_guards() && self.notice() == Notice::None
    }

    /// Whether its next turn is for a notice, which waits for a concurrent handler's other calls.
    #[inline(always)]
    pub(super) fn has_notice_due(&self) -> bool {
        self.notice().wants_turn() && !self.life.has_batches()
    }

    /// For a mailbox that has just got its handler.
    #[inline(always)]
    pub(in crate::kernel) fn owe_start(&mut self) {
        if self.may_have_notices() && self.installed().is_some_and(|it| it.vtable.tells_of_life()) {
            self.life.notice = Notice::Start;
            self.set_hooks();
        }
    }

    /// Moves towards the stop, which overtakes no message that was queued when leaving began.
    /// It cuts no turn short, since which calls get here in the middle of one differs by build.
    pub(super) fn approach_stop(&mut self) {
        self.approach_stop_unless(|mailbox| mailbox.token_is_held() || mailbox.turn_may_go_on());
    }

    /// A simulator gives the token back after each call. It knows later whether the turn had ended.
    #[inline(always)]
    fn turn_may_go_on(&self) -> bool {
        self.header().calls_in_turn.get().is_some_and(|calls| calls.load(Relaxed) > 0)
            && self.has_work()
    }

    #[inline(always)]
    pub(in crate::kernel) fn approach_stop_unless(
        &mut self,
        is_in_turn: impl FnOnce(&Self) -> bool,
    ) {
        if self.notice() == Notice::Started && !self.is_open() {
            self.life.notice = Notice::Backlog;
            self.life.last_before_stop = self.tail_position().wrapping_sub(1);
        }
        if self.notice() == Notice::Backlog
            && !self.is_waiting(self.life.last_before_stop)
            && !self.second_comes_before_stop()
            && !is_in_turn(self)
        {
            self.life.notice = Notice::Stop;
        }
    }

    /// Whether a post from one of the dispatcher's handlers may be a draining handler's own.
    #[inline(always)]
    pub(super) fn takes_own_posts(&self) -> bool {
        self.is_kept_alive()
            && self.life.gate() == Gate::Draining
            && (self.life.has_batches() || self.token_is_held())
    }

    /// Whether it is being restarted or retired.
    #[inline(always)]
    pub(in crate::kernel) fn has_panicked(&self) -> bool {
        RECOVERY && (self.notice() == Notice::Restart || self.refusal() == Some(Refusal::Panicked))
    }

    /// A serial handler's state may be half updated, so it is not called again as it is.
    pub(in crate::kernel) fn note_panic(&mut self) {
        if !self.life.discards() && self.installed().is_some_and(|it| !it.resumes_after_panic()) {
            link();
            self.life.notice = Notice::Restart;
            self.set_hooks();
            self.publish_attention();
        }
    }
}

impl<'a> Turn<'a> {
    /// Ends a turn at a mailbox whose notice is due.
    pub(super) fn serve_notice(&mut self, mut mailbox: MailboxGuard<'a>) {
        if RECOVERY && mailbox.notice() == Notice::Restart && self.token.is_some() {
            drop(mailbox);
            return self.restart_or_retire();
        }
        // After a call, the pass must first look at priorities and limits.
        let may_call = self.tally.taken == 0 && mailbox.life.may_call();
        let Some(event) = may_call.then(|| mailbox.life.notice.begin_call()).flatten() else {
            return self.give_back(mailbox);
        };
        mailbox.totals.accepted.add(1);
        self.tally.taken += 1;
        mailbox.publish_attention();
        drop(mailbox);
        self.contain(|turn| turn.make_notice_call(event));
        match self.header.lock() {
            mailbox if RECOVERY && mailbox.notice() == Notice::Restart => {
                self.serve_notice(mailbox)
            }
            mailbox => self.give_back(mailbox),
        }
    }

    fn make_notice_call(&mut self, event: LifeEvent) {
        struct EndCall<'a>(Borrowed<'a, Header>);

        impl Drop for EndCall<'_> {
            fn drop(&mut self) {
                self.0.lock().life.notice.end_call();
            }
        }

        let _end = EndCall(self.header);
        director::note_origin(Origin::Life(event));
        self.tell(event);
    }

    /// It is part of the turn that panicked, so that a handler which is retired is so at once.
    #[cold]
    fn restart_or_retire(&mut self) {
        let is_told = self.vtable().tells_of_life();
        // The fresh one makes its own when it starts.
        while SOURCES && is_told && self.header.lock().has_sources() {
            self.release_sources();
        }
        let mut verdict = None;
        // The first panic may be the old handler's destructor's.
        for _ in 0..2 {
            if verdict.is_none() {
                self.contain(|turn| verdict = Some(turn.restart_handler()));
            }
        }
        let mut mailbox = self.header.lock();
        match verdict {
            Some(true) => mailbox.life.notice = if is_told { Notice::Start } else { Notice::None },
            _ => mailbox.life.retire(Refusal::Panicked),
        }
        self.give_back(mailbox);
    }
}

impl Borrowed<'_, Header> {
    /// For one of the handler's own calls. If the backlog was given up while that ran, the guard is
    /// too late to keep anything, and so is reported.
    pub(crate) fn add_guard(self, scheduler: &Scheduler) -> Generation {
        link();
        let mut mailbox = self.lock();
        let is_late = mailbox.life.discards() && !mailbox.life.has_guards();
        let overdue = Overdue(is_late.then(|| (self.id(), mailbox.name())));
        mailbox.life.add_guard();
        let generation = mailbox.generation();
        mailbox.apply_if_leaving();
        overdue.report(scheduler);
        generation
    }

    pub(crate) fn end_guard(self, generation: Generation) {
        if let Ok(mut mailbox) = self.lock_for(generation) {
            mailbox.life.end_guard();
            mailbox.apply_if_leaving();
        }
    }
}

impl MailboxGuard<'_> {
    fn apply_if_leaving(self) {
        if !self.is_open() {
            self.apply();
        }
    }
}

/// A handler that was still kept alive when its backlog was given up.
#[must_use]
pub(super) struct Overdue(Option<(usize, &'static str)>);

impl Locked<'_> {
    /// Call it just before the backlog is given up.
    #[inline(always)]
    pub(super) fn overdue(&self) -> Overdue {
        Overdue(self.is_kept_alive().then(|| (self.header().id(), self.name())))
    }
}

impl Overdue {
    pub(super) const NOBODY: Self = Self(None);

    #[inline(always)]
    pub(super) fn is_anyone(&self) -> bool {
        self.0.is_some()
    }

    /// No lock may be held.
    #[inline(always)]
    pub(super) fn report(self, scheduler: &Scheduler) {
        if let Some((mailbox, name)) = self.0 {
            scheduler.report_overdue(name);
            trace(Kind::Overdue, mailbox, name, None);
        }
    }
}

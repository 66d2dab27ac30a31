//! The short way from an event to its handler: a pass of one call, whose token never queues.

use super::turn::Pace;
use crate::features::RECOVERY;
use crate::kernel::header::MailboxGuard;
use crate::kernel::pass::Status;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::turn::Turn;
use crate::kernel::vtable::Runnable;
use crate::sync::lock::Guard;
use crate::unwind::guarded;

impl Runnable<'_> {
    /// Raises and delivers each event that `next` gives, as the number of some flags and their
    /// bits, until there is anything else to do. Returns `true` if the last is still to be raised.
    #[inline]
    pub(crate) fn deliver_directly(
        &self,
        mut status: Status,
        mut next: impl FnMut(Status) -> Option<(u64, u32)>,
    ) -> bool {
        let (mut unfinished, mut refused) = (None, false);
        // Catching panics costs as much as all the rest, so it is set up once for all the calls.
        let deliver = |unfinished: &mut _| {
            self.contain(|| {
                while let Some((number, bits)) = next(status) {
                    let Some((turn, mailbox)) = self.begin_direct(number, bits) else {
                        refused = true;
                        return;
                    };
                    let turn = Option::insert(unfinished, turn);
                    turn.deliver_source(mailbox);
                    let Some(idle) = turn.end_direct() else { return };
                    (*unfinished, status) = (None, idle);
                }
            })
        };
        let returned = guarded(&mut unfinished, deliver, |unfinished| {
            if let Some(turn) = unfinished.as_mut().filter(|_| RECOVERY) {
                turn.abandon();
                self.abandon_pass();
            }
        });
        if let Some(turn) = &mut unfinished {
            if !returned && RECOVERY {
                turn.note_panic();
            }
            guarded(turn, |turn| turn.end(turn.header.lock_to_run()), |_| self.abandon_pass());
            self.end_pass(self.ready.lock());
        }
        refused
    }
}

impl Scheduler {
    /// Begins a pass and takes the mailbox's token, if nothing should come before this event.
    #[inline(always)]
    fn begin_direct(&self, number: u64, bits: u32) -> Option<(Turn<'_>, MailboxGuard<'_>)> {
        let deadlines = Guard::new(self);
        let (mailbox, token) = deadlines.raise_quietly(number, bits, |mailbox| {
            // Ordinary and at rest, it has neither a backlog nor another source that is due.
            let mut ready = mailbox.nest(&self.ready);
            let serial = mailbox.installed().is_some_and(|it| it.vtable.calls.is_serial());
            if mailbox.hooks().is_some() || !serial || self.has_work() {
                return None;
            }
            let token = mailbox.take_token(&mut ready)?;
            while ready.claim_sleeper() {}
            ready.activity.begin_pass();
            Some(token)
        })?;
        let pace = Pace::new(self, self.ready.shards.get(*mailbox.home), &token, 1);
        let turn = Turn::new(self, token, mailbox.priority, 1, pace);
        Some((turn, Guard::from_parts(mailbox, deadlines.into_section())))
    }
}

impl Turn<'_> {
    /// Ends the turn and the pass, and goes back to sleep, if the call has left nothing to do and
    /// nobody to tell.
    #[inline(always)]
    fn end_direct(&mut self) -> Option<Status> {
        let scheduler = self.scheduler;
        let deadlines = scheduler.may_have_deadline().then(|| Guard::new(scheduler));
        let mut mailbox = self.header.lock();
        let mut ready = mailbox.nest(&scheduler.ready);
        let undisturbed = mailbox.hooks().is_none()
            && !(mailbox.has_work() || self.header.has_waiters())
            && !(ready.prevents_sleep() || scheduler.reporter(&ready).is_some())
            && deadlines.is_some() == scheduler.may_have_deadline();
        let token = self.token.take_if(|_| undisturbed)?;
        mailbox.book(&self.tally);
        mailbox.return_idle_token(token, &mut ready);
        ready.activity.end_pass();
        ready.add_sleeper();
        Some(deadlines.as_ref().map_or(Status::Idle, |it| Status::idle_until(it.tell_earliest())))
    }
}

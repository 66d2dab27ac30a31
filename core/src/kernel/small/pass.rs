//! One bounded pass, over the one set of lanes.

use super::Pace;
use super::turn::run;
use crate::features::{LIFECYCLE, PLATFORM, RECOVERY};
use crate::kernel::pass::Status;
use crate::kernel::ready::{ReadyGuard, bits};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::turn::Turn;
use crate::kernel::vtable::Runnable;
use crate::sync::lock::Guard;
use crate::unwind::guarded;

impl Runnable<'_> {
    /// Gives turns of up to `turn` messages, until that many have been taken in all. Returns the
    /// number of calls too.
    #[inline]
    pub(crate) fn pass(&self, turn: usize) -> (Status, usize) {
        let abandon = |has_ended: &mut bool| {
            if !*has_ended {
                self.abandon_pass();
            }
        };
        match RECOVERY {
            true => guarded(&mut false, |has_ended| self.give_turns(turn, has_ended), abandon),
            false => self.give_turns(turn, &mut false),
        }
    }

    #[inline(always)]
    fn give_turns(&self, turn: usize, has_ended: &mut bool) -> (Status, usize) {
        let (mut spent, mut calls) = (0, 0);
        let mut ready = self.begin_pass();
        while let Some((token, lane)) = ready.pop() {
            let (tally, at_rest) = run(Turn::new(self, token, lane, turn, Pace::NONE), ready);
            calls += tally.handled();
            if !LIFECYCLE {
                // With no pass to account for, there is nothing to gain from another turn.
                return (at_rest.map_or(Status::Busy, |section| self.busy_or_idle(section)), calls);
            }
            // A deadline that no alarm watches may have come during the last call.
            if let Some(section) = at_rest.filter(|_| !self.ready.has(bits::WORK | bits::UNWATCHED))
            {
                ready = Guard::within(&self.ready, section);
                break;
            }
            spent += tally.taken.max(1);
            ready = self.lock_after_service();
            if spent >= turn {
                break;
            }
        }
        // The pass is counted out before its end wakes anyone, and a waker may panic.
        *has_ended = true;
        (self.end_pass(ready), calls)
    }
}

impl Scheduler {
    #[inline(always)]
    fn begin_pass(&self) -> ReadyGuard<'_> {
        if !LIFECYCLE {
            return self.lock_after_service();
        }
        // First, so that a timer between its store and its mailbox does not let it seem idle.
        let mut ready = self.ready.lock();
        ready.activity.begin_pass();
        if self.wants_service() {
            drop(ready);
            self.service();
            return self.ready.lock();
        }
        ready
    }

    #[inline(always)]
    fn wants_service(&self) -> bool {
        PLATFORM && self.ready.has(bits::SERVICE | bits::SWEEP | bits::UNWATCHED)
    }

    #[inline(always)]
    fn lock_after_service(&self) -> ReadyGuard<'_> {
        if self.wants_service() {
            self.service();
        }
        self.ready.lock()
    }
}

//! Waiting for a slot, in competition with those who never wait.
//!
//! Waking takes longer than a retry does, so a waiter would lose almost every slot that it is woken
//! for. One that has lost therefore makes a *claim*, and as many free slots as there are claims are
//! refused to all but claimants. Nobody claims before losing, so the others keep a share too.
//!
//! A claimant can use any free slot, and sleeps ahead of every waiter that has no claim. So the
//! wake-up for a claimed slot never goes to someone who would be refused it while a claimant
//! sleeps.

use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;

use super::{Attempt, Slots, WaitList, Waiter};
use crate::features::Optional;

impl Optional<WaitList, 1> {
    /// Waits for one of `slots`, whose list this is.
    #[inline]
    pub(crate) async fn until_room<S: Slots>(&self, slots: &S) -> S::Taken {
        // Not a `match`, whose operand would be kept in the future, and copied out of it.
        if let Some(taken) = slots.try_take(Attempt::Tentative) {
            return taken;
        }
        compete(self, slots).await
    }
}

async fn compete<S: Slots>(list: &WaitList, slots: &S) -> S::Taken {
    let waiter = pin!(Waiter::new(list));
    // It is dropped first, or the waiter would pass a wake-up on for a slot that is still claimed.
    let mut claim = Claim { slots, waiter: &waiter, made: false };
    poll_fn(|cx| {
        let was_picked = waiter.as_ref().join(Some(cx.waker().clone()));
        let attempt = if claim.made { Attempt::Claimed } else { Attempt::Tentative };
        if let Some(taken) = slots.try_take(attempt) {
            claim.made = false;
            return Poll::Ready(taken);
        }
        // It is back at the front already, so a slot that has been freed since has woken it.
        if was_picked && !claim.made {
            slots.claim();
            claim.made = true;
        }
        Poll::Pending
    })
    .await
}

/// Withdraws a claim that its waiter gives up.
struct Claim<'a, S: Slots> {
    slots: &'a S,
    waiter: &'a Waiter<'a>,
    made: bool,
}

impl<S: Slots> Drop for Claim<'_, S> {
    fn drop(&mut self) {
        if self.made {
            self.slots.withdraw_claim();
            // Others may have gone to sleep beside the slot that was kept for it.
            let _nodes = self.waiter.list.nodes.lock();
            self.waiter.node.picked.set(true);
        }
    }
}

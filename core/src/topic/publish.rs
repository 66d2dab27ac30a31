//! Giving one value to each of a round's subscribers.

use super::table::{Listed, REFUSING, Round, Subscriber};
use super::{Fanout, Published};
use crate::error::Refusal;
use crate::features::HOST;
use crate::kernel::leaving;
use crate::mailbox::AdaptedPermit;

type Permit<T> = Option<AdaptedPermit<Published<T>>>;

impl<T: Clone, const N: usize> Round<'_, T, N> {
    #[inline(always)]
    pub(super) fn publish(&self, value: &T) -> Result<Fanout, Refusal> {
        // A microcontroller keeps the second way only if some subscriber in the program refuses.
        let may_be_refused = if HOST { self.has_refusers } else { REFUSING.is_linked() };
        if !may_be_refused {
            return Ok(self.post(value, None));
        }
        self.publish_to_all_or_none(value)
    }

    /// Takes a slot from each subscriber that would refuse, before it posts to any.
    #[inline(never)]
    fn publish_to_all_or_none(&self, value: &T) -> Result<Fanout, Refusal> {
        let mut permits: [Permit<T>; N] = [const { None }; N];
        for listed in self.iter().filter(|listed| listed.refuses) {
            match listed.subscriber.to.permit_for(listed.subscriber.generation) {
                Ok(permit) => permits[listed.index] = Some(permit),
                Err(reason) if listed.drops_out(reason) => {}
                Err(reason) => return Err(reason),
            }
        }
        Ok(self.post(value, Some(&mut permits)))
    }

    #[inline(always)]
    fn post(&self, value: &T, mut permits: Option<&mut [Permit<T>; N]>) -> Fanout {
        let mut fanout = Fanout { reached: 0, missed: 0 };
        for listed in self.iter() {
            let permit = permits.as_mut().map(|permits| permits[listed.index].take());
            // It has dropped out.
            if listed.refuses && matches!(permit, Some(None)) {
                continue;
            }
            match self.post_to(&listed, permit.flatten(), value) {
                Ok(()) => fanout.reached += 1,
                Err(reason) if listed.drops_out(reason) => {}
                Err(_) => {
                    listed.miss();
                    fanout.missed += 1;
                }
            }
        }
        fanout
    }

    /// What it has missed is taken only once there is a slot to tell it in. Otherwise the count
    /// would seem to be 0 meanwhile.
    #[inline(always)]
    fn post_to(
        &self,
        listed: &Listed<'_, T, N>,
        permit: Permit<T>,
        value: &T,
    ) -> Result<(), Refusal> {
        let Subscriber { to, generation, .. } = listed.subscriber;
        let permit = match permit {
            Some(permit) => permit,
            None if HOST && !listed.has_missed() => {
                let value = self.clone_for(listed, value);
                return to.post_to(*generation, Published { value, missed: 0 });
            }
            None => to.permit_for(*generation)?,
        };
        let value = self.clone_for(listed, value);
        permit.post(Published { value, missed: listed.take_missed() });
        Ok(())
    }

    #[inline(always)]
    fn clone_for(&self, listed: &Listed<'_, T, N>, value: &T) -> T {
        let unposted = Unposted { round: self, first: listed.index };
        let value = value.clone();
        core::mem::forget(unposted);
        value
    }
}

/// Those that a round has yet to post to. If a clone panics, they have missed the value.
struct Unposted<'a, T: 'static, const N: usize> {
    round: &'a Round<'a, T, N>,
    first: usize,
}

impl<T, const N: usize> Drop for Unposted<'_, T, N> {
    #[cold]
    fn drop(&mut self) {
        self.round.iter().filter(|it| it.index >= self.first).for_each(|it| it.miss());
    }
}

impl<T, const N: usize> Listed<'_, T, N> {
    /// Ends its subscription if this refusal means that it will never take another value.
    #[cfg_attr(feature = "host", inline(always))]
    pub(super) fn drops_out(&self, reason: Refusal) -> bool {
        let has_gone = leaving::may_have_begun()
            && (matches!(reason, Refusal::Removed | Refusal::Panicked)
                || self.subscriber.to.has_lost(self.subscriber.generation));
        if has_gone {
            self.end();
        }
        has_gone
    }
}

//! Giving one value to each of a round's subscribers.

use super::table::{Listed, REFUSING, Round};
use super::{Published, Reach};
use crate::error::Refusal;
use crate::features::HOST;
use crate::kernel::leaving;
use crate::mailbox::AdaptedPermit;

type Permit<T> = Option<AdaptedPermit<Published<T>>>;

impl<T: Clone, const N: usize> Round<'_, T, N> {
    #[inline(always)]
    pub(super) fn publish(&self, value: &T) -> Result<Reach, Refusal> {
        // A microcontroller keeps the second way only if some subscriber in the program refuses.
        let may_be_refused = if HOST { self.has_refusers } else { REFUSING.is_linked() };
        if !may_be_refused {
            return Ok(self.post(value, None));
        }
        self.publish_to_all_or_none(value)
    }

    /// Takes a slot from each subscriber that would refuse, before it posts to any.
    #[inline(never)]
    fn publish_to_all_or_none(&self, value: &T) -> Result<Reach, Refusal> {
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
    fn post(&self, value: &T, mut permits: Option<&mut [Permit<T>; N]>) -> Reach {
        let mut reach = Reach { reached: 0, missed: 0 };
        for listed in self.iter() {
            let permit = permits.as_mut().map(|permits| permits[listed.index].take());
            // It has dropped out.
            if listed.refuses && matches!(permit, Some(None)) {
                continue;
            }
            let (value, missed) = (value.clone(), listed.take_missed());
            let (to, published) = (&listed.subscriber.to, Published { value, missed });
            let posted = match permit.flatten() {
                Some(permit) => {
                    permit.post(published);
                    Ok(())
                }
                None => to.post_to(listed.subscriber.generation, published),
            };
            match posted {
                Ok(()) => reach.reached += 1,
                Err(reason) if listed.drops_out(reason) => {}
                Err(_) => {
                    listed.add_missed(missed.saturating_add(1));
                    reach.missed += 1;
                }
            }
        }
        reach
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

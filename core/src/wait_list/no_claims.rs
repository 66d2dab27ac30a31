//! Waiting for a slot with the least code: it goes to whoever asks first.

use super::{Attempt, Slots, WaitList};
use crate::features::Optional;

impl Optional<WaitList, 1> {
    /// Waits for one of `slots`, whose list this is.
    #[inline(always)]
    pub(crate) fn until_room<S: Slots>(&self, slots: &S) -> impl Future<Output = S::Taken> {
        self.until(move || slots.try_take(Attempt::Tentative))
    }
}

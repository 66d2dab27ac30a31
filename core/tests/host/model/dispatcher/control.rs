//! Holds, removal and shutdown.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use postlude_core::*;

use super::{MAILBOXES, Message, Tagged, Twins, take_any};
use crate::system::shut_down;

impl Twins {
    pub(super) fn control(&mut self, rng: &mut Rng) {
        match rng.u8(..8) {
            0..3 => self.hold(rng),
            3..6 => self.resume(rng),
            _ => self.remove(rng),
        }
    }

    pub(super) fn shut_down(&self) {
        shut_down(&self.runner);
        assert_eq!(Rc::strong_count(&self.calls), 1);
        #[cfg(feature = "figures")]
        {
            let totals = self.runner.figures();
            assert_eq!(totals.handled, self.calls.borrow().len() as u64);
            assert_eq!(totals.accepted, totals.handled + totals.discarded);
        }
    }

    /// One of the latest, and whether it is current.
    fn any_registration(&self, rng: &mut Rng) -> Option<(Tagged<Registration<Message>>, bool)> {
        let latest = self.registrations.iter().rev().take(MAILBOXES + 1);
        let (at, generation, registration) = rng.choice(latest)?.clone();
        Some(((at, generation, registration), self.model.mailboxes[at].generation == generation))
    }

    fn hold(&mut self, rng: &mut Rng) {
        let Some(((at, generation, inbox), current)) = self.any_registration(rng) else { return };
        let hold = inbox.hold();
        assert_eq!(hold.as_ref().err(), (!current).then_some(&ControlError::Stale));
        self.model.change(at, |mailbox| mailbox.holds += u32::from(current));
        self.holds.extend(hold.map(|hold| (at, generation, hold)));
    }

    fn resume(&mut self, rng: &mut Rng) {
        let Some((at, generation, hold)) = take_any(&mut self.holds, rng) else { return };
        hold.resume();
        self.model.change(at, |it| it.holds -= u32::from(it.generation == generation));
    }

    fn remove(&mut self, rng: &mut Rng) {
        let Some(((at, _, inbox), current)) = self.any_registration(rng) else { return };
        let limit = (rng.u8(..3) > 0).then(|| rng.u64(..30));
        let removal = limit.map(Duration::from_nanos).map_or(Removal::Discard, Removal::Drain);
        assert_eq!(inbox.remove(removal).err(), (!current).then_some(ControlError::Stale));
        if current {
            self.model.remove(at, limit.map(|limit| self.model.now + limit));
        }
    }
}

//! Time limits and withdrawal.

use std::time::Duration;

use fastrand::Rng;
use postlude_core::*;

use super::promises::{Limit, Place};
use super::{LIMITS, Twins, one, take_any};

impl Twins {
    pub(super) fn use_requests(&mut self, key: u64, rng: &mut Rng) {
        let limit =
            if rng.u8(..8) == 0 { Duration::MAX } else { Duration::from_nanos(rng.u64(..20)) };
        match rng.u8(..4) {
            0 => self.request(key, limit),
            1 => self.withdraw(rng),
            _ => self.with_time_limit(limit, rng),
        }
    }

    fn table_is_full(&self) -> bool {
        self.model.limits.iter().filter(|limit| limit.kept.is_some()).count() == LIMITS
    }

    fn keep(&mut self, place: Place, limit: Duration, made: (Completion<u64>, Request)) {
        let deadline = u64::try_from(limit.as_nanos()).map_or(u64::MAX, |it| self.model.now + it);
        self.completions.push((Place::Limit(self.requests.len()), made.0));
        self.requests.push(made.1);
        self.model.limits.push(Limit { deadline, kept: Some(place) });
    }

    fn request(&mut self, key: u64, limit: Duration) {
        let made = self.asker.request(limit, key, one);
        match self.place(key) {
            Err(reason) => assert_eq!(made.err(), Some(RequestError::Mailbox(reason))),
            Ok(place) if self.table_is_full() => {
                assert_eq!(made.err(), Some(RequestError::Timer(SourceError::TableFull)));
                self.model.settle(place, None);
            }
            Ok(place) => self.keep(place, limit, made.unwrap()),
        }
    }

    fn with_time_limit(&mut self, limit: Duration, rng: &mut Rng) {
        let Some((place, completion)) = take_any(&mut self.completions, rng) else { return };
        let (key, made) = (completion.key(), self.asker.with_time_limit(completion, limit));
        let expected = if self.table_is_full() { Err(SourceError::TableFull) } else { Ok(key) };
        assert_eq!(made.as_ref().map(|it| it.0.key()).map_err(|it| it.reason), expected);
        match made {
            Ok(made) => self.keep(place, limit, made),
            Err(refused) => self.completions.push((place, refused.payload)),
        }
    }

    fn withdraw(&mut self, rng: &mut Rng) {
        let Some(limit) = self.requests.len().checked_sub(rng.usize(1..=2 * LIMITS)) else {
            return;
        };
        let race = if self.model.limits[limit].kept.is_some() { Race::Won } else { Race::TooLate };
        assert_eq!(self.requests[limit].cancel(), race);
        self.model.settle(Place::Limit(limit), Some(Err(Failure::Cancelled)));
    }
}

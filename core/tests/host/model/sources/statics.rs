//! The operations on static timers and flags.

use std::time::Duration;

use fastrand::Rng;
use postlude_core::*;

use super::{Delivery, Model, Source};
use crate::system::keep;

/// Two timers, and then the flags.
pub const STATICS: usize = 3;
const FLAGS: usize = 2;

pub struct Statics {
    timers: [&'static StaticTimer; 2],
    flags: &'static StaticFlags,
    /// What arming each timer may say while it is not pending.
    at_rest: [&'static [Rearm]; 2],
}

fn tick<const KEY: u64>(tick: Tick) -> Delivery {
    (KEY + tick.key, Some(tick.deadline.as_nanos()), tick.missed)
}

impl Statics {
    pub fn new(mailbox: &'static Mailbox<Delivery, 1>, model: &mut Model) -> Self {
        model.sources = vec![None, None, Some(Source::Flags { bits: 0 })];
        let timers = [StaticTimer::new(mailbox, tick::<0>), StaticTimer::new(mailbox, tick::<1>)];
        let flags = StaticFlags::new(mailbox, |raised: Raised| (FLAGS as u64, None, raised.bits));
        Self { timers: timers.map(keep), flags: keep(flags), at_rest: [&[Rearm::Idle]; 2] }
    }

    pub fn change(&mut self, model: &mut Model, delay: u64, rng: &mut Rng) {
        match (rng.usize(..STATICS), rng.u8(..8)) {
            (FLAGS, choice) => self.change_flags(model, rng.u32(..4), choice < 2),
            (key, 0) => self.cancel(model, key),
            (key, 1) => self.set_period(model, key, delay),
            (key, way) => self.arm(model, key, delay, way),
        }
    }

    pub fn compare(&self, model: &Model) {
        let pending = [0, 1].map(|key| model.sources[key].is_some());
        assert_eq!(self.timers.map(|timer| timer.is_pending()), pending);
    }

    fn change_flags(&self, model: &mut Model, mask: u32, lower: bool) {
        let Some(Source::Flags { bits }) = model.sources[FLAGS] else { unreachable!() };
        assert_eq!(if lower { self.flags.lower(mask) } else { self.flags.raise(mask) }, Ok(bits));
        model.set(
            FLAGS,
            Some(Source::Flags { bits: if lower { bits & !mask } else { bits | mask } }),
        );
    }

    fn cancel(&mut self, model: &mut Model, key: usize) {
        let pending = model.sources[key].is_some();
        assert_eq!(self.timers[key].cancel(), if pending { Race::Won } else { Race::TooLate });
        if pending {
            self.at_rest[key] = &[Rearm::Idle];
        } else if self.at_rest[key] == [Rearm::Delivered] {
            // Both are true of a timer that was cancelled too late.
            self.at_rest[key] = &[Rearm::Idle, Rearm::Delivered];
        }
        model.set(key, None);
    }

    /// It keeps its deadline, and so its place among those that are armed or due.
    fn set_period(&self, model: &mut Model, key: usize, nanos: u64) {
        let Some(Source::Timer { period, .. }) = &mut model.sources[key] else { return };
        let set = self.timers[key].set_period(Duration::from_nanos(nanos));
        assert_eq!(set.err(), (nanos == 0).then_some(SourceError::ZeroPeriod));
        if nanos > 0 {
            *period = Some(nanos);
        }
    }

    fn arm(&mut self, model: &mut Model, key: usize, delay: u64, way: u8) {
        let (timer, deadline, duration) =
            (self.timers[key], model.now + delay, Duration::from_nanos(delay));
        let (said, period) = match way {
            2 if delay == 0 => {
                return assert_eq!(timer.every(duration), Err(SourceError::ZeroPeriod));
            }
            2 => (timer.every(duration), Some(delay)),
            3 | 4 => (timer.at(Instant::from_nanos(deadline)), None),
            _ => (timer.after(duration), None),
        };
        let expected = match model.sources[key] {
            Some(Source::Timer { deadline, .. }) if deadline <= model.now => &[Rearm::Overdue],
            Some(_) => &[Rearm::InTime],
            None => self.at_rest[key],
        };
        assert!(said.is_ok_and(|said| expected.contains(&said)), "{said:?} for {expected:?}");
        self.at_rest[key] = &[Rearm::Delivered];
        model.set(key, Some(Source::Timer { deadline, period }));
    }
}

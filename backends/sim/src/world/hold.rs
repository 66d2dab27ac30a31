//! Keeping a player waiting, and how long that may last.
//!
//! A hold is for some steps, with time standing still, or for some time. One for steps also ends
//! when nobody else can take any. One for time ends by the rules' lateness after the player's work
//! became ready, so delays do not add up, and by the time at which the test takes over again.

use std::cell::Cell;
use std::fmt;

use postlude_core::Instant;

use super::World;
use crate::schedule::{Delay, LONGEST};

#[derive(Clone, Copy)]
pub(crate) struct Hold {
    pub(super) last_step: u64,
    pub(super) until: Option<Instant>,
    /// Its length, for a report.
    delay: Delay,
}

impl Hold {
    /// One that ends by `latest`.
    pub(super) fn new(world: &World, delay: Delay, latest: Instant) -> Self {
        let (steps, until) = match delay {
            Delay::Steps(steps) | Delay::Calls(steps) => (steps, None),
            Delay::Time(time) => (LONGEST, Some((world.now() + time).min(latest).min(world.end()))),
        };
        let until = until.filter(|&until| until > world.now());
        let time = until.map(|until| Delay::Time(until.duration_since(world.now())));
        let delay = time.unwrap_or(Delay::Steps(steps));
        Self { last_step: world.steps() + u64::from(steps), until, delay }
    }

    pub(super) fn lasts(&self, world: &World) -> bool {
        world.steps() < self.last_step
            && self.until.is_none_or(|until| world.now() < until.min(world.end()))
            && !world.has_failed.get()
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.delay {
            Delay::Time(time) => write!(f, "for {time:?}"),
            Delay::Steps(LONGEST) => f.write_str("while anything else can run"),
            Delay::Steps(1) => f.write_str("for 1 step"),
            Delay::Steps(steps) | Delay::Calls(steps) => write!(f, "for {steps} steps"),
        }
    }
}

/// How far behind a player is.
#[derive(Default)]
pub(crate) struct Lag {
    hold: Cell<Option<Hold>>,
    /// The time by which its work must be done, while it has some.
    latest: Cell<Option<Instant>>,
}

impl Lag {
    /// Notes that it has work, and returns the time by which that must be done.
    pub(crate) fn latest(&self, world: &World) -> Instant {
        let allowed = || world.ask(|plan| Some(world.now() + plan.rules().lateness));
        let latest = self.latest.get().or_else(allowed).unwrap_or(Instant::ZERO);
        self.latest.set(Some(latest));
        latest
    }

    /// Notes that it has no work left.
    pub(crate) fn catch_up(&self) {
        self.latest.set(None);
    }

    pub(crate) fn hold(&self, world: &World, delay: Delay) -> Hold {
        self.keep(Hold::new(world, delay, self.latest(world)))
    }

    /// For a player that gets one delay a step, and so keeps to its lateness by that alone.
    pub(crate) fn hold_once(&self, world: &World, delay: Delay) -> Hold {
        self.keep(Hold::new(world, delay, Instant::MAX))
    }

    pub(super) fn keep(&self, hold: Hold) -> Hold {
        self.hold.set(Some(hold));
        hold
    }

    pub(super) fn is_held(&self, world: &World) -> bool {
        self.hold.set(self.hold.get().filter(|hold| hold.lasts(world)));
        self.hold.get().is_some()
    }

    pub(super) fn end_of_hold(&self) -> Instant {
        self.hold.get().and_then(|hold| hold.until).unwrap_or(Instant::MAX)
    }
}

impl World {
    fn end(&self) -> Instant {
        self.end.get().unwrap_or_else(|| self.now())
    }

    /// Ends the hold for steps that would end first, if that is by `last_step`.
    pub(super) fn release_first_hold(&self, last_step: u64) -> bool {
        let players = self.players.borrow();
        let holds = players.iter().filter_map(|it| Some((it.lag().hold.get()?, it.lag())));
        let ending = holds.filter(|(hold, _)| hold.until.is_none() && hold.last_step <= last_step);
        ending.min_by_key(|(hold, _)| hold.last_step).map(|(_, lag)| lag.hold.take()).is_some()
    }
}

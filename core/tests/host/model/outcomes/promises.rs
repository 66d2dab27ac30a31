//! The model of where an outcome goes: through any number of time limits and joins, to a mailbox.

use postlude_core::Failure;

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    One(u64),
    All(Vec<Outcome>),
}

pub type Outcome = Result<Answer, Failure>;

/// What a completion is owed to.
#[derive(Clone, Copy)]
pub enum Place {
    Mailbox { key: u64, generation: u32 },
    Limit(usize),
    Part { join: usize, index: usize },
}

pub struct Limit {
    pub deadline: u64,
    /// `None` once it has ended.
    pub kept: Option<Place>,
}

pub struct Join {
    pub wants_all: bool,
    /// `None` once it has been answered.
    pub asker: Option<Place>,
    pub parts: Vec<Outcome>,
    /// Its scatter, and the parts that are out.
    pub holders: usize,
}

#[derive(Default)]
pub struct Model {
    pub now: u64,
    /// How many handlers the mailbox has lost.
    pub generation: u32,
    pub reserved: usize,
    pub backlog: Vec<(u64, Outcome)>,
    pub limits: Vec<Limit>,
    pub joins: Vec<Join>,
}

impl Model {
    /// With no outcome, it is cancelled.
    pub fn settle(&mut self, place: Place, outcome: Option<Outcome>) {
        match place {
            Place::Mailbox { key, generation } => {
                self.reserved -= 1;
                let heard = outcome.filter(|_| generation == self.generation);
                self.backlog.extend(heard.map(|outcome| (key, outcome)));
            }
            Place::Limit(limit) => {
                if let Some(kept) = self.limits[limit].kept.take() {
                    self.settle(kept, outcome);
                }
            }
            Place::Part { join, index } => {
                let outcome = outcome.unwrap_or(Err(Failure::Cancelled));
                let Join { wants_all, asker, parts, .. } = &mut self.joins[join];
                parts[index] = outcome.clone();
                if let Some(asker) = asker.take_if(|_| !*wants_all && outcome.is_ok()) {
                    self.settle(asker, Some(outcome));
                }
                self.let_go(join);
            }
        }
    }

    pub fn let_go(&mut self, join: usize) {
        let Join { wants_all, asker, parts, holders } = &mut self.joins[join];
        *holders -= 1;
        let Some(asker) = asker.take_if(|_| *holders == 0) else { return };
        let outcome = match wants_all {
            true => Ok(Answer::All(parts.clone())),
            false => parts.first().cloned().unwrap_or(Err(Failure::Abandoned)),
        };
        self.settle(asker, Some(outcome));
    }

    /// Asking ends a limit whose time has come.
    pub fn is_wanted(&mut self, place: Place) -> bool {
        let next = match place {
            Place::Mailbox { generation, .. } => return generation == self.generation,
            Place::Limit(limit) => {
                if self.limits[limit].deadline <= self.now {
                    self.settle(place, Some(Err(Failure::TimedOut)));
                }
                self.limits[limit].kept
            }
            Place::Part { join, .. } => self.joins[join].asker,
        };
        next.is_some_and(|next| self.is_wanted(next))
    }

    /// The earliest deadline and its limit. Of equal ones, that is the one that was set first.
    pub fn next_deadline(&self) -> Option<(u64, usize)> {
        let live = self.limits.iter().enumerate().filter(|(_, limit)| limit.kept.is_some());
        live.map(|(at, limit)| (limit.deadline, at)).min().filter(|&(at, _)| at < u64::MAX)
    }

    pub fn expire(&mut self) {
        while let Some((_, limit)) = self.next_deadline().filter(|&(at, _)| at <= self.now) {
            self.settle(Place::Limit(limit), Some(Err(Failure::TimedOut)));
        }
    }
}

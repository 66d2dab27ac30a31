//! What became of each request, join and future, to set against what its asker was promised.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Mutex;

use postlude::Failure;

use crate::books::lock;
use crate::sights::Sight;

/// By the key of the asker's completion.
static CASES: Mutex<BTreeMap<u64, Case>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Work {
    #[default]
    Request,
    JoinAll,
    JoinFirst,
    Future,
    Room,
}

#[derive(Debug, Default)]
pub struct Case {
    pub work: Work,
    pub has_limit: bool,
    /// A withdrawal or a cancellation said that it had won.
    pub was_called_off: bool,
    pub was_answered_in_time: bool,
    pub parts_made: usize,
    pub parts_heard: Option<usize>,
    pub outcomes: Vec<Result<(), Failure>>,
}

pub fn open() {
    lock(&CASES).clear();
}

pub fn note(key: u64, change: impl FnOnce(&mut Case)) {
    change(lock(&CASES).entry(key).or_default());
}

pub fn audit() {
    for case in mem::take(&mut *lock(&CASES)).into_values() {
        let [outcome] = case.outcomes[..] else { panic!("not one outcome: {case:?}") };
        assert!(case.allows(outcome), "the wrong outcome: {case:?}");
        assert!(case.parts_heard.is_none_or(|parts| parts == case.parts_made), "{case:?}");
        case.sight(outcome).into_iter().for_each(Sight::note);
    }
}

impl Case {
    fn allows(&self, outcome: Result<(), Failure>) -> bool {
        // A first's failure is that of a part, which may have a limit or be cancelled itself.
        let is_a_parts = self.work == Work::JoinFirst;
        match outcome {
            Err(Failure::Cancelled) => {
                // A future also ends so when its asker has gone.
                self.was_called_off || !matches!(self.work, Work::Request | Work::JoinAll)
            }
            _ if self.was_called_off => false,
            Err(Failure::TimedOut) => is_a_parts || self.has_limit && !self.was_answered_in_time,
            Err(_) => self.work != Work::JoinAll,
            Ok(()) => true,
        }
    }

    fn sight(&self, outcome: Result<(), Failure>) -> Option<Sight> {
        Some(match (self.work, outcome) {
            (Work::Request, Ok(())) if self.was_answered_in_time => Sight::AnswerInTime,
            (Work::Request, Err(Failure::TimedOut)) => Sight::Timeout,
            (Work::Request, Err(Failure::Cancelled)) => Sight::Withdrawal,
            (Work::JoinAll, Ok(())) => Sight::AllParts,
            (Work::JoinFirst, Ok(())) => Sight::FirstPart,
            (Work::Future, Ok(())) => Sight::Output,
            (Work::Future, Err(Failure::Cancelled)) => Sight::Cancellation,
            (Work::Future, Err(Failure::ShuttingDown)) => Sight::FutureCutShort,
            (Work::Room, Ok(())) => Sight::Room,
            _ => return None,
        })
    }
}

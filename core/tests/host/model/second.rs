//! One handler with two mailboxes, against two queues that take turns.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::take;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use postlude_core::backend::Local;
use postlude_core::*;

use super::mailboxes::Stage;
use super::{OPERATIONS, for_each_seed, take_any};
use crate::system::{Clock, dispatcher, mailbox, register, run, shut_down};

const FIRST: usize = 0;
const SECOND: usize = 1;
const SLOTS: usize = 5;

/// What the second's constructor makes of a message.
fn marked(number: u64) -> u64 {
    !number
}

#[derive(Default)]
struct Queue {
    stage: Stage,
    /// How many handlers it has lost.
    generation: u32,
    holds: usize,
    backlog: VecDeque<u64>,
    /// The generation of each permit.
    permits: Vec<u32>,
}

impl Queue {
    fn is_served(&self) -> bool {
        !matches!(self.stage, Stage::Unregistered | Stage::Closed)
    }

    fn is_leaving(&self) -> bool {
        self.is_served() && self.stage != Stage::Open
    }

    fn is_owed(&self) -> bool {
        self.is_served() && (!self.backlog.is_empty() || self.permits.contains(&self.generation))
    }

    fn admit(&self) -> Result<(), Refusal> {
        match self.stage {
            _ if self.is_leaving() => Err(Refusal::Removed),
            Stage::Closed => Err(Refusal::Removed),
            _ if self.backlog.len() + self.permits.len() == SLOTS => Err(Refusal::Full),
            _ => Ok(()),
        }
    }

    fn remove(&mut self, deadline: Option<u64>) {
        self.stage = match (self.stage, deadline) {
            (stage, _) if !self.is_served() => stage,
            (Stage::Open, Some(deadline)) => Stage::Draining(deadline),
            (Stage::Draining(earlier), Some(deadline)) => Stage::Draining(earlier.min(deadline)),
            _ => Stage::Discarding,
        }
    }

    fn close(&mut self) {
        if self.is_served() {
            let (generation, permits) = (self.generation + 1, take(&mut self.permits));
            *self = Self { stage: Stage::Closed, generation, permits, ..Self::default() };
        }
    }
}

#[derive(Default)]
struct Model {
    queues: [Queue; 2],
    /// The second has had a call since the first last lost a message.
    second_went: bool,
    calls: Vec<u64>,
    now: u64,
}

impl Model {
    /// Makes one call, and returns whether there was one to make.
    fn call(&mut self) -> bool {
        let [first, second] = &mut self.queues;
        if !first.is_served() || first.holds > 0 {
            return false;
        }
        let is_due = second.is_served() && second.holds == 0 && !second.backlog.is_empty();
        let number = match is_due && (!self.second_went || first.backlog.is_empty()) {
            true => second.backlog.pop_front().map(marked).inspect(|_| self.second_went = true),
            false => first.backlog.pop_front().inspect(|_| self.second_went = false),
        };
        number.inspect(|&number| self.calls.push(number)).is_some()
    }

    fn close_where(&mut self, is_over: impl Fn(&Self, usize) -> bool) {
        if is_over(self, SECOND) {
            self.queues[SECOND].close();
        }
        if is_over(self, FIRST) {
            self.second_went &= self.queues[FIRST].backlog.is_empty();
            self.queues.iter_mut().for_each(Queue::close);
        }
    }

    fn run(&mut self) {
        self.close_where(|model, at| match model.queues[at].stage {
            Stage::Draining(deadline) => deadline <= model.now,
            stage => stage == Stage::Discarding,
        });
        while self.call() {}
        // The first waits for the second too.
        self.close_where(|model, at| {
            model.queues[at].is_leaving() && !model.queues[at..].iter().any(Queue::is_owed)
        });
    }
}

struct Twins {
    model: Model,
    runner: Runner<Local>,
    clock: Clock,
    addresses: [Address<u64>; 2],
    /// The latest of each mailbox.
    registrations: [Option<Registration<u64>>; 2],
    calls: Rc<RefCell<Vec<u64>>>,
    /// These two have a mailbox's index, and its generation then.
    permits: Vec<(usize, u32, Permit<u64>)>,
    holds: Vec<(usize, u32, Hold)>,
}

#[test]
fn a_handler_with_two_mailboxes_agrees_with_the_model() {
    for_each_seed(|rng| {
        let clock = Clock::default();
        let mut twins = Twins {
            model: Model::default(),
            runner: dispatcher::<1>(clock.clone()),
            clock,
            addresses: [(); 2].map(|()| mailbox::<_, SLOTS>()),
            registrations: [None, None],
            calls: Rc::default(),
            permits: vec![],
            holds: vec![],
        };
        for number in 0..OPERATIONS as u64 {
            twins.operate(number, rng);
            twins.compare();
        }
        shut_down(&twins.runner);
        assert!(twins.registrations.iter().flatten().all(Registration::is_removed));
    });
}

impl Twins {
    fn operate(&mut self, number: u64, rng: &mut Rng) {
        let (at, is_leaving) = (rng.usize(..2), self.model.queues.iter().any(Queue::is_leaving));
        let (address, queue) = (&self.addresses[at], &mut self.model.queues[at]);
        match rng.u8(..100) {
            0..40 => {
                assert_eq!(address.post(number).map_err(|it| it.reason), queue.admit());
                queue.backlog.extend(queue.admit().map(|()| number));
            }
            40..44 => {
                let permit = address.permit();
                assert_eq!(permit.as_ref().err().copied(), queue.admit().err());
                queue.permits.extend(permit.is_ok().then_some(queue.generation));
                self.permits.extend(permit.map(|permit| (at, queue.generation, permit)));
            }
            44..50 => self.use_permit(number, rng),
            50..54 => {
                let Some(inbox) = &self.registrations[at] else { return };
                self.holds.extend(inbox.hold().map(|hold| (at, queue.generation, hold)));
                queue.holds += usize::from(queue.is_served());
            }
            54..60 => {
                let Some((at, generation, _hold)) = take_any(&mut self.holds, rng) else { return };
                let queue = &mut self.model.queues[at];
                queue.holds -= usize::from(queue.generation == generation);
            }
            60..63 => self.remove(at, rng),
            63..75 if at == FIRST => self.register(),
            63..75 => self.add_mailbox(),
            75..79 => {
                self.model.now += rng.u64(..10);
                self.clock.set(self.model.now);
            }
            // How far one step takes a removal is not promised.
            79..94 if !is_leaving => assert_eq!(self.runner.step(), self.model.call()),
            _ => {
                run(&self.runner);
                self.model.run();
                assert_eq!(self.runner.is_idle(), !self.model.queues.iter().any(Queue::is_owed));
            }
        }
    }

    fn use_permit(&mut self, number: u64, rng: &mut Rng) {
        let Some((at, generation, permit)) = take_any(&mut self.permits, rng) else { return };
        let queue = &mut self.model.queues[at];
        queue.permits.remove(queue.permits.iter().position(|&it| it == generation).unwrap());
        if rng.bool() {
            permit.post(number);
            queue.backlog.extend((generation == queue.generation).then_some(number));
        }
    }

    fn remove(&mut self, at: usize, rng: &mut Rng) {
        let Some(inbox) = &self.registrations[at] else { return };
        let limit = (rng.u8(..3) > 0).then(|| rng.u64(..30));
        let removal = limit.map(Duration::from_nanos).map_or(Removal::Discard, Removal::Drain);
        let Model { queues, now, .. } = &mut self.model;
        assert_eq!(inbox.remove(removal).is_ok(), queues[at].is_served());
        queues[at..].iter_mut().for_each(|queue| queue.remove(limit.map(|limit| *now + limit)));
    }

    fn register(&mut self) {
        let calls = self.calls.clone();
        let handler = move |number| calls.borrow_mut().push(number);
        let inbox = register(&self.runner, self.addresses[FIRST].clone(), Priority::Low, handler);
        assert_eq!(inbox.is_err(), self.model.queues[FIRST].is_served());
        self.open(FIRST, inbox.ok());
    }

    fn add_mailbox(&mut self) {
        let [first, second] = &self.model.queues;
        let refusal = match first.stage {
            Stage::Unregistered => Some(SourceError::Unregistered),
            Stage::Open => second.is_served().then_some(SourceError::Occupied),
            _ => Some(SourceError::Closed(Refusal::Removed)),
        };
        let added = self.addresses[FIRST].add_mailbox(self.addresses[SECOND].clone(), marked);
        assert_eq!(added.as_ref().err(), refusal.as_ref());
        self.open(SECOND, added.ok());
    }

    fn open(&mut self, at: usize, registration: Option<Registration<u64>>) {
        if registration.is_some() {
            (self.model.queues[at].stage, self.registrations[at]) = (Stage::Open, registration);
        }
    }

    fn compare(&mut self) {
        assert_eq!(self.calls.take(), take(&mut self.model.calls));
        for (at, queue) in self.model.queues.iter().enumerate() {
            let Figures { depth, reserved, .. } = self.addresses[at].figures();
            assert_eq!((depth, reserved), (queue.backlog.len(), queue.permits.len()));
            let is_served = self.registrations[at].as_ref().is_some_and(|it| !it.is_removed());
            assert_eq!(is_served, queue.is_served());
        }
    }
}

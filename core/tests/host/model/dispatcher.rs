//! Posts, priorities, turns, reservations, holds, removal and figures.

use std::cell::RefCell;
use std::num::NonZeroU8;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use postlude_core::backend::Local;
use postlude_core::*;

use super::mailboxes::{Message, Model, Stage};
use super::{OPERATIONS, for_each_seed, take_any};
use crate::system::{Clock, System, dispatcher, run, shut_down};

const MAILBOXES: usize = 4;

/// A handle, with its mailbox's index and the generation that it belongs to.
type Tagged<T> = (usize, u32, T);

struct Twins {
    model: Model,
    runner: Runner<Local>,
    clock: Clock,
    addresses: [Address<Message>; MAILBOXES],
    /// Each live handler has a clone.
    calls: Rc<RefCell<Vec<(usize, u64)>>>,
    registrations: Vec<Tagged<Registration<Message>>>,
    completions: Vec<Tagged<Completion<()>>>,
    holds: Vec<Tagged<Hold>>,
}

#[test]
fn mailboxes_and_their_dispatcher_agree_with_the_model() {
    for_each_seed(|rng| {
        let mut twins = Twins::new(rng);
        for number in 0..OPERATIONS as u64 {
            twins.operate(number, rng);
            twins.compare();
        }
        shut_down(&twins.runner);
        let totals = twins.runner.figures();
        assert_eq!(totals.handled, twins.calls.borrow().len() as u64);
        assert_eq!(totals.accepted, totals.handled + totals.discarded);
        assert_eq!(Rc::strong_count(&twins.calls), 1);
    });
}

impl Twins {
    fn new(rng: &mut Rng) -> Self {
        let capacities = [(); MAILBOXES].map(|()| rng.choice([1, 2, 3, 8, 70]).unwrap());
        let clock = Clock::default();
        Self {
            model: Model::new(&capacities),
            runner: dispatcher(clock.clone(), 0),
            clock,
            addresses: capacities.map(|capacity| Address::new_in::<System>(capacity).unwrap()),
            calls: Rc::default(),
            registrations: vec![],
            completions: vec![],
            holds: vec![],
        }
    }

    fn operate(&mut self, number: u64, rng: &mut Rng) {
        let at = rng.usize(..MAILBOXES);
        match rng.u8(..100) {
            0..35 => self.post(at, number, 1, rng),
            35..38 => self.post(at, number, 40, rng),
            38..46 => self.reserve(at, number),
            46..54 => self.finish(rng),
            54..60 => self.hold(rng),
            60..66 => self.resume(rng),
            66..70 => self.remove(rng),
            70..80 => self.register(at, rng),
            80..82 => {
                let turn = rng.choice([1, 2, 3, 32, 255]).unwrap();
                self.runner.set_turn(NonZeroU8::new(turn).unwrap());
                self.model.turn = turn.into();
            }
            82..86 => {
                self.model.now += rng.u64(..10);
                self.clock.set(self.model.now);
            }
            // How far one step takes a removal is not promised.
            86..94 if !self.model.mailboxes.iter().any(|mailbox| mailbox.is_leaving()) => {
                assert_eq!(self.runner.step(), self.model.give_turn(1));
            }
            _ => self.run(),
        }
    }

    fn post(&mut self, at: usize, number: u64, times: u64, rng: &mut Rng) {
        for repeat in 0..times {
            let forward = (rng.u8(..8) == 0).then(|| rng.usize(..MAILBOXES));
            let message = Message { number: number + 1000 * repeat, forward };
            let expected = self.model.post(at, message).map_err(|why| Refused::new(why, message));
            assert_eq!(self.addresses[at].post(message), expected);
        }
    }

    fn reserve(&mut self, at: usize, key: u64) {
        let outcome = |done: Done<()>| Message { number: done.key, forward: None };
        match (self.addresses[at].reserve(key, outcome), self.model.reserve(at)) {
            (Ok(completion), Ok(generation)) => self.completions.push((at, generation, completion)),
            (real, modelled) => assert_eq!(real.err(), modelled.err()),
        }
    }

    fn finish(&mut self, rng: &mut Rng) {
        let Some((at, generation, completion)) = take_any(&mut self.completions, rng) else {
            return;
        };
        let outcome = rng.bool().then_some(Message { number: completion.key(), forward: None });
        self.model.finish(at, generation, outcome);
        match outcome {
            Some(_) if rng.bool() => completion.complete(()),
            Some(_) => drop(completion),
            None => completion.cancel(),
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

    fn register(&mut self, at: usize, rng: &mut Rng) {
        let priority = rng.choice([Priority::High, Priority::Normal, Priority::Low]).unwrap();
        let (calls, addresses) = (self.calls.clone(), self.addresses.clone());
        let handler = move |Message { number, forward }| {
            calls.borrow_mut().push((at, number));
            if let Some(to) = forward {
                let _ = addresses[to].post(Message { number, forward: None });
            }
        };
        let mailbox = self.addresses[at].clone();
        let inbox = self.runner.register_in::<System, _, _>(mailbox, priority.into(), handler);
        assert_eq!(inbox.is_ok(), self.model.register(at, priority));
        let generation = self.model.mailboxes[at].generation;
        self.registrations.extend(inbox.map(|inbox| (at, generation, inbox)));
    }

    fn run(&mut self) {
        let status = run(&self.runner);
        self.model.run();
        let mailboxes = || self.model.mailboxes.iter();
        assert_eq!(self.runner.is_idle(), !mailboxes().any(|mailbox| mailbox.expects_work()));

        let deadlines = mailboxes().filter_map(|mailbox| match mailbox.stage {
            Stage::Draining(deadline) => Some(Instant::from_nanos(deadline)),
            _ => None,
        });
        match (status, deadlines.min()) {
            // It may wake for a removal that has since finished.
            (Status::IdleUntil(alarm), Some(deadline)) => assert!(alarm <= deadline),
            other => assert_eq!(other, (Status::Idle, None)),
        }
    }

    fn compare(&self) {
        assert_eq!(*self.calls.borrow(), self.model.calls);
        for (address, mailbox) in self.addresses.iter().zip(&self.model.mailboxes) {
            let mut figures = address.figures();
            (figures.last_wait, figures.oldest) = Default::default();
            assert_eq!(figures, mailbox.figures());
        }
        let mut live = 0;
        for (at, generation, inbox) in &self.registrations {
            assert_eq!(inbox.is_removed(), self.model.mailboxes[*at].generation != *generation);
            live += usize::from(!inbox.is_removed());
        }
        assert_eq!(Rc::strong_count(&self.calls) - 1, live);
    }
}

//! Posts, adapted or not, priorities, turns, reservations, permits and figures.

#[cfg(feature = "lifecycle")]
mod control;
mod topic;

use std::cell::RefCell;
use std::num::NonZeroU8;
use std::rc::Rc;

use fastrand::Rng;
use postlude_core::backend::Local;
use postlude_core::*;

use self::topic::Topics;
use super::mailboxes::{Message, Model, Stage};
use super::{OPERATIONS, for_each_seed, take_any};
use crate::system::{Clock, dispatcher, mailbox, register, run};

const MAILBOXES: usize = 4;

/// A handle, with its mailbox's index and the generation that it belongs to.
type Tagged<T> = (usize, u32, T);

/// The ways to have a slot. Each is for the message with its number.
enum Reserved {
    Completion(Completion<()>),
    Permit(u64, Permit<Message>),
    Adapted(u64, AdaptedPermit<u64>),
}

fn plain(number: u64) -> Message {
    Message { number, forward: None }
}

struct Twins {
    model: Model,
    runner: Runner<Local>,
    clock: Clock,
    addresses: [Address<Message>; MAILBOXES],
    /// Each live handler has a clone.
    calls: Rc<RefCell<Vec<(usize, u64)>>>,
    registrations: Vec<Tagged<Registration<Message>>>,
    reservations: Vec<Tagged<Reserved>>,
    topics: Topics,
    #[cfg(feature = "lifecycle")]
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
        #[cfg(feature = "lifecycle")]
        twins.shut_down();
    });
}

impl Twins {
    fn new(rng: &mut Rng) -> Self {
        let make =
            [mailbox::<_, 1>, mailbox::<_, 2>, mailbox::<_, 3>, mailbox::<_, 8>, mailbox::<_, 70>];
        let sizes = [(); MAILBOXES].map(|()| rng.usize(..make.len()));
        let capacities = sizes.map(|size| [1, 2, 3, 8, 70][size]);
        let clock = Clock::default();
        Self {
            model: Model::new(&capacities),
            runner: dispatcher::<0>(clock.clone()),
            clock,
            addresses: sizes.map(|size| make[size]()),
            calls: Rc::default(),
            registrations: vec![],
            reservations: vec![],
            topics: Topics::default(),
            #[cfg(feature = "lifecycle")]
            holds: vec![],
        }
    }

    fn operate(&mut self, number: u64, rng: &mut Rng) {
        let at = rng.usize(..MAILBOXES);
        match rng.u8(..120) {
            100.. => self.use_topic(at, number, rng),
            0..35 => self.post(at, number, 1, rng),
            35..38 => self.post(at, number, 40, rng),
            38..46 => self.reserve(at, number, rng),
            46..54 => self.finish(rng),
            #[cfg(feature = "lifecycle")]
            54..70 => self.control(rng),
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
        let address = &self.addresses[at];
        for repeat in 0..times {
            let forward = (rng.u8(..8) == 0).then(|| rng.usize(..MAILBOXES));
            let message = Message { number: number + 1000 * repeat, forward };
            let expected = self.model.post(at, message).map_err(|why| Refused::new(why, message));
            match rng.u8(..4) {
                0 => assert_eq!(AdaptedAddress::from(address.clone()).post(message), expected),
                _ => assert_eq!(address.post(message), expected),
            }
        }
    }

    fn reserve(&mut self, at: usize, key: u64, rng: &mut Rng) {
        let (address, outcome) = (&self.addresses[at], |done: Done<()>| plain(done.key));
        let reserved = match rng.u8(..5) {
            0 => address.permit().map(|permit| Reserved::Permit(key, permit)),
            1 => address.adapt(plain).permit().map(|permit| Reserved::Adapted(key, permit)),
            2 => address.permit().map(|permit| Reserved::Completion(permit.reserve(key, outcome))),
            _ => address.reserve(key, outcome).map(Reserved::Completion),
        };
        match (reserved, self.model.reserve(at)) {
            (Ok(reserved), Ok(generation)) => self.reservations.push((at, generation, reserved)),
            (real, modelled) => assert_eq!(real.err(), modelled.err()),
        }
    }

    fn finish(&mut self, rng: &mut Rng) {
        let Some((at, generation, reserved)) = take_any(&mut self.reservations, rng) else {
            return;
        };
        let (is_used, mailbox) = (rng.bool(), &self.model.mailboxes[at]);
        let key = match &reserved {
            Reserved::Completion(completion) => {
                let is_wanted =
                    mailbox.generation == generation && mailbox.stage != Stage::Discarding;
                assert_eq!(completion.is_wanted(), is_wanted);
                completion.key()
            }
            Reserved::Permit(key, _) | Reserved::Adapted(key, _) => *key,
        };
        self.model.finish(at, generation, is_used.then_some(plain(key)));
        match (reserved, is_used) {
            (Reserved::Completion(completion), true) if rng.bool() => completion.complete(()),
            (Reserved::Completion(completion), false) => completion.cancel(),
            (Reserved::Permit(_, permit), true) => permit.post(plain(key)),
            (Reserved::Adapted(_, permit), true) => permit.post(key),
            (dropped, _) => drop(dropped),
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
        let inbox = register(&self.runner, mailbox, priority, handler);
        assert_eq!(inbox.is_ok(), self.model.register(at, priority));
        let generation = self.model.mailboxes[at].generation;
        self.registrations.extend(inbox.map(|inbox| (at, generation, inbox)));
    }

    fn run(&mut self) {
        let status = run(&self.runner);
        self.model.run();
        let mailboxes = || self.model.mailboxes.iter();
        #[cfg(feature = "lifecycle")]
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
        self.topics.compare();
        assert_eq!(*self.calls.borrow(), self.model.calls);
        for (address, mailbox) in self.addresses.iter().zip(&self.model.mailboxes) {
            assert_eq!(untimed(address.figures()), mailbox.figures());
        }
        let is_live =
            |(at, generation, _): &&Tagged<_>| self.model.mailboxes[*at].generation == *generation;
        assert_eq!(
            Rc::strong_count(&self.calls) - 1,
            self.registrations.iter().filter(is_live).count()
        );
        #[cfg(feature = "lifecycle")]
        self.registrations.iter().for_each(|it| assert_eq!(it.2.is_removed(), !is_live(&it)));
    }
}

#[cfg(feature = "figures")]
fn untimed(mut figures: Figures) -> Figures {
    (figures.last_wait, figures.oldest) = Default::default();
    figures
}

#[cfg(not(feature = "figures"))]
use std::convert::identity as untimed;

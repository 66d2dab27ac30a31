//! Asking for work that has one outcome: requests, joins, futures and room, alone and combined.

use std::future::{pending, poll_fn};
use std::mem;
use std::task::Poll;
use std::time::Duration;

use postlude::*;

use super::Actor;
use crate::books::{Column, Token, lock};
use crate::cases::{self, Work};
use crate::futures::{Errand, FUTURES, Start, wake_needlessly};
use crate::message::{Limited, Message};
use crate::world::{PARTS, Station};

/// What calls off the case with this key.
pub(super) enum Recall {
    Request(u64, Request),
    Future(u64, Spawned),
}

impl Recall {
    fn call_off(&self) {
        let (key, race) = match self {
            Self::Request(key, request) => (key, request.cancel()),
            Self::Future(key, future) => (key, future.cancel()),
        };
        if race == Race::Won {
            cases::note(*key, |case| {
                assert!(!mem::replace(&mut case.was_called_off, true), "it won twice");
            });
        }
    }
}

impl Actor {
    pub(super) fn open_case(&mut self, to: &Station) {
        match self.rng.u8(..16) {
            0..4 => self.request_within_limit(to),
            4..6 => self.join(Work::JoinAll, Message::joined, Vacancy::join_all),
            6..8 => self.join(Work::JoinFirst, Message::answered, Vacancy::join_first),
            8..11 => self.spawn(to),
            11..13 => self.await_room(to),
            13 => wake_needlessly(),
            _ => self.recall.iter().for_each(Recall::call_off),
        }
    }

    /// A worker's part in a request that has a limit.
    pub fn serve(&mut self, Limited { completion, deadline, is_case }: Limited) {
        let (key, was_wanted) = (completion.key(), completion.is_wanted());
        assert!(was_wanted || !completion.is_wanted(), "it is wanted again");
        if deadline < Instant::MAX && self.one_in(3) {
            return lock(&self.world.ignored).push(completion);
        }
        completion.complete(self.token());
        if is_case && self.world.dispatcher.now() < deadline {
            cases::note(key, |case| case.was_answered_in_time = true);
        }
    }

    fn a_limit(&mut self) -> (Duration, Instant) {
        if self.one_in(4) {
            return (Duration::MAX, Instant::MAX);
        }
        let limit = self.a_moment();
        (limit, self.world.dispatcher.now() + limit)
    }

    fn request_within_limit(&mut self, to: &Station) {
        let (key, (limit, deadline)) = (self.token(), self.a_limit());
        let (completion, request) =
            match self.any_station().inbox.request(limit, key.0, Message::answered) {
                Ok(both) => both,
                Err(RequestError::Mailbox(_)) => return self.sheet.add(Column::Refused, 1),
                Err(_) => return,
            };
        let key = key.into_id();
        cases::note(key, |case| case.has_limit = limit < Duration::MAX);
        let recall = self.recall.insert(Recall::Request(key, request));
        if self.rng.u8(..8) == 0 {
            recall.call_off();
            assert!(!completion.is_wanted(), "a request that has ended is wanted");
        }
        self.book(to.inbox.post(Message::Limited(Limited { completion, deadline, is_case: true })));
    }

    /// The completion of a new case, and whether it has a limit.
    fn begin<T>(
        &mut self,
        work: Work,
        asker: &Station,
        constructor: fn(Done<T>) -> Message,
    ) -> Option<(Completion<T>, bool)> {
        let completion = self.reserve_at(asker, constructor)?;
        let (key, wants_limit) = (completion.key(), self.one_in(3));
        cases::note(key, |case| (case.work, case.has_limit) = (work, wants_limit));
        if !wants_limit {
            return Some((completion, false));
        }
        Some(match self.any_station().inbox.with_time_limit(completion, self.a_limit().0) {
            Ok((completion, request)) => {
                self.recall = Some(Recall::Request(key, request));
                (completion, true)
            }
            Err(refused) => (refused.payload, false),
        })
    }

    fn join<T>(
        &mut self,
        work: Work,
        constructor: fn(Done<T>) -> Message,
        scatter: fn(Vacancy<Join<Token, PARTS>>, Completion<T>) -> Scatter<Token, PARTS>,
    ) {
        let (Ok(vacancy), asker) = (self.world.joins.vacancy(), self.any_station()) else { return };
        let Some((completion, _)) = self.begin(work, &asker, constructor) else { return };
        let (key, parts) = (completion.key(), self.rng.usize(..=PARTS));
        cases::note(key, |case| case.parts_made = parts);
        let scatter = scatter(vacancy, completion);
        (0..parts).for_each(|_| self.hand_out(scatter.part().unwrap()));
        assert!(parts < PARTS || scatter.part().is_err(), "a part too many");
    }

    fn hand_out(&mut self, part: Completion<Token>) {
        let to = self.any_station();
        match self.rng.u8(..8) {
            0 => part.cancel(),
            1 => _ = self.run_errand(&to, part),
            2..5 => {
                let (limit, deadline) = self.a_limit();
                let Ok((completion, _)) = to.inbox.with_time_limit(part, limit) else { return };
                let limited = Limited { completion, deadline, is_case: false };
                self.book(to.inbox.post(Message::Limited(limited)));
            }
            _ => _ = self.book(to.inbox.post(Message::Request(part))),
        }
    }

    fn spawn(&mut self, to: &Station) {
        let (world, asker) = (self.world.clone(), self.any_station());
        let Some(futures) = &world.futures else { return };
        let Some((done, has_limit)) = self.begin(Work::Future, &asker, Message::answered) else {
            return;
        };
        let key = done.key();
        if has_limit || !self.one_in(4) {
            // Behind a limit, a cancellation that wins may come after the asker's outcome.
            if let (Some(future), false) = (self.run_errand(to, done), has_limit) {
                self.recall = Some(Recall::Future(key, future));
            }
            return;
        }
        let token = self.token();
        let endless = Errand::new(async move {
            pending::<()>().await;
            token
        });
        let Some(future) = futures.start(Start::Errand(endless, done)) else { return };
        if world.leaks.is_none() || !self.one_in(4) {
            self.send_letters(to);
            Recall::Future(key, future).call_off();
        }
    }

    /// Spawns a future that yields, sleeps, and may wait for a handler's reply.
    fn run_errand(&mut self, to: &Station, done: Completion<Token>) -> Option<Spawned> {
        let world = self.world.clone();
        let futures = world.futures.as_ref()?;
        let reply = world.replies.vacancy().ok().filter(|_| self.rng.bool()).map(|vacancy| {
            let (completion, reply) = vacancy.reply();
            self.book(to.inbox.post(Message::Request(completion)));
            reply
        });
        let (clock, delay) = (world.dispatcher.clone(), futures.delay.clone());
        let (token, nap, mut yields) = (self.token(), self.a_moment(), self.rng.u8(..3));
        let errand = Errand::new(async move {
            poll_fn(|cx| {
                cx.waker().wake_by_ref();
                yields
                    .checked_sub(1)
                    .map(|left| yields = left)
                    .map_or(Poll::Ready(()), |()| Poll::Pending)
            })
            .await;
            let start = clock.now();
            delay.sleep(nap).await;
            assert!(clock.now() >= start + nap, "a delay ended early");
            if let Some(reply) = reply {
                drop(reply.await);
            }
            token
        });
        futures.start(Start::Errand(errand, done))
    }

    fn await_room(&mut self, at: &Station) {
        let (world, asker) = (self.world.clone(), self.any_station());
        // Waits could fill a smaller one with their own reservations, and then wait for ever.
        let is_roomy = asker.inbox.figures().capacity > FUTURES;
        let Some(futures) = world.futures.as_ref().filter(|_| is_roomy) else { return };
        let wait = if self.rng.bool() {
            let begun = self.begin(Work::Room, &asker, Message::slot);
            begun
                .map(|(done, limited)| (done.key(), limited, Start::Slot(at.inbox.address(), done)))
        } else {
            let begun = self.begin(Work::Room, &asker, Message::ticket);
            begun.map(|(done, limited)| (done.key(), limited, Start::Ticket(done)))
        };
        let Some((key, has_limit, wait)) = wait else { return };
        if let (Some(future), false) = (futures.start(wait), has_limit) {
            self.recall = Some(Recall::Future(key, future));
        }
    }
}

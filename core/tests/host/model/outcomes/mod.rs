//! Joins and requests, nested in each other to any depth.

mod promises;
#[cfg(all(feature = "sources", feature = "lifecycle"))]
mod requests;

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;
use postlude_core::backend::Local;
use postlude_core::*;

use self::promises::{Answer, Model, Outcome, Place};
use super::{OPERATIONS, for_each_seed, take_any};
use crate::system::{Clock, dispatcher, mailbox, pool, register, run};

const SLOTS: usize = 6;
const JOINS: usize = 3;
const PARTS: usize = 3;
const LIMITS: usize = if cfg!(feature = "sources") { 4 } else { 0 };

type Heard = (u64, Outcome);

fn one(done: Done<u64>) -> Heard {
    (done.key, done.result.map(Answer::One))
}

fn all(done: Done<Outcomes<u64, PARTS>>) -> Heard {
    let each =
        |parts: Outcomes<_, PARTS>| parts.into_iter().map(|it| it.map(Answer::One)).collect();
    (done.key, done.result.map(each).map(Answer::All))
}

struct Twins {
    model: Model,
    runner: Runner<Local>,
    clock: Clock,
    asker: Registration<Heard>,
    heard: Rc<RefCell<Vec<Heard>>>,
    joins: PoolHandle<Join<u64, PARTS>>,
    completions: Vec<(Place, Completion<u64>)>,
    scatters: Vec<(usize, Scatter<u64, PARTS>)>,
    /// One for each of the model's limits.
    #[cfg(all(feature = "sources", feature = "lifecycle"))]
    requests: Vec<Request>,
}

#[test]
fn joins_and_requests_agree_with_the_model() {
    for_each_seed(|rng| {
        let mut twins = Twins::new();
        for key in 0..OPERATIONS as u64 {
            twins.operate(key, rng);
            twins.compare();
        }
        while !(twins.completions.is_empty() && twins.scatters.is_empty()) {
            twins.finish(0, rng);
            twins.end_scatter(rng);
        }
        twins.run();
        assert_eq!((twins.asker.figures().reserved, twins.joins.figures().depth), (0, 0));
        #[cfg(feature = "lifecycle")]
        crate::system::shut_down(&twins.runner);
    });
}

fn listen(
    runner: &Runner<Local>,
    mailbox: Address<Heard>,
    heard: Rc<RefCell<Vec<Heard>>>,
) -> Registration<Heard> {
    register(runner, mailbox, Priority::Normal, move |it| heard.borrow_mut().push(it)).unwrap()
}

impl Twins {
    fn new() -> Self {
        let (clock, heard) = (Clock::default(), Rc::default());
        let runner = dispatcher::<LIMITS>(clock.clone());
        Self {
            model: Model::default(),
            asker: listen(&runner, mailbox::<_, SLOTS>(), Rc::clone(&heard)),
            runner,
            clock,
            heard,
            joins: pool::<_, JOINS>(),
            completions: vec![],
            scatters: vec![],
            #[cfg(all(feature = "sources", feature = "lifecycle"))]
            requests: vec![],
        }
    }

    fn operate(&mut self, key: u64, rng: &mut Rng) {
        match rng.u8(..100) {
            0..8 => {
                let reserved = self.reserve(key, one);
                self.completions.extend(reserved);
            }
            8..16 => self.begin_join(key, rng),
            16..30 => self.make_part(rng),
            30..36 => self.end_scatter(rng),
            36..52 => self.finish(key, rng),
            52..60 => {
                let Some((place, completion)) = rng.choice(&self.completions) else { return };
                assert_eq!(completion.is_wanted(), self.model.is_wanted(*place));
            }
            60..68 => {
                self.model.now += rng.u64(..8);
                self.clock.set(self.model.now);
            }
            #[cfg(all(feature = "sources", feature = "lifecycle"))]
            68..90 => self.use_requests(key, rng),
            #[cfg(feature = "lifecycle")]
            90 => self.replace_asker(),
            _ => self.run(),
        }
    }

    /// The model's reservation.
    fn place(&mut self, key: u64) -> Result<Place, Refusal> {
        if self.model.reserved + self.model.backlog.len() == SLOTS {
            return Err(Refusal::Full);
        }
        self.model.reserved += 1;
        Ok(Place::Mailbox { key, generation: self.model.generation })
    }

    fn reserve<T>(
        &mut self,
        key: u64,
        make: fn(Done<T>) -> Heard,
    ) -> Option<(Place, Completion<T>)> {
        let (place, completion) = (self.place(key), self.asker.reserve(key, make));
        assert_eq!(completion.as_ref().err(), place.as_ref().err());
        place.ok().zip(completion.ok())
    }

    fn begin_join(&mut self, key: u64, rng: &mut Rng) {
        let (Ok(join), wants_all) = (self.joins.vacancy(), rng.bool()) else { return };
        let begun = match wants_all {
            true => self.reserve(key, all).map(|(place, whole)| (place, join.join_all(whole))),
            false => take_any(&mut self.completions, rng).map(|it| (it.0, join.join_first(it.1))),
        };
        let Some((asker, scatter)) = begun else { return };
        self.scatters.push((self.model.joins.len(), scatter));
        let asker = Some(asker);
        self.model.joins.push(promises::Join { wants_all, asker, parts: vec![], holders: 1 });
    }

    fn make_part(&mut self, rng: &mut Rng) {
        let Some((join, scatter)) = rng.choice(&self.scatters) else { return };
        let (part, modelled) = (scatter.part(), &mut self.model.joins[*join]);
        let index = modelled.parts.len();
        let expected = if index < PARTS { Ok(index as u64) } else { Err(&Refusal::Full) };
        assert_eq!(part.as_ref().map(Completion::key), expected);
        if let Ok(part) = part {
            modelled.parts.push(Err(Failure::Abandoned));
            modelled.holders += 1;
            self.completions.push((Place::Part { join: *join, index }, part));
        }
    }

    fn end_scatter(&mut self, rng: &mut Rng) {
        if let Some((join, _dropped)) = take_any(&mut self.scatters, rng) {
            self.model.let_go(join);
        }
    }

    fn finish(&mut self, value: u64, rng: &mut Rng) {
        let Some((place, completion)) = take_any(&mut self.completions, rng) else { return };
        let results =
            [Ok(value), Ok(value), Err(Failure::Code(value as u32)), Err(Failure::Abandoned)];
        let result = results.get(rng.usize(..=results.len())).copied();
        self.model.settle(place, result.map(|result| result.map(Answer::One)));
        match result {
            None => completion.cancel(),
            Some(Err(Failure::Abandoned)) => drop(completion),
            Some(result) => completion.finish(result),
        }
    }

    #[cfg(feature = "lifecycle")]
    fn replace_asker(&mut self) {
        self.run();
        self.asker.remove(Removal::Discard).unwrap();
        self.run();
        self.model.generation += 1;
        self.asker = listen(&self.runner, self.asker.address(), self.heard.clone());
    }

    fn run(&mut self) {
        let status = run(&self.runner);
        self.model.expire();
        assert_eq!(self.heard.take(), std::mem::take(&mut self.model.backlog));
        let next = self.model.next_deadline().map(|(at, _)| Instant::from_nanos(at));
        assert_eq!(status, next.map_or(Status::Idle, Status::IdleUntil));
    }

    fn compare(&self) {
        let (Figures { depth, reserved, .. }, model) = (self.asker.figures(), &self.model);
        assert_eq!((depth, reserved), (model.backlog.len(), model.reserved));
        let joins = model.joins.iter().filter(|join| join.holders > 0);
        assert_eq!(self.joins.figures().depth, joins.count());
    }
}

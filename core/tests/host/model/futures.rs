//! Spawned futures and their delays, against a queue of those that have been woken.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem::take;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{self, Poll, Waker, ready};
use std::time::Duration;

use fastrand::Rng;
use postlude_core::backend::Local;
use postlude_core::*;

use super::{OPERATIONS, for_each_seed};
use crate::system::{Clock, dispatcher, pool, run, shut_down, spawner};

const PLACES: usize = 4;

/// A future first naps, then wakes itself a few times, and returns its number once it may.
#[derive(Clone, Copy)]
struct Plan {
    nap: u64,
    yields: u8,
}

/// What a test has of one of its futures.
#[derive(Default)]
struct Probe {
    may_return: Cell<bool>,
    waker: Cell<Option<Waker>>,
}

type Polls = Rc<RefCell<Vec<usize>>>;

async fn follow(
    plan: Plan,
    delay: AsyncDelay,
    probe: Rc<Probe>,
    polls: Polls,
    number: usize,
) -> usize {
    let Plan { nap, mut yields } = plan;
    let (mut sleep, mut naps) = (pin!(delay.sleep(Duration::from_nanos(nap))), nap > 0);
    poll_fn(|cx| {
        polls.borrow_mut().push(number);
        probe.waker.set(Some(cx.waker().clone()));
        if naps {
            ready!(sleep.as_mut().poll(cx));
            naps = false;
        }
        if yields > 0 {
            yields -= 1;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        if probe.may_return.get() { Poll::Ready(number) } else { Poll::Pending }
    })
    .await
}

struct Modelled {
    plan: Plan,
    may_return: bool,
    is_cancelled: bool,
    is_wanted: bool,
    outcome: Option<Result<usize, Failure>>,
}

/// A future's number is its index.
#[derive(Default)]
struct Model {
    futures: Vec<Modelled>,
    woken: VecDeque<usize>,
    /// Deadlines and futures, in the order in which they were set.
    naps: Vec<(u64, usize)>,
    polls: Vec<usize>,
    now: u64,
}

impl Model {
    fn live(&self) -> usize {
        self.futures.iter().filter(|future| future.outcome.is_none()).count()
    }

    fn wake(&mut self, number: usize) {
        if !self.woken.contains(&number) {
            self.woken.push_back(number);
        }
    }

    /// Serves one wake-up, and returns whether there was one.
    fn step(&mut self) -> bool {
        let Some(number) = self.woken.pop_front() else { return false };
        let Modelled { plan, may_return, is_cancelled, is_wanted, outcome } =
            &mut self.futures[number];
        if *is_cancelled || !*is_wanted {
            *outcome = Some(Err(Failure::Cancelled));
            self.naps.retain(|&(_, napper)| napper != number);
            return true;
        }
        self.polls.push(number);
        if plan.nap > 0 {
            self.naps.push((self.now + take(&mut plan.nap), number));
        }
        if self.naps.iter().any(|&(_, napper)| napper == number) {
            return true;
        }
        if plan.yields > 0 {
            plan.yields -= 1;
            self.woken.push_back(number);
        } else if *may_return {
            *outcome = Some(Ok(number));
        }
        true
    }

    fn run(&mut self) {
        self.naps.sort_by_key(|&(deadline, _)| deadline);
        let over: Vec<_> = self.naps.extract_if(.., |&mut (at, _)| at <= self.now).collect();
        over.into_iter().for_each(|(_, number)| self.wake(number));
        while self.step() {}
    }
}

struct Handles {
    probe: Rc<Probe>,
    spawned: Spawned,
    /// Until it has been heard, or given up.
    outcome: Option<Pending<usize>>,
}

struct Twins {
    model: Model,
    runner: Runner<Local>,
    clock: Clock,
    spawner: Spawner<256, Local>,
    replies: PoolHandle<Reply<usize>>,
    /// Each live future has a clone.
    polls: Polls,
    futures: Vec<Handles>,
}

#[test]
fn spawned_futures_agree_with_the_model() {
    for_each_seed(|rng| {
        let clock = Clock::default();
        let runner = dispatcher::<0>(clock.clone());
        let mut twins = Twins {
            model: Model::default(),
            spawner: spawner::<PLACES>(&runner, Priority::Normal),
            runner,
            clock,
            replies: pool::<_, { PLACES + 1 }>(),
            polls: Polls::default(),
            futures: vec![],
        };
        for _ in 0..OPERATIONS {
            twins.operate(rng);
            twins.compare();
        }
        shut_down(&twins.runner);
        for future in twins.model.futures.iter_mut().filter(|it| it.outcome.is_none()) {
            let failure =
                if future.is_cancelled { Failure::Cancelled } else { Failure::ShuttingDown };
            future.outcome = Some(Err(failure));
        }
        twins.compare();
    });
}

impl Twins {
    fn operate(&mut self, rng: &mut Rng) {
        match rng.u8(..20) {
            0..4 => self.spawn(rng),
            4..13 => self.change(rng),
            13..18 => assert_eq!(self.runner.step(), self.model.step()),
            _ => {
                self.model.now += rng.u64(..6);
                self.clock.set(self.model.now);
                let status = run(&self.runner);
                self.model.run();
                let next = self.model.naps.iter().map(|&(at, _)| Instant::from_nanos(at)).min();
                assert_eq!(status, next.map_or(Status::Idle, Status::IdleUntil));
                assert_eq!(self.runner.is_idle(), self.model.live() == 0);
            }
        }
    }

    fn spawn(&mut self, rng: &mut Rng) {
        let plan = Plan { nap: rng.u64(..20).saturating_sub(10), yields: rng.u8(..3) };
        let (number, probe) = (self.futures.len(), Rc::<Probe>::default());
        let delay = self.spawner.delay().unwrap();
        let future = Box::pin(follow(plan, delay, probe.clone(), self.polls.clone(), number));
        let (completion, outcome) = self.replies.vacancy().unwrap().reply();
        let spawned = self.spawner.spawn(future, completion).map_err(|refused| refused.reason);
        assert_eq!(spawned.as_ref().err(), (self.model.live() == PLACES).then_some(&Refusal::Full));
        let Ok(spawned) = spawned else { return };
        self.futures.push(Handles { probe, spawned, outcome: Some(outcome) });
        let (may_return, is_cancelled, is_wanted) = (false, false, true);
        self.model.futures.push(Modelled {
            plan,
            may_return,
            is_cancelled,
            is_wanted,
            outcome: None,
        });
        self.model.wake(number);
    }

    /// Takes a future that is live, or one of the latest.
    fn change(&mut self, rng: &mut Rng) {
        let is_apt = |&number: &usize| {
            self.model.futures[number].outcome.is_none() || number + 2 >= self.futures.len()
        };
        let apt: Vec<_> = (0..self.futures.len()).filter(is_apt).collect();
        let Some(number) = rng.choice(apt) else { return };
        let (handles, future) = (&mut self.futures[number], &mut self.model.futures[number]);
        let is_live = future.outcome.is_none();
        match rng.u8(..10) {
            0..2 => {
                let wins = is_live && !std::mem::replace(&mut future.is_cancelled, true);
                assert_eq!(handles.spawned.cancel(), if wins { Race::Won } else { Race::TooLate });
                wins.then(|| self.model.wake(number));
            }
            2 => (handles.outcome, future.is_wanted) = (None, false),
            // A stale waker may have some other future polled.
            _ if is_live => {
                future.may_return |= rng.bool();
                handles.probe.may_return.set(future.may_return);
                if let Some(waker) = handles.probe.waker.take() {
                    waker.wake_by_ref();
                    handles.probe.waker.set(Some(waker));
                    self.model.wake(number);
                }
            }
            _ => {}
        }
    }

    fn compare(&mut self) {
        assert_eq!(self.polls.take(), take(&mut self.model.polls));
        assert_eq!(Rc::strong_count(&self.polls) - 1, self.model.live());
        for (handles, future) in self.futures.iter_mut().zip(&self.model.futures) {
            let Some(outcome) = &mut handles.outcome else { continue };
            let polled = Pin::new(outcome).poll(&mut task::Context::from_waker(Waker::noop()));
            assert_eq!(polled, future.outcome.map_or(Poll::Pending, Poll::Ready));
            handles.outcome.take_if(|_| polled.is_ready());
        }
    }
}

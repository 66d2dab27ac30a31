//! Where idle workers sleep: a semaphore that wakes the most recent sleeper, whose cache is warm,
//! and has only one of them watch for each deadline. Waking takes constant time.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use postlude_core::{Instant, Platform};
use postlude_std::backend::now;

pub(crate) struct Sleepers {
    state: Mutex<State>,
    /// One a worker.
    bells: Box<[Condvar]>,
}

struct State {
    /// The workers that sleep until they are woken, the most recent last.
    waiting: Vec<usize>,
    /// Those that also wake by themselves, and when. Each is due before the one ahead of it.
    watching: VecDeque<(usize, Instant)>,
    /// For each worker, whether it is in either list.
    is_asleep: Box<[bool]>,
    /// Wake-ups that came before their sleeper did.
    early: usize,
}

impl Sleepers {
    pub(crate) fn new(workers: usize) -> Self {
        let state = State {
            waiting: Vec::with_capacity(workers),
            watching: VecDeque::with_capacity(workers),
            is_asleep: vec![false; workers].into(),
            early: 0,
        };
        Self { state: Mutex::new(state), bells: (0..workers).map(|_| Condvar::new()).collect() }
    }

    /// Returns whether the worker was woken, rather than reaching its deadline.
    pub(crate) fn sleep(&self, worker: usize, deadline: Instant) -> bool {
        let mut state = self.lock();
        if let Some(left) = state.early.checked_sub(1) {
            state.early = left;
            return true;
        }
        state.is_asleep[worker] = true;
        let bell = &self.bells[worker];
        if deadline >= state.watching.back().map_or(Instant::MAX, |&(_, nearest)| nearest) {
            state.waiting.push(worker);
            drop(bell.wait_while(state, |state| state.is_asleep[worker]));
            return true;
        }
        state.watching.push_back((worker, deadline));
        while state.is_asleep[worker] {
            let left = deadline.duration_since(now());
            if left.is_zero() {
                // Only those that are overdue too can be behind it.
                let place = state.watching.iter().rposition(|&(other, _)| other == worker);
                place.and_then(|place| state.watching.remove(place));
                state.is_asleep[worker] = false;
                return false;
            }
            state = bell.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
        true
    }

    fn wake_one(&self) {
        let mut state = self.lock();
        // Whoever watches the nearest deadline is disturbed last.
        let choice = state.waiting.pop().or_else(|| Some(state.watching.pop_front()?.0));
        match choice {
            Some(worker) => {
                state.is_asleep[worker] = false;
                drop(state);
                self.bells[worker].notify_one();
            }
            None => state.early += 1,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Doorbell(pub(crate) Arc<Sleepers>);

impl Platform for Doorbell {
    fn now(&self) -> Instant {
        now()
    }

    fn wake(&self) {
        self.0.wake_one();
    }
}

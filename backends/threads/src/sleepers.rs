//! Where idle workers sleep: a semaphore that wakes the most recent sleeper, whose cache is warm,
//! and has only one of them watch for each deadline.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use postlude_core::{Instant, Platform};
use postlude_std::backend::now;

pub(crate) struct Sleepers {
    state: Mutex<State>,
    /// One a worker.
    bells: Box<[Condvar]>,
}

struct State {
    /// Each worker that sleeps, and when it will wake by itself.
    sleepers: Vec<(usize, Instant)>,
    /// Wake-ups that came before their sleeper did.
    early: usize,
}

impl Sleepers {
    pub(crate) fn new(workers: usize) -> Self {
        Self {
            state: Mutex::new(State { sleepers: Vec::with_capacity(workers), early: 0 }),
            bells: (0..workers).map(|_| Condvar::new()).collect(),
        }
    }

    /// Returns whether the worker was woken, rather than reaching its deadline.
    pub(crate) fn sleep(&self, worker: usize, mut deadline: Instant) -> bool {
        let mut state = self.lock();
        if let Some(left) = state.early.checked_sub(1) {
            state.early = left;
            return true;
        }
        if state.sleepers.iter().any(|&(_, alarm)| alarm <= deadline) {
            deadline = Instant::MAX;
        }
        state.sleepers.push((worker, deadline));
        let bell = &self.bells[worker];
        while let Some(place) = state.sleepers.iter().rposition(|&(sleeper, _)| sleeper == worker) {
            if deadline == Instant::MAX {
                state = bell.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            }
            let left = deadline.duration_since(now());
            if left.is_zero() {
                state.sleepers.remove(place);
                return false;
            }
            state = bell.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
        true
    }

    fn wake_one(&self) {
        let mut state = self.lock();
        // Whoever watches the nearest deadline is disturbed last.
        let choice = (0..state.sleepers.len()).max_by_key(|&place| state.sleepers[place].1);
        match choice {
            Some(place) => {
                let (worker, _) = state.sleepers.remove(place);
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

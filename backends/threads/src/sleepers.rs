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
    /// A worker that was woken when no other had come to sleep, and its deadline. One that is on
    /// its way may not know of that deadline, so it takes this over.
    unwatched: Option<(usize, Instant)>,
}

impl State {
    fn leave_unwatched(&mut self, worker: usize, deadline: Instant) {
        if deadline < self.unwatched.map_or(Instant::MAX, |(_, nearest)| nearest) {
            self.unwatched = Some((worker, deadline));
        }
    }
}

impl Sleepers {
    pub(crate) fn new(workers: usize) -> Self {
        let state = State {
            waiting: Vec::with_capacity(workers),
            watching: VecDeque::with_capacity(workers),
            is_asleep: vec![false; workers].into(),
            early: 0,
            unwatched: None,
        };
        Self { state: Mutex::new(state), bells: (0..workers).map(|_| Condvar::new()).collect() }
    }

    /// Returns whether the worker was woken, rather than reaching its deadline.
    pub(crate) fn sleep(&self, worker: usize, deadline: Instant) -> bool {
        let mut state = self.lock();
        let unwatched = state.unwatched.take().filter(|&(other, _)| other != worker);
        self.sleep_until(state, worker, unwatched.map_or(deadline, |(_, it)| it.min(deadline)))
    }

    /// For a worker that a wake-up is on its way to.
    pub(crate) fn await_wake_up(&self, worker: usize) {
        self.sleep_until(self.lock(), worker, Instant::MAX);
    }

    fn sleep_until(
        &self,
        mut state: MutexGuard<'_, State>,
        worker: usize,
        deadline: Instant,
    ) -> bool {
        if let Some(left) = state.early.checked_sub(1) {
            state.early = left;
            state.leave_unwatched(worker, deadline);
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
        let choice = state.waiting.pop().or_else(|| {
            let (worker, deadline) = state.watching.pop_front()?;
            if state.watching.is_empty() {
                state.leave_unwatched(worker, deadline);
            }
            Some(worker)
        });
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

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use super::*;

    const FAR: Duration = Duration::from_secs(60);

    /// The deadline that `worker` watches, if it goes to sleep with none of its own.
    fn watched_by(sleepers: &Sleepers, worker: usize) -> Option<Instant> {
        beside_a_sleeper(sleepers, worker, Instant::MAX)
    }

    /// Has `worker` sleep, and wakes it. Returns what it watched.
    fn beside_a_sleeper(sleepers: &Sleepers, worker: usize, deadline: Instant) -> Option<Instant> {
        thread::scope(|scope| {
            scope.spawn(|| sleepers.sleep(worker, deadline));
            while !sleepers.lock().is_asleep[worker] {
                thread::yield_now();
            }
            let watched = sleepers.lock().watching.back().map(|&(_, deadline)| deadline);
            sleepers.wake_one();
            watched
        })
    }

    #[test]
    fn a_late_sleeper_watches_the_deadline_of_one_that_took_an_early_wake_up() {
        let (sleepers, deadline) = (Sleepers::new(2), now() + FAR);
        sleepers.wake_one();
        assert!(sleepers.sleep(0, deadline));
        assert_eq!(watched_by(&sleepers, 1), Some(deadline));
    }

    #[test]
    fn a_late_sleeper_watches_the_deadline_of_the_only_one_that_could_be_woken() {
        let (sleepers, deadline) = (Sleepers::new(2), now() + FAR);
        beside_a_sleeper(&sleepers, 0, deadline);
        assert_eq!(watched_by(&sleepers, 1), Some(deadline));
    }

    #[test]
    fn a_worker_that_comes_back_forgets_its_own_old_deadline() {
        let sleepers = Sleepers::new(2);
        beside_a_sleeper(&sleepers, 0, now() + FAR);
        assert_eq!(watched_by(&sleepers, 0), None);
    }
}

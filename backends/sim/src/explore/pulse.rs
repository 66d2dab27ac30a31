//! How the caller's thread tells that the explorer's is stuck, and where.

use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::Counterexample;

#[derive(Default)]
pub(crate) struct Pulse(Mutex<State>);

#[derive(Default)]
struct State {
    runs: u64,
    seed: u64,
    running: &'static str,
    paused: Option<&'static str>,
    /// Nobody is waiting for the explorer any more.
    is_abandoned: bool,
}

impl Pulse {
    pub(super) fn begin(&self, seed: u64) {
        self.beat("the test");
        let mut state = self.lock();
        (state.seed, state.paused) = (seed, None);
        state.runs += 1;
    }

    /// Notes who takes a step. If nobody is waiting for that any more, it never returns.
    pub(crate) fn beat(&self, running: &'static str) {
        let mut state = self.lock();
        state.running = running;
        if state.is_abandoned {
            drop(state);
            loop {
                std::thread::park();
            }
        }
    }

    /// Notes who is paused at a post, and returns who was.
    pub(crate) fn set_paused(&self, paused: Option<&'static str>) -> Option<&'static str> {
        std::mem::replace(&mut self.lock().paused, paused)
    }

    pub(super) fn runs(&self) -> u64 {
        self.lock().runs
    }

    pub(super) fn give_up(&self, real_time_limit: Duration) -> Counterexample {
        let mut state = self.lock();
        state.is_abandoned = true;
        let mut text = format!(
            "it has not ended in {real_time_limit:?} of real time, and {:?} took the last step",
            state.running
        );
        if let Some(paused) = state.paused {
            let _ = write!(
                text,
                "\n{paused:?} is paused at a post. If it holds a lock there, use `Explorer::whole_calls`"
            );
        }
        Counterexample::new(state.seed, text)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

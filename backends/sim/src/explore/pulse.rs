//! How the caller's thread tells that the explorer's is stuck, and where.

use std::fmt::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::Counterexample;

#[derive(Default)]
pub(crate) struct Pulse(Mutex<State>);

#[derive(Default)]
struct State {
    beats: u64,
    seed: u64,
    running: &'static str,
    paused: Option<&'static str>,
    /// Nobody is waiting for the explorer any more.
    is_abandoned: bool,
}

impl Pulse {
    /// Returns whether anyone still wants it run.
    pub(super) fn begin(&self, seed: u64) -> bool {
        let mut state = self.lock();
        (state.seed, state.running, state.paused) = (seed, "the test", None);
        state.beats += 1;
        !state.is_abandoned
    }

    pub(crate) fn beat(&self, running: &'static str) {
        let mut state = self.lock();
        state.running = running;
        state.beats += 1;
    }

    /// Notes who is paused at a post, and returns who was.
    pub(crate) fn set_paused(&self, paused: Option<&'static str>) -> Option<&'static str> {
        std::mem::replace(&mut self.lock().paused, paused)
    }

    pub(super) fn beats(&self) -> u64 {
        self.lock().beats
    }

    pub(super) fn give_up(&self, patience: Duration) -> Counterexample {
        let mut state = self.lock();
        state.is_abandoned = true;
        let mut text =
            format!("nothing has happened for {patience:?} since {:?} began a step", state.running);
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

//! Runners with shards of their own, driven as a thread pool drives them.

use postlude_core::backend::Worker;
use postlude_core::*;

use super::{AGES, Rig};

/// They are boxed, since loom's threads have small stacks.
type Workers = [Box<Worker>; 2];

/// What a worker does about another's tokens.
#[derive(Clone, Copy)]
pub enum Temper {
    /// It takes any that it sees.
    Eager = 0,
    /// It leaves them while their worker gets on, and naps beside them.
    Patient = 1,
}

impl Rig {
    /// A dispatcher, and the workers of its shards 0 and 1. A post from outside goes to shard 0
    /// until the other worker has served that mailbox.
    pub fn with_workers(temper: Temper) -> (Self, Workers) {
        let rig = Self::lingering(2, temper as u32);
        let workers = [(); 2].map(|()| Box::new(Worker::new(rig.runner.clone(), temper as u32)));
        (rig, workers)
    }

    /// Has `worker` serve what is queued, before a model's threads start. It is left awake.
    pub fn warm_up(&self, worker: &mut Worker) {
        worker.work(|_| true);
        assert!(self.cancel_sleep() && !self.has_work());
    }

    /// Works and sleeps until `done`, or until shutdown has finished. Only a wake-up ends a sleep,
    /// so a lost one is a deadlock. A nap ends by itself.
    pub fn work_until(&self, worker: &mut Worker, done: impl Fn() -> bool) {
        loop {
            match worker.work(|_| true) {
                Status::Stopped => return,
                _ if done() => return,
                Status::IdleUntil(end) if end < Instant::ZERO + AGES && self.cancel_sleep() => {}
                _ => self.bell.wait(),
            }
        }
    }

    /// Runs `body` on two threads, with a worker each.
    pub fn on_both(&self, workers: Workers, body: impl Fn(&Self, &mut Worker) + Clone + 'static) {
        let ([mut first, mut second], theirs) = (workers, body.clone());
        // A worker that is dropped wakes another, which would make up for a lost wake-up.
        let other = self.spawn(move |rig| (theirs(rig, &mut second), second));
        body(self, &mut first);
        other.join().unwrap();
    }
}

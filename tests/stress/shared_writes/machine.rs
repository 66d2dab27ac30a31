//! A machine with a CPU for each worker, on a host that has fewer. The workers are real, but they
//! take turns: each has a clock of its own, and the one that is furthest behind runs.
//!
//! So no worker is preempted while it holds a token, and every run is the same. Time passes only in
//! handlers, searches and sleeps, so two workers never race for a lock or a token.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use postlude::backend::{Settings, Worker};
use postlude::{Instant, Platform, Runtime, Status};

/// A thread pool's default search.
const ROUNDS: u32 = 8;
const ROUND: Duration = Duration::from_nanos(2500);
const WAKING: Duration = Duration::from_micros(10);

pub struct Machine {
    state: Mutex<State>,
    turns: Vec<Condvar>,
}

struct State {
    cpus: Vec<Cpu>,
    /// It is `None` once all sleep with no alarm.
    running: Option<usize>,
    now: Instant,
}

#[derive(Clone)]
struct Cpu {
    runs_at: Instant,
    is_asleep: bool,
}

struct Board(Arc<Machine>);

impl Platform for Board {
    fn now(&self) -> Instant {
        self.0.lock().now
    }

    fn wake(&self) {
        let mut state = self.0.lock();
        let up = state.now + WAKING;
        // As in a thread pool, whoever has an alarm is disturbed last.
        let sleepers = state.cpus.iter_mut().filter(|cpu| cpu.is_asleep);
        let sleeper = sleepers.max_by_key(|cpu| cpu.runs_at).expect("a wake-up is for a sleeper");
        *sleeper = Cpu { runs_at: up, is_asleep: false };
    }
}

impl Machine {
    pub fn new(cpus: usize) -> (Arc<Self>, Runtime) {
        let mut settings = Settings::default();
        (settings.runners, settings.linger) = (cpus, 1);
        let turns = (0..cpus).map(|_| Condvar::new()).collect();
        let cpus = vec![Cpu { runs_at: Instant::ZERO, is_asleep: false }; cpus];
        let state = Mutex::new(State { cpus, running: Some(0), now: Instant::ZERO });
        let machine = Arc::new(Self { state, turns });
        (machine.clone(), Runtime::new(Board(machine), settings).unwrap())
    }

    /// Runs a worker on each CPU, until they all sleep.
    pub fn run(&self, runtime: &Runtime) {
        thread::scope(|scope| {
            let workers = self.turns.iter().map(|_| Worker::new(runtime.runner().clone(), ROUNDS));
            for (cpu, worker) in workers.collect::<Vec<_>>().into_iter().enumerate() {
                scope.spawn(move || self.work(cpu, worker, runtime));
            }
        });
    }

    /// For the worker that is running.
    pub fn spend(&self, time: Duration) {
        let runs_at = self.lock().now + time;
        drop(self.pause(Cpu { runs_at, is_asleep: false }));
    }

    fn work(&self, cpu: usize, mut worker: Worker, runtime: &Runtime) {
        drop(self.wait_for_turn(self.lock(), cpu));
        loop {
            let give_way = |_| {
                self.spend(ROUND);
                true
            };
            let runs_at = match worker.work(give_way) {
                Status::IdleUntil(alarm) => alarm,
                _ => Instant::MAX,
            };
            let mut state = self.pause(Cpu { runs_at, is_asleep: true });
            if state.running.is_none() {
                return;
            }
            let was_not_woken = std::mem::take(&mut state.cpus[cpu].is_asleep);
            drop(state);
            if was_not_woken {
                runtime.runner().cancel_sleep();
            }
        }
    }

    /// Runs the others, until it is the caller's turn again.
    fn pause(&self, until: Cpu) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        let cpu = state.running.unwrap();
        state.cpus[cpu] = until;
        let (now, next) = state.cpus.iter().map(|cpu| cpu.runs_at).zip(0..).min().unwrap();
        if now == Instant::MAX {
            state.running = None;
            self.turns.iter().for_each(Condvar::notify_one);
        } else {
            (state.now, state.running) = (now, Some(next));
            self.turns[next].notify_one();
        }
        self.wait_for_turn(state, cpu)
    }

    fn wait_for_turn<'a>(&self, state: MutexGuard<'a, State>, cpu: usize) -> MutexGuard<'a, State> {
        self.turns[cpu]
            .wait_while(state, |state| state.running.is_some_and(|it| it != cpu))
            .unwrap()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

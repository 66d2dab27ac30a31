//! A stream's device as a player, which finishes operations when a schedule says so.
//!
//! Under an explorer the stream's handler finishes none by itself, until a shutdown. So, as on a
//! GPU, operations end whatever the handlers' priorities are, and in the middle of calls.

use std::cell::Cell;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use postlude_core::Instant;
use postlude_core::backend::{Engine, Progress, Queue, Remote};
use postlude_core::stream::Stream;

use super::{Inner, NAME, SimStream};
use crate::Fault;
use crate::schedule::{Site, Subject, Thread};
use crate::world::{Activity, Lag, Outcome, Player, Role, World};

/// Who may finish a stream's next operation.
///
/// ```text
///        woken           its step                 a closure is next
///  Idle ───────▶ Asked ───────────▶ Stepping ──────────────────────▶ LeftToHandler
///    ▲             ▲                  │ │                                 │
///    │             └── one has ended ─┘ │                                 │ that has run it
///    └────────────── none could end ────┴─────────────────────────────────┘
/// ```
pub(super) struct Pace {
    state: AtomicU8,
    scheduler: Remote,
}

const IDLE: u8 = 0;
const ASKED: u8 = 1;
const STEPPING: u8 = 2;
const LEFT_TO_HANDLER: u8 = 3;

impl Pace {
    pub(super) fn new(scheduler: Remote) -> Self {
        Self { state: AtomicU8::new(IDLE), scheduler }
    }

    pub(super) fn wake(&self) {
        let _ = self.state.compare_exchange(IDLE, ASKED, Relaxed, Relaxed);
    }

    /// Whether the oldest operation may finish now. A closure is the handler's to run, as on a pool.
    pub(super) fn lets_finish(&self, is_closure: bool) -> bool {
        let (state, finishes) = match self.state.load(Relaxed) {
            STEPPING if is_closure => (LEFT_TO_HANDLER, false),
            LEFT_TO_HANDLER | STEPPING => (ASKED, true),
            // Shutdown does not wait for a stream that was stalled, so whoever wakes it finishes it.
            _ => (ASKED, self.scheduler.is_shutting_down()),
        };
        self.state.store(state, Relaxed);
        finishes
    }
}

pub(super) struct Device {
    stream: Weak<Inner>,
    number: usize,
    subject: Subject,
    is_decided: Cell<bool>,
    lag: Lag,
}

impl Device {
    pub(super) fn new(world: &World, stream: &SimStream) -> Self {
        let (stream, subject) = (Arc::downgrade(&stream.0), world.subject(NAME));
        let number = world.pumps.borrow().len();
        Self { stream, number, subject, is_decided: Cell::new(false), lag: Lag::default() }
    }
}

impl Player for Device {
    fn lag(&self) -> &Lag {
        &self.lag
    }

    fn step(&self, world: &World) -> Outcome {
        let Some(stream) = self.stream.upgrade().map(SimStream) else { return Outcome::Gone };
        let is_asked = |pace: &&Pace| pace.state.load(Relaxed) == ASKED;
        let has_work = |_: &&Pace| !stream.is_paused() && stream.figures().pending > 0;
        let Some(Pace { state: pace, .. }) =
            stream.0.pace.as_ref().filter(is_asked).filter(has_work)
        else {
            self.lag.catch_up();
            return Outcome::Waits(Instant::MAX);
        };
        let (subject, actor) = (self.subject, || format!("stream {}", self.number));
        if !self.is_decided.replace(true)
            && let Some(delay) = world.delay(subject, Site::Step)
        {
            let hold = self.lag.hold(world, delay);
            world.tell_departure(Some(&actor), || format!("{} waits {hold}", actor()));
            return Outcome::Held;
        }
        self.is_decided.set(false);
        let (role, thread) = (Role::Stream(self.number), Thread::Outside("device"));
        let activity = Activity { role, name: NAME, subject, thread, ..Activity::TEST };
        if let Some(Fault::Failure(failure)) = world.fault(subject, Site::Failure) {
            world.tell_departure(Some(&actor), || {
                format!("{} is made to break: {failure}", actor())
            });
            world.play_outside(activity, || stream.fault(failure));
            return Outcome::Stepped;
        }
        world.play_outside(activity, || {
            pace.store(STEPPING, Relaxed);
            let has_advanced = Queue::advance(&stream) == Progress::Advanced;
            match pace.load(Relaxed) {
                LEFT_TO_HANDLER => stream.wake(),
                STEPPING => pace.store(if has_advanced { ASKED } else { IDLE }, Relaxed),
                _ => {}
            }
        });
        Outcome::Stepped
    }
}

//! The handlers. Each gathers records, and passes them to the next tier by size or by a timer.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{mem, panic};

use postlude::*;

use crate::plan::{Care, Role};
use crate::record::{Fate, Record};

pub enum Event {
    Life(LifeEvent),
    Record(Record),
    Batch(VecDeque<Record>, Completion<()>),
    Acknowledged(Done<()>),
    Flush,
}

/// What a stage did, which it hands in when it is dropped.
#[derive(Clone, Copy, Debug)]
pub struct Diary {
    pub role: Role,
    pub calls: u64,
    pub started: bool,
    pub stopped: bool,
    pub panicked: bool,
    pub retries: u64,
    pub batches: u64,
    pub acknowledged: u64,
    pub ended_with_guard: bool,
}

pub struct Stage {
    diary: Diary,
    hand_in: mpsc::Sender<Diary>,
    /// The next tier, which it takes in turn. The last tier has none, and delivers.
    next: Vec<Address<Event>>,
    turn: usize,
    batch: VecDeque<Record>,
    guard: Option<KeepAlive>,
    has_timer: bool,
    /// The last flush left some records behind.
    is_blocked: bool,
}

impl Stage {
    pub fn new(role: Role, next: Vec<Address<Event>>, hand_in: mpsc::Sender<Diary>) -> Self {
        let diary = Diary {
            role,
            calls: 0,
            started: false,
            stopped: false,
            panicked: false,
            retries: 0,
            batches: 0,
            acknowledged: 0,
            ended_with_guard: false,
        };
        let (batch, guard) = (VecDeque::new(), None);
        Self { diary, hand_in, next, turn: 0, batch, guard, has_timer: false, is_blocked: false }
    }

    /// Takes an event in, and returns whether it is time to flush.
    fn hear(&mut self, event: Event) -> bool {
        let Diary { role, started, stopped, acknowledged, .. } = &mut self.diary;
        let is_start = matches!(event, Event::Life(LifeEvent::Start));
        assert_eq!(is_start, role.care != Care::Guard && !*started, "the start is first, and once");
        match event {
            Event::Life(LifeEvent::Start) => *started = true,
            Event::Life(LifeEvent::Stop) => {
                assert!(!mem::replace(stopped, true), "it was told twice to stop");
                return true;
            }
            Event::Record(record) => self.batch.push_back(record),
            Event::Batch(mut records, acknowledgement) => {
                self.batch.append(&mut records);
                acknowledgement.complete(());
            }
            Event::Acknowledged(done) => *acknowledged += u64::from(done.result.is_ok()),
            Event::Flush => {
                assert!(mem::take(&mut self.has_timer), "a timer fired twice");
                return true;
            }
        }
        self.batch.len() >= role.batch && !self.is_blocked
    }

    /// Whether only a guard and a timer stand between its batch and the end.
    fn is_on_its_own(&self) -> bool {
        self.diary.role.care != Care::FlushAtStop || self.diary.stopped
    }

    fn flush(&mut self, cx: &Context<Event>) {
        if self.next.is_empty() {
            self.batch.drain(..).for_each(|record| record.end(Fate::Delivered));
        }
        for _ in 0..self.next.len() {
            self.turn = (self.turn + 1) % self.next.len();
            // Only a panic closes the first of a tier early, and then there may be no way through.
            if self.send(cx) == Err(Refusal::Panicked) && self.turn == 0 {
                self.batch.clear();
            }
        }
        self.is_blocked = !self.batch.is_empty();
        self.diary.retries += u64::from(self.is_blocked);
    }

    /// Sends all that it can to the stage whose turn it is, and keeps the rest.
    fn send(&mut self, cx: &Context<Event>) -> Result<(), Refusal> {
        while let Some(record) = self.batch.pop_front() {
            let event = if self.diary.role.wants_acknowledgement {
                self.batch.push_front(record);
                let acknowledgement = cx.reserve(0, Event::Acknowledged)?;
                Event::Batch(mem::take(&mut self.batch), acknowledgement)
            } else {
                Event::Record(record)
            };
            if let Err(refused) = self.next[self.turn].post(event) {
                self.take_back(refused.payload);
                return Err(refused.reason);
            }
            self.diary.batches += u64::from(self.diary.role.wants_acknowledgement);
        }
        Ok(())
    }

    fn take_back(&mut self, event: Event) {
        match event {
            Event::Record(record) => self.batch.push_front(record),
            Event::Batch(records, acknowledgement) => {
                self.batch = records;
                acknowledgement.cancel();
            }
            _ => unreachable!("it posts nothing else"),
        }
    }
}

impl Handler<Event> for Stage {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
        (self.diary.role.care != Care::Guard).then_some(Event::Life)
    }

    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        self.diary.calls += 1;
        let is_due = self.hear(event);
        // Before the flush, since a draining handler needs a guard to reserve a slot of its own.
        if !self.batch.is_empty() && self.is_on_its_own() {
            self.guard.get_or_insert_with(|| cx.keep_alive());
        }
        if is_due {
            self.flush(cx);
        }
        if self.batch.is_empty() {
            self.guard = None;
        } else if !self.has_timer && (self.is_blocked || self.is_on_its_own()) {
            // Only a limit that has passed refuses it, and the guard then tells of the loss.
            self.has_timer = cx.after(self.diary.role.delay, 0, |_| Event::Flush).is_ok();
        }
        if self.diary.role.panics_at == Some(self.diary.calls) {
            self.diary.panicked = true;
            panic::resume_unwind(Box::new(()));
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.batch.clear();
        let _ = self.hand_in.send(Diary { ended_with_guard: self.guard.is_some(), ..self.diary });
    }
}

/// The same on several workers at once.
pub struct Concurrent(pub Mutex<Stage>);

impl ConcurrentHandler<Event> for Concurrent {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).life_events()
    }

    fn handle(&self, event: Event, cx: &Context<Event>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).handle(event, cx);
    }
}

/// A handler that asks for a shutdown with the limit that it is sent.
pub struct Stopper;

impl Handler<Duration> for Stopper {
    fn handle(&mut self, limit: Duration, cx: &Context<Duration>) {
        cx.scheduler().request_shutdown(limit);
    }
}

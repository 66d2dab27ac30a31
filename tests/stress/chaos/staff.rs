//! The handlers. They check what they get, and now and then act as any thread does.

use std::mem;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use postlude::backend::inside_handler;
use postlude::*;

use crate::actor::{Actor, SENDERS};
use crate::books::{self, Column, lock};
use crate::faults::Site;
use crate::message::Message;
use crate::round::LONG;
use crate::world::{Probe, Station, World};

/// What a handler is registered to do.
pub struct Job {
    pub world: Arc<World>,
    pub station: usize,
    pub probe: Arc<Probe>,
    /// It asks to be told when it starts and stops.
    pub is_told: bool,
    /// It is called again after a panic.
    pub resumes: bool,
}

pub struct Serial {
    actor: Actor,
    probe: Arc<Probe>,
    /// The last letter or story from each sender in each mailbox, where order is promised.
    latest: Option<[[u64; SENDERS]; 2]>,
    burst: u32,
    called: bool,
    is_told: bool,
    /// One that resumes can lose its start to a panic, and go on.
    needs_start: bool,
    stopped: bool,
    /// It stays alive until the next tick. The timer is periodic, since a panic can cost a tick.
    lingering: Option<(KeepAlive, Timer)>,
}

impl Serial {
    pub fn new(job: &Job, rng: Rng) -> Self {
        books::count(Column::Handlers);
        assert_eq!(job.probe.alive.fetch_add(1, SeqCst), 0, "the last one is still there");
        Self {
            actor: Actor::new(job.world.clone(), job.station, false, rng),
            probe: job.probe.clone(),
            latest: Some([[0; SENDERS]; 2]),
            burst: job.world.burst,
            called: false,
            is_told: job.is_told,
            needs_start: job.is_told && !job.resumes,
            stopped: false,
            lingering: None,
        }
    }

    fn check_not_held(&self, second: Option<&Station>) {
        assert_eq!(self.probe.settled_holds.load(SeqCst), 0, "a held handler is running");
        let holds = second.map_or(0, |second| second.probe.settled_holds.load(SeqCst));
        assert_eq!(holds, 0, "a message has left a second mailbox that is held");
    }

    /// Notes `id` as the latest from `sender`, and returns the one before.
    fn follow(&mut self, is_second: bool, sender: usize, id: u64) -> u64 {
        let latest = self.latest.as_mut().map(|both| &mut both[usize::from(is_second)][sender]);
        latest.map_or(0, |latest| mem::replace(latest, id))
    }

    fn hear_of_life(&mut self, event: LifeEvent, is_first: bool, cx: &Context<Message>) {
        assert!(self.is_told, "it never asked");
        match event {
            LifeEvent::Start => assert!(is_first, "the start came late, or twice"),
            LifeEvent::Stop => assert!(!mem::replace(&mut self.stopped, true), "a second stop"),
        }
        if self.actor.rng.bool() {
            self.linger(cx);
            self.actor.act();
        }
        if event == LifeEvent::Start { Site::Start } else { Site::Stop }.maybe_panic(8);
    }

    fn linger(&mut self, cx: &Context<Message>) {
        if self.actor.one_in(8) {
            self.actor.leak_guard(cx);
        }
        if self.lingering.is_none() {
            let guard = cx.keep_alive();
            let timer = cx.every(Duration::from_millis(1), 0, Message::periodic);
            self.lingering = timer.ok().map(|timer| (guard, timer));
        }
    }

    fn stop_lingering(&mut self) {
        if let Some((_guard, timer)) = self.lingering.take() {
            timer.cancel();
        }
    }
}

/// Lasts as long as a call, to show that no other overlaps it.
struct Call(Arc<Probe>);

impl Call {
    fn begin(probe: Arc<Probe>) -> Self {
        assert!(!probe.is_in_call.swap(true, Relaxed), "a serial handler overlaps itself");
        Self(probe)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.0.is_in_call.store(false, Relaxed);
    }
}

/// The answer of a handler that may have asked to be told of its life.
fn life_events(is_told: bool) -> Option<fn(LifeEvent) -> Message> {
    // Inside a handler it is the start of a call. Elsewhere a panic is just the registrar's own.
    if is_told && inside_handler() && fastrand::u8(..32) == 0 {
        [Column::Accepted, Column::Calls].into_iter().for_each(books::count);
        Site::LifeEvents.panic();
    }
    is_told.then_some(Message::life)
}

impl Handler<Message> for Serial {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Message> {
        life_events(self.is_told)
    }

    fn handle(&mut self, message: Message, cx: &Context<Message>) {
        let is_first = !mem::replace(&mut self.called, true);
        self.actor.sheet.add(Column::Calls, 1);
        let _call = Call::begin(self.probe.clone());
        let (message, second) = match message {
            Message::Second(message) => (*message, self.probe.second()),
            message => (message, None),
        };
        self.check_not_held(second.as_ref());
        if is_first && self.needs_start {
            assert!(matches!(message, Message::Life(LifeEvent::Start)), "it was never started");
        }
        match message {
            Message::Letter { sender, token } => {
                let before = self.follow(second.is_some(), sender, token.0);
                assert!(before < token.0, "a sender's letters are out of order");
                self.actor.sheet.settle(token);
            }
            Message::News(issue) => {
                let story = &issue.published.value;
                // It gets each twice if it has subscribed twice.
                let before = self.follow(second.is_some(), story.sender, story.packet.0);
                assert!(before <= story.packet.0, "a publisher's stories are out of order");
            }
            Message::Second(_) => unreachable!("a second mailbox has no second"),
            Message::Limited(limited) => self.actor.serve(limited),
            Message::Slot(_key, permit) => permit.into_iter().for_each(|it| self.actor.redeem(it)),
            Message::Ticket(key, vacancy) => drop(vacancy.map(|vacancy| vacancy.fill(key))),
            Message::Packet(packet) => assert_ne!(packet.0, 0),
            Message::Request(completion) => {
                Site::Message.maybe_panic(64);
                match self.actor.rng.u8(..8) {
                    0 => {
                        let code = Failure::Code(completion.key() as u32);
                        completion.fail(code);
                    }
                    1 => drop(completion),
                    _ => completion.complete(self.actor.token()),
                }
            }
            Message::Loan(loan) => loan.serve(|_| Site::Message.maybe_panic(64)),
            Message::Outcome(key, value) => {
                value.into_iter().chain([key]).for_each(|token| self.actor.sheet.settle(token));
            }
            Message::Tick(tick) => {
                assert!(tick.deadline <= cx.scheduler().now(), "it is early");
                self.stop_lingering();
            }
            Message::Raised(raised) => assert_ne!(raised.bits, 0),
            #[cfg(target_os = "linux")]
            Message::Ready => {}
            Message::Life(event) => self.hear_of_life(event, is_first, cx),
            Message::Gone => self.linger(cx),
            Message::Bomb(bomb) => drop(bomb),
            Message::PooledBomb(bomb) => drop(bomb),
            Message::Quit => cx.scheduler().request_shutdown(LONG),
        }
        // Seldom enough that the traffic dies out when the threads stop.
        if self.actor.one_in(self.burst) {
            self.actor.act();
        }
        self.check_not_held(second.as_ref());
    }
}

impl Drop for Serial {
    fn drop(&mut self) {
        self.actor.sheet.add(Column::Handlers, -1);
        self.stop_lingering();
        self.probe.alive.fetch_sub(1, SeqCst);
        // One that was never called may have been handed back, and is then not the dispatcher's.
        if self.called {
            Site::HandlerDrop.maybe_panic(16);
        }
    }
}

/// The same on several workers at once.
pub struct Concurrent {
    is_told: bool,
    serial: Mutex<Serial>,
}

impl From<Serial> for Concurrent {
    fn from(mut serial: Serial) -> Self {
        serial.latest = None;
        Self { is_told: serial.is_told, serial: Mutex::new(serial) }
    }
}

impl ConcurrentHandler<Message> for Concurrent {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Message> {
        life_events(self.is_told)
    }

    fn handle(&self, message: Message, cx: &Context<Message>) {
        lock(&self.serial).handle(message, cx);
    }
}

/// A fresh one after each of a few panics. The box gives a name to what `restarting` returns.
pub struct Restarted(Box<dyn Handler<Message> + Send>);

impl Restarted {
    pub fn new(job: Job, mut rng: Rng) -> Self {
        let period = rng.choice([Duration::from_micros(200), Duration::MAX]).unwrap();
        let (most, mut is_restart) = (rng.u32(..4), false);
        Self(Box::new(restarting(most, period, move || {
            if mem::replace(&mut is_restart, true) {
                Site::RestartFactory.maybe_panic(4);
            }
            Serial::new(&job, rng.fork())
        })))
    }
}

impl Handler<Message> for Restarted {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Message> {
        self.0.life_events()
    }

    fn handle(&mut self, message: Message, cx: &Context<Message>) {
        self.0.handle(message, cx);
    }

    fn restart_after_panic(&mut self, cx: &Context<Message>) -> bool {
        self.0.restart_after_panic(cx)
    }
}

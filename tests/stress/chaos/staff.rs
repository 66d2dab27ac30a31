//! The handlers. They check what they get, and now and then act as any thread does.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use postlude::{ConcurrentHandler, Context, Failure, Handler};

use crate::actor::{Actor, SENDERS};
use crate::books::{self, Column, lock};
use crate::message::Message;
use crate::round::LONG;
use crate::world::{Probe, World};

pub struct Serial {
    actor: Actor,
    probe: Arc<Probe>,
    /// The last letter from each sender, where order is promised.
    latest: Option<[u64; SENDERS]>,
    burst: u32,
    called: bool,
}

impl Serial {
    pub fn new(world: Arc<World>, station: usize, probe: Arc<Probe>, rng: Rng) -> Self {
        books::count(Column::Handlers);
        let burst = world.burst;
        let actor = Actor::new(world, station, false, rng);
        Self { actor, probe, latest: Some([0; SENDERS]), burst, called: false }
    }

    fn check_not_held(&self) {
        assert_eq!(self.probe.settled_holds.load(SeqCst), 0, "a held handler is running");
    }

    fn maybe_panic(&mut self) {
        if self.actor.one_in(256) {
            books::planned_panic();
        }
    }
}

impl Handler<Message> for Serial {
    fn handle(&mut self, message: Message, cx: &Context<Message>) {
        self.called = true;
        self.actor.sheet.add(Column::Calls, 1);
        self.check_not_held();
        match message {
            Message::Letter { sender, token } => {
                if let Some(latest) = &mut self.latest {
                    let before = std::mem::replace(&mut latest[sender], token.0);
                    assert!(before < token.0, "a sender's letters are out of order");
                }
                self.actor.sheet.settle(token);
            }
            Message::Packet(packet) => assert_ne!(packet.0, 0),
            Message::Request(completion) => {
                self.maybe_panic();
                match self.actor.rng.u8(..8) {
                    0 => completion.fail(Failure::Code(0)),
                    1 => drop(completion),
                    _ => completion.complete(self.actor.token()),
                }
            }
            Message::Loan(loan) => loan.serve(|_| self.maybe_panic()),
            Message::Outcome(key, value) => {
                value.into_iter().chain([key]).for_each(|token| self.actor.sheet.settle(token));
            }
            Message::Tick(tick) => assert!(tick.deadline <= cx.scheduler().now(), "it is early"),
            Message::Raised(raised) => assert_ne!(raised.bits, 0),
            #[cfg(target_os = "linux")]
            Message::Ready => {}
            Message::Bomb(bomb) => drop(bomb),
            Message::Stop => cx.scheduler().request_shutdown(LONG),
        }
        // Seldom enough that the traffic dies out when the threads stop.
        if self.actor.one_in(self.burst) {
            self.actor.act();
        }
        self.check_not_held();
    }
}

impl Drop for Serial {
    fn drop(&mut self) {
        self.actor.sheet.add(Column::Handlers, -1);
        self.probe.dropped.store(true, SeqCst);
        // One that was never called may have been handed back, and is then not the dispatcher's.
        if self.called && self.actor.one_in(16) {
            books::planned_panic();
        }
    }
}

/// The same on several workers at once.
pub struct Concurrent(Mutex<Serial>);

impl From<Serial> for Concurrent {
    fn from(mut serial: Serial) -> Self {
        serial.latest = None;
        Self(Mutex::new(serial))
    }
}

impl ConcurrentHandler<Message> for Concurrent {
    fn handle(&self, message: Message, cx: &Context<Message>) {
        lock(&self.0).handle(message, cx);
    }
}

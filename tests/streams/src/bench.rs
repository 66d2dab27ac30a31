//! What each case starts with. The tests of postlude's own streams include this file too.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use postlude::stream::{Allocate, Buffer, Output, Packets, Stream};
use postlude::{Address, Completion, Done, Failure, Owned, Shared, Sim, Task};

use crate::Rig;

/// How long anything that should happen may take.
pub const LIMIT: Duration = Duration::from_secs(60);
/// How many packets each pool has.
pub const PACKETS: usize = 16;
/// How many bytes each packet holds.
pub const PACKET_BYTES: usize = 4096;

/// An outcome's key, with its packet if it has one.
type Outcome = (u64, Result<Option<Owned<Buffer>>, Failure>);

/// A rig with three streams and two pools. Completions and closures come to a simulator, so they
/// are seen only while the case waits.
pub struct Bench<R: Rig> {
    /// The streams under test.
    pub streams: [R::Stream; 3],
    /// Packets that the case can read and write.
    pub host: Packets,
    /// Packets on the streams' device.
    pub device: Packets,
    /// Where closures run.
    pub tasks: Address<Task>,
    inbox: Address<Outcome>,
    heard: Rc<RefCell<VecDeque<Outcome>>>,
    sim: Sim,
    /// The backend. It is dropped last.
    pub rig: R,
}

impl<R: Rig> Bench<R> {
    /// Sets the streams and pools up on `rig`.
    pub fn on(rig: R) -> Self {
        let (sim, heard) = (Sim::new(), Rc::<RefCell<VecDeque<_>>>::default());
        let log = heard.clone();
        let hear = move |outcome| log.borrow_mut().push_back(outcome);
        let streams = [rig.stream(), rig.stream(), rig.stream()];
        Self {
            host: streams[0].host_packets(PACKETS, PACKET_BYTES).unwrap(),
            device: streams[0].device_packets(PACKETS, PACKET_BYTES).unwrap(),
            tasks: sim.register(256, Task::run).unwrap().address(),
            inbox: sim.register(256, hear).unwrap().address(),
            streams,
            heard,
            sim,
            rig,
        }
    }

    /// A host packet that holds `bytes`.
    pub fn packet(&self, bytes: &[u8]) -> Shared<Buffer> {
        let mut packet = self.host.take().unwrap();
        packet.write(bytes).unwrap();
        packet.share()
    }

    /// A completion that [`next`](Self::next) hears.
    pub fn notice(&self, key: u64) -> Completion<()> {
        self.inbox.reserve(key, |done: Done<()>| (done.key, done.result.map(|()| None))).unwrap()
    }

    /// A completion for a packet, which [`next`](Self::next) hears.
    pub fn delivery(&self, key: u64) -> Completion<Owned<Buffer>> {
        self.inbox.reserve(key, |done| (done.key, done.result.map(Some))).unwrap()
    }

    /// Waits for the next outcome.
    pub fn next(&self) -> Outcome {
        self.until("an outcome", || !self.heard.borrow().is_empty());
        self.heard.borrow_mut().pop_front().unwrap()
    }

    /// Waits for the next outcome, which must be a packet.
    pub fn next_packet(&self) -> Owned<Buffer> {
        self.next().1.unwrap().unwrap()
    }

    /// Delivers a host packet, and waits for its bytes.
    pub fn read(&self, stream: &R::Stream, packet: impl Output<R::Stream>) -> Vec<u8> {
        stream.deliver(packet, self.delivery(0)).unwrap();
        self.next_packet().bytes().unwrap().to_vec()
    }

    /// Takes some copies through the third stream. Whatever was free to finish has had its chance,
    /// and none of it may have been heard.
    pub fn expect_silence(&self) {
        let stream = &self.streams[2];
        for _ in 0..3 {
            let mut there =
                stream.copy(&self.packet(b"ping"), self.device.take().unwrap()).unwrap();
            let back = stream.copy(&mut there, self.host.take().unwrap()).unwrap();
            drop(there);
            stream.deliver(back, self.delivery(u64::MAX)).unwrap();
            assert_eq!(self.next().0, u64::MAX, "something finished too soon");
        }
        assert!(self.heard.borrow().is_empty(), "something finished too soon");
    }

    /// Waits until no stream has anything pending, and checks that no outcome is left unread.
    pub fn settle(&self) {
        self.until("idle streams", || self.streams.iter().all(|s| s.figures().pending == 0));
        self.sim.run_until_idle();
        assert!(self.heard.borrow().is_empty(), "an outcome too many");
    }

    /// Runs handlers until `condition` holds.
    pub fn until(&self, what: &str, condition: impl Fn() -> bool) {
        self.watch(what, || {
            self.sim.run_until_idle();
            condition()
        });
    }

    /// Like [`until`](Self::until), but no completion is heard, and no closure runs.
    pub fn watch(&self, what: &str, condition: impl Fn() -> bool) {
        let start = Instant::now();
        while !condition() {
            assert!(start.elapsed() < LIMIT, "waited in vain for {what}");
            std::thread::sleep(Duration::from_micros(20));
            self.rig.turn();
        }
    }
}

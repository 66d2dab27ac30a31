//! What all parties to a round share.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use postlude::backend::Admits;
use postlude::*;

use crate::books::{Token, lock};
use crate::device::Device;
use crate::message::Message;
use crate::staff::{Concurrent, Serial};

pub const STATIONS: usize = 6;
/// Fewer than the actors want, so that the table fills.
pub const SOURCES: usize = 24;

/// A kind of runner that can serve the test's handlers.
pub trait Kind: Admits<Serial> + Admits<Concurrent> {}

impl<K: Admits<Serial> + Admits<Concurrent>> Kind for K {}

pub struct World {
    stations: [Mutex<Option<(Station, Route)>>; STATIONS],
    /// Each station's number is its id.
    pub router: Router<Message, 8>,
    pub packets: PoolHandle<Token>,
    pub replies: PoolHandle<Reply<Token>>,
    pub device: Box<dyn Device>,
    /// The most letters that are sent in one go.
    pub burst: u32,
    /// In a round that leaks, the handles that nobody touches until after shutdown.
    pub leaks: Option<Mutex<Leaks>>,
}

#[derive(Default)]
pub struct Leaks {
    pub completions: Vec<Completion<Token>>,
    pub holds: Vec<Hold>,
    pub packets: Vec<Owned<Token>>,
}

/// A place that one handler after another serves.
#[derive(Clone)]
pub struct Station {
    pub inbox: Registration<Message>,
    pub probe: Arc<Probe>,
}

/// Shared with one handler.
#[derive(Default)]
pub struct Probe {
    /// Holds that have settled, and not ended.
    pub settled_holds: AtomicU32,
    pub dropped: AtomicBool,
}

impl World {
    pub fn new(
        runtime: &Runtime<impl Kind>,
        device: Box<dyn Device>,
        burst: u32,
        leaky: bool,
        rng: &mut Rng,
    ) -> Arc<Self> {
        let world = Arc::new(Self {
            stations: Default::default(),
            router: Router::new(),
            packets: pool(rng.usize(1..64)).unwrap(),
            replies: pool(4).unwrap(),
            device,
            burst,
            leaks: leaky.then(Mutex::default),
        });
        (0..STATIONS).for_each(|number| world.staff(number, runtime, rng));
        world
    }

    pub fn station(&self, number: usize) -> Station {
        lock(&self.stations[number]).as_ref().expect("all are staffed at the start").0.clone()
    }

    /// Gives a station a handler if it has none, at the old mailbox or at a new one.
    pub fn staff(self: &Arc<Self>, number: usize, runtime: &Runtime<impl Kind>, rng: &mut Rng) {
        let mut place = lock(&self.stations[number]);
        let old = match &*place {
            Some((station, _)) if !station.inbox.is_removed() => return,
            Some((station, _)) => {
                assert!(station.probe.dropped.load(SeqCst), "a removal reported too early");
                rng.bool().then(|| station.inbox.address())
            }
            None => None,
        };
        let capacity = rng.choice([1, 2, 31, 255, 256, 257, 4096, 4096]).unwrap();
        let mailbox = old.unwrap_or_else(|| mailbox(capacity).unwrap());
        let priority = rng.choice([Priority::High, Priority::Normal, Priority::Low]).unwrap();
        let options = Options::from(priority);
        let options = if rng.bool() { options.resume_after_panic() } else { options };

        let probe = Arc::<Probe>::default();
        let handler = Serial::new(self.clone(), number, probe.clone(), rng.fork());
        let registered = if rng.u8(..3) == 0 {
            runtime
                .register_concurrent(mailbox, options, Concurrent::from(handler))
                .map_err(|refused| refused.reason)
        } else {
            runtime.register_with(mailbox, options, handler).map_err(|refused| refused.reason)
        };
        match registered {
            Ok(inbox) => {
                if let Some((_, route)) = place.take() {
                    self.router.unbind(route).unwrap();
                }
                let route = self.router.bind(number as u32, inbox.address()).unwrap();
                *place = Some((Station { inbox, probe }, route));
            }
            Err(reason) => assert_eq!(reason, SetupError::ShuttingDown),
        }
    }
}

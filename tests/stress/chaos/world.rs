//! What all parties to a round share.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use postlude::backend::{Admits, Remote};
use postlude::*;

use crate::books::{Token, lock};
use crate::device::Device;
use crate::faults::Bomb;
use crate::message::Message;
use crate::staff::{Concurrent, Job, Restarted, Serial};

pub const STATIONS: usize = 6;
/// Fewer than the actors want, so that the table fills.
pub const SOURCES: usize = 24;

/// A kind of runner that can serve the test's handlers.
pub trait Kind: Admits<Serial> + Admits<Concurrent> + Admits<Restarted> {}

impl<K: Admits<Serial> + Admits<Concurrent> + Admits<Restarted>> Kind for K {}

/// It is empty only while the world is being made.
type Place = Option<(Station, Route)>;

pub struct World {
    stations: [Mutex<Place>; STATIONS],
    /// Each station's number is its id.
    pub router: Router<Message, 8>,
    pub packets: PoolHandle<Token>,
    pub replies: PoolHandle<Reply<Token>>,
    pub bombs: PoolHandle<Bomb>,
    pub bomb_replies: PoolHandle<Reply<Bomb>>,
    pub device: Box<dyn Device>,
    /// The dispatcher, if its platform is the test's own.
    polled: Option<Remote>,
    /// The most letters that are sent in one go.
    pub burst: u32,
    /// In a round that leaks, the handles that nobody touches until after shutdown.
    pub leaks: Option<Mutex<Leaks>>,
}

#[derive(Default)]
pub struct Leaks {
    pub completions: Vec<Completion<Token>>,
    pub holds: Vec<Hold>,
    pub guards: Vec<KeepAlive>,
    pub packets: Vec<Owned<Token>>,
}

/// A place that one handler after another serves.
#[derive(Clone)]
pub struct Station {
    pub inbox: Registration<Message>,
    pub probe: Arc<Probe>,
}

/// Shared with one handler, and with those that replace it after a panic.
#[derive(Default)]
pub struct Probe {
    /// Holds that have settled, and not ended.
    pub settled_holds: AtomicU32,
    /// Handlers made, less those dropped.
    pub alive: AtomicU32,
}

impl Probe {
    pub fn check_dropped(&self) {
        assert_eq!(self.alive.load(SeqCst), 0, "a removal reported too early");
    }
}

impl World {
    pub fn new(
        runtime: &Runtime<impl Kind>,
        polled: Option<Remote>,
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
            bombs: pool(2).unwrap(),
            bomb_replies: pool(2).unwrap(),
            device,
            polled,
            burst,
            leaks: leaky.then(Mutex::default),
        });
        // A handler may act as soon as it starts, and must not find a station empty.
        let mut places = world.stations.each_ref().map(lock);
        for (number, place) in places.iter_mut().enumerate() {
            world.fill(place, number, runtime, rng);
        }
        drop(places);
        world
    }

    pub fn station(&self, number: usize) -> Station {
        lock(&self.stations[number]).as_ref().expect("all are staffed at the start").0.clone()
    }

    /// Has the test's own platform asked for events, as if `flags` stood for a descriptor.
    pub fn expect_events(&self, flags: Option<&Flags>) {
        if let (Some(dispatcher), Some(flags)) = (&self.polled, flags) {
            dispatcher.ticket(flags);
        }
    }

    /// Gives a station a handler if it has none, at the old mailbox or at a new one.
    pub fn staff(self: &Arc<Self>, number: usize, runtime: &Runtime<impl Kind>, rng: &mut Rng) {
        self.fill(&mut lock(&self.stations[number]), number, runtime, rng);
    }

    fn fill(
        self: &Arc<Self>,
        place: &mut Place,
        number: usize,
        runtime: &Runtime<impl Kind>,
        rng: &mut Rng,
    ) {
        let old = match &*place {
            Some((station, _)) if !station.inbox.is_removed() => return,
            Some((station, _)) => {
                station.probe.check_dropped();
                rng.bool().then(|| station.inbox.address())
            }
            None => None,
        };
        let capacity = rng.choice([1, 2, 31, 255, 256, 257, 4096, 4096]).unwrap();
        let mailbox = old.unwrap_or_else(|| mailbox(capacity).unwrap());
        let priority = rng.choice([Priority::High, Priority::Normal, Priority::Low]).unwrap();
        let options = Options::from(priority);
        let (resumes, is_concurrent) = (rng.u8(..3) == 0, rng.u8(..3) == 0);
        let options = if resumes { options.resume_after_panic() } else { options };

        let probe = Arc::<Probe>::default();
        let job = Job {
            world: self.clone(),
            station: number,
            probe: probe.clone(),
            is_told: rng.bool(),
            resumes: resumes || is_concurrent,
        };
        let registered = if is_concurrent {
            let handler = Concurrent::from(Serial::new(&job, rng.fork()));
            runtime.register_concurrent(mailbox, options, handler).map_err(|refused| refused.reason)
        } else if rng.bool() {
            let handler = Restarted::new(job, rng.fork());
            runtime.register_with(mailbox, options, handler).map_err(|refused| refused.reason)
        } else {
            let handler = Serial::new(&job, rng.fork());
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

//! What all parties to a round share.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use postlude::backend::{Admits, Remote};
use postlude::*;

use crate::books::{self, Column, Mint, Sheet, Token, lock};
use crate::device::Device;
use crate::faults::{Bomb, Site, expecting, maybe_unwinding};
use crate::futures::{Spawning, Spawns};
use crate::message::Message;
use crate::news::News;
use crate::staff::{Concurrent, Job, Restarted, Serial};

pub const STATIONS: usize = 6;
/// Fewer than the actors want, so that the table fills.
pub const SOURCES: usize = 32;
/// The most in a join.
pub const PARTS: usize = 3;

/// A kind of runner that can serve the test's handlers.
pub trait Kind: Spawns + Admits<Serial> + Admits<Concurrent> + Admits<Restarted> {}

impl<K: Spawns + Admits<Serial> + Admits<Concurrent> + Admits<Restarted>> Kind for K {}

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
    pub joins: PoolHandle<Join<Token, PARTS>>,
    /// Requests that their workers neither answer nor drop until after shutdown.
    pub ignored: Mutex<Vec<Completion<Token>>>,
    /// These two add to the dispatcher's figures out of the test's sight, so only some rounds have
    /// them.
    pub futures: Option<Spawning>,
    pub news: Option<News>,
    pub dispatcher: Remote,
    /// The dispatcher's platform is the test's own.
    is_polled: bool,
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
    pub is_second: bool,
}

/// Shared with one handler, and with those that replace it after a panic.
#[derive(Default)]
pub struct Probe {
    /// Holds that have settled, and not ended.
    pub settled_holds: AtomicU32,
    /// Handlers made, less those dropped.
    pub alive: AtomicU32,
    pub is_in_call: AtomicBool,
    /// The handler's second mailbox, or the last that it had.
    second: Mutex<Option<Station>>,
}

impl Probe {
    pub fn second(&self) -> Option<Station> {
        lock(&self.second).clone()
    }

    /// Gives the handler a second mailbox if it has none: its last, or a new one.
    fn add_second(&self, first: &Address<Message>, rng: &mut Rng) {
        let mut second = lock(&self.second);
        if second.as_ref().is_some_and(|second| !second.inbox.is_removed()) {
            return;
        }
        let old = second.as_ref().filter(|_| rng.bool()).map(|second| second.inbox.address());
        match first.add_mailbox(old.unwrap_or_else(|| any_mailbox(rng)), Message::second) {
            Ok(inbox) => *second = Some(Station { inbox, probe: Arc::default(), is_second: true }),
            Err(reason) => assert_ne!(reason, SourceError::Occupied),
        }
    }

    pub fn check_dropped(&self) {
        assert_eq!(self.alive.load(SeqCst), 0, "a removal reported too early");
    }
}

impl World {
    pub fn new(
        runtime: &Runtime<impl Kind>,
        is_polled: bool,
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
            joins: pool(3).unwrap(),
            ignored: Mutex::default(),
            futures: rng.bool().then(|| Spawning::new(runtime, any_priority(rng))),
            news: rng.bool().then(|| News::new(rng.u8(..4) == 0)),
            dispatcher: runtime.runner().remote(),
            is_polled,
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
        if let (true, Some(flags)) = (self.is_polled, flags) {
            self.dispatcher.ticket(flags);
        }
    }

    /// Gives a station a handler if it has none, at the old mailbox or at a new one.
    pub fn staff(self: &Arc<Self>, number: usize, runtime: &Runtime<impl Kind>, rng: &mut Rng) {
        self.fill(&mut lock(&self.stations[number]), number, runtime, rng);
        if rng.u8(..64) == 0 {
            maybe_unwinding(2, || fail_to_build(runtime, rng));
        }
    }

    fn fill(
        self: &Arc<Self>,
        place: &mut Place,
        number: usize,
        runtime: &Runtime<impl Kind>,
        rng: &mut Rng,
    ) {
        let old = match &*place {
            Some((station, _)) if !station.inbox.is_removed() => {
                if rng.u8(..16) == 0 {
                    station.probe.add_second(&station.inbox, rng);
                }
                return;
            }
            Some((station, _)) => {
                station.probe.check_dropped();
                rng.bool().then(|| station.inbox.address())
            }
            None => None,
        };
        let mailbox = old.unwrap_or_else(|| any_mailbox(rng));
        let options = Options::from(any_priority(rng));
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
        } else if rng.bool() {
            runtime.try_register_from(mailbox, options, |me| {
                probe.add_second(me, rng);
                Ok(Serial::new(&job, rng.fork()))
            })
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
                *place = Some((Station { inbox, probe, is_second: false }, route));
            }
            // A build that shutdown cut short has the mailbox until its removal is carried out.
            Err(SetupError::Occupied) if self.dispatcher.is_shutting_down() => {}
            Err(reason) => assert_eq!(reason, SetupError::ShuttingDown),
        }
    }
}

fn any_mailbox(rng: &mut Rng) -> Address<Message> {
    mailbox(rng.choice([1, 2, 31, 255, 256, 257, 4096, 4096]).unwrap()).unwrap()
}

fn any_priority(rng: &mut Rng) -> Priority {
    rng.choice([Priority::High, Priority::Normal, Priority::Low]).unwrap()
}

/// A registration gathers a backlog, a timer and a second mailbox, and then gets no handler.
fn fail_to_build(runtime: &Runtime<impl Kind>, rng: &mut Rng) {
    let (mut mint, mut sheet, probe) = (Mint::new(), Sheet::default(), Probe::default());
    let build = |me: &Registration<Message>| -> Result<Serial, SetupError> {
        probe.add_second(me, rng);
        let _ = me.after(Duration::ZERO, 0, Message::periodic);
        for inbox in probe.second().iter().map(|second| &second.inbox).chain([me]) {
            let posted = inbox.post(Message::Outcome(mint.token(&mut sheet), None));
            books::count(if posted.is_ok() { Column::Accepted } else { Column::Refused });
        }
        Site::Build.maybe_panic_uncounted(2);
        Err(SetupError::Occupied)
    };
    let registered = expecting(Site::Build, || runtime.try_register_from(1, "unbuilt", build));
    assert!(registered.is_none_or(|registered| registered.is_err()));
}

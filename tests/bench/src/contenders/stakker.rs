//! stakker's actors. They have one thread however many workers a row allows, and no bound.

use std::rc::Rc;
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::Instant;

use stakker::{Actor, CX, Stakker, actor, call, ret_nop};

use crate::Result;
use crate::case::{Entries, Sample};
use crate::scenarios::hops::{self, Course, Network, Route, Station, Token};

pub fn entries() -> Entries {
    hops::entries::<Actors>()
}

struct Node<R: Route> {
    station: Station<R>,
    all: Rc<[Actor<Self>]>,
}

impl<R: Route> Node<R> {
    fn new(_: CX![], station: Station<R>) -> Option<Self> {
        Some(Self { station, all: Rc::default() })
    }

    fn meet(&mut self, _: CX![], all: Rc<[Actor<Self>]>) {
        self.all = all;
    }

    #[inline]
    fn hop(&mut self, cx: CX![], token: Token) {
        if let Some((next, token)) = self.station.hop(token) {
            call!([self.all[next], cx], hop(token));
        }
    }
}

struct Actors;

impl Network for Actors {
    fn run<R: Route>(course: &Course<R>, _: usize) -> Result<Sample> {
        let now = Instant::now();
        let core = &mut Stakker::new(now);
        let start = |station| actor!(core, <Node<R>>::new(station), ret_nop!());
        let owners: Vec<_> = course.stations().map(start).collect();
        let all: Rc<[_]> = owners.iter().map(|owner| Actor::clone(owner)).collect();
        for owner in &owners {
            let all = Rc::clone(&all);
            call!([owner], meet(all));
        }
        core.run(now, false);

        let sample = course.time(|starts| {
            starts.into_iter().for_each(|(at, token)| call!([all[at]], hop(token)));
            core.run(now, false);
            Ok(())
        });
        drop(owners);
        core.run(now, false);
        sample
    }

    /// stakker's default build, its fastest, is tied to the first thread that uses it. So every
    /// sample runs on one standing thread.
    fn host(sample: impl FnOnce() -> Result<Sample> + Send + 'static) -> Result<Sample> {
        type Task = Box<dyn FnOnce() + Send>;
        static THREAD: LazyLock<mpsc::Sender<Task>> = LazyLock::new(|| {
            let (sender, tasks) = mpsc::channel::<Task>();
            thread::spawn(move || tasks.into_iter().for_each(|task| task()));
            sender
        });
        let (reply, outcome) = mpsc::channel();
        THREAD.send(Box::new(move || drop(reply.send(sample())))).map_err(|_| "panicked")?;
        outcome.recv().map_err(|_| "panicked")?
    }
}

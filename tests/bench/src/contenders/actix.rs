//! actix's actors, on an arbiter a worker. They use `do_send`, the quickest send, which is unbounded.

use std::sync::Arc;

use actix::{Actor, Addr, Arbiter, Context, Handler, Message, System};
use tokio::runtime::Builder;

use crate::Result;
use crate::case::{Entries, Sample};
use crate::scenarios::hops::{self, Course, Network, Route, Station, Token};

/// An actor stays on its arbiter, and crossing between two is dear, so this many neighbours share
/// one. A ring then crosses twice a lap, and a pair never.
const NEIGHBOURS: usize = 50;

pub fn entries() -> Entries {
    hops::entries::<Actors>()
}

struct Node<R: Route> {
    station: Station<R>,
    all: Arc<[Addr<Self>]>,
}

impl<R: Route> Actor for Node<R> {
    type Context = Context<Self>;
}

/// Every actor's address, which is known only once all have started.
struct Meet<R: Route>(Arc<[Addr<Node<R>>]>);

impl<R: Route> Message for Meet<R> {
    type Result = ();
}

impl<R: Route> Handler<Meet<R>> for Node<R> {
    type Result = ();

    fn handle(&mut self, Meet(all): Meet<R>, _: &mut Context<Self>) {
        self.all = all;
    }
}

impl Message for Token {
    type Result = ();
}

impl<R: Route> Handler<Token> for Node<R> {
    type Result = ();

    #[inline]
    fn handle(&mut self, token: Token, _: &mut Context<Self>) {
        if let Some((next, token)) = self.station.hop(token) {
            self.all[next].do_send(token);
        }
    }
}

struct Actors;

impl Network for Actors {
    fn run<R: Route>(course: &Course<R>, workers: usize) -> Result<Sample> {
        let _system = System::new();
        // The usual runtime would also poll for timers, which nothing here needs.
        let bare = || Builder::new_current_thread().build().expect("it opens nothing");
        let arbiters: Vec<_> = (0..workers).map(|_| Arbiter::with_tokio_rt(bare)).collect();
        let start = |(index, station): (usize, _)| {
            let arbiter = arbiters[index / NEIGHBOURS % workers].handle();
            Node::start_in_arbiter(&arbiter, |_| Node { station, all: Arc::default() })
        };
        let all: Arc<[_]> = course.stations().enumerate().map(start).collect();
        all.iter().for_each(|node| node.do_send(Meet(Arc::clone(&all))));

        let sample = course.time(|starts| {
            starts.into_iter().for_each(|(at, token)| all[at].do_send(token));
            Ok(())
        });
        for arbiter in arbiters {
            arbiter.stop();
            arbiter.join().map_err(|_| "an arbiter panicked")?;
        }
        sample
    }
}

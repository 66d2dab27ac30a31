//! Requests, joins, topics, second mailboxes and futures, once they are set up.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use postlude::backend::{Admits, Anywhere, Local};
use postlude::*;

use crate::workload::{LONG, Wait};

const ROUNDS: u32 = 50;
const A_MOMENT: Duration = Duration::from_micros(20);

pub enum Event {
    Request(Completion<u32>),
    Number(u32),
}

/// Answers 7, and adds up the numbers that it hears.
pub struct Adder(Arc<AtomicU32>);

impl Handler<Event> for Adder {
    fn handle(&mut self, event: Event, _: &Context<Event>) {
        match event {
            Event::Request(completion) => completion.complete(7),
            Event::Number(number) => _ = self.0.fetch_add(number, SeqCst),
        }
    }
}

/// A bound cannot say that a kind of runner admits a future that has no name.
pub trait Kind: Admits<Adder> + Sized {
    /// Spawns a future that sleeps, and gives 1.
    fn nap(spawner: &Spawner<256, Self>, time: Duration, done: Completion<u32>) -> Spawned;
}

macro_rules! kinds {
    ($($kind:ty),*) => {$(
        impl Kind for $kind {
            fn nap(spawner: &Spawner<256, Self>, time: Duration, done: Completion<u32>) -> Spawned {
                let delay = spawner.delay().unwrap();
                let nap = async move {
                    delay.sleep(time).await;
                    1
                };
                spawner.spawn(nap, done).unwrap()
            }
        }
    )*};
}

kinds!(Anywhere, Local);

pub struct Patterns<K> {
    adder: Registration<Event>,
    /// The adder's second mailbox, of one slot.
    data: Registration<u32>,
    /// Where one short-lived handler follows another, and its second mailbox.
    visited: (Address<Event>, Address<u32>),
    topic: Topic<u32, 2>,
    joins: PoolHandle<Join<u32, 2>>,
    replies: PoolHandle<Reply<u32>>,
    spawner: Spawner<256, K>,
    sum: Arc<AtomicU32>,
}

impl<K: Kind> Patterns<K> {
    pub fn set_up(runtime: &Runtime<K>) -> Self {
        let sum = Arc::<AtomicU32>::default();
        let adder = runtime.register(8, Adder(sum.clone())).unwrap();
        Self {
            data: adder.add_mailbox(mailbox(1).unwrap(), Event::Number).unwrap(),
            adder,
            visited: (mailbox(1).unwrap(), mailbox(1).unwrap()),
            topic: Topic::new(),
            joins: pool(2).unwrap(),
            replies: pool(2).unwrap(),
            spawner: runtime.spawner(2, Priority::Low).unwrap(),
            sum,
        }
    }

    /// `wait` runs a future, and the handlers meanwhile.
    pub fn run(&self, runtime: &Runtime<K>, wait: impl Fn(Wait<'_>)) {
        let check = |step: Wait<'_>, sum| {
            wait(step);
            wait(pin!(runtime.idle()));
            assert_eq!(self.sum.swap(0, SeqCst), sum);
        };
        for _ in 0..ROUNDS {
            check(pin!(self.request()), 7);
            check(pin!(self.join()), 14);
            check(pin!(self.spawn()), 0);
            check(pin!(self.publish()), 1 + 2 + 1 + 100);
            check(pin!(self.visit(runtime)), 5);
        }
        assert_eq!(runtime.figures().panicked, 0);
    }

    async fn request(&self) {
        let heard = |done: Done<u32>| Event::Number(done.result.unwrap());
        let (done, _) = self.adder.request(LONG, 0, heard).unwrap();
        self.adder.adapt(Event::Request).post(done).unwrap();

        let (done, outcome) = self.replies.room().await.reply();
        let (ignored, _) = self.adder.with_time_limit(done, A_MOMENT).unwrap();
        assert_eq!((outcome.await, ignored.is_wanted()), (Err(Failure::TimedOut), false));

        let (done, outcome) = self.replies.room().await.reply();
        let (_ignored, request) = self.adder.with_time_limit(done, LONG).unwrap();
        assert_eq!((request.cancel(), outcome.await), (Race::Won, Err(Failure::Cancelled)));
    }

    async fn join(&self) {
        let add = |done: Done<Outcomes<u32, 2>>| {
            Event::Number(done.result.unwrap().into_iter().map(Result::unwrap).sum())
        };
        let all = self.joins.vacancy().unwrap().join_all(self.adder.reserve(0, add).unwrap());
        let (done, outcome) = self.replies.room().await.reply();
        let first = self.joins.vacancy().unwrap().join_first(done);
        for scatter in [&all, &all, &first, &first] {
            self.adder.post(Event::Request(scatter.part().unwrap())).unwrap();
        }
        assert_eq!(outcome.await, Ok(7));
    }

    async fn spawn(&self) {
        let (done, cancelled) = self.replies.room().await.reply();
        let long = K::nap(&self.spawner, LONG, done);
        let (done, output) = self.replies.room().await.reply();
        K::nap(&self.spawner, A_MOMENT, done);
        assert_eq!(output.await, Ok(1));
        assert_eq!((long.cancel(), cancelled.await), (Race::Won, Err(Failure::Cancelled)));
    }

    /// The second mailbox is held, fills, misses a value, and is waited for.
    async fn publish(&self) {
        let hold = self.data.hold().unwrap();
        let to_first = self.adder.adapt(|it: Published<u32>| Event::Number(it.value));
        let first = self.topic.subscribe(to_first, WhenFull::Refuse).unwrap();
        let to_second = self.data.adapt(|it: Published<u32>| it.value);
        let second = self.topic.subscribe(to_second, WhenFull::Miss).unwrap();
        assert_eq!([1, 2].map(|value| self.topic.publish(value).unwrap().reached), [2, 1]);
        assert_eq!([first, second].map(|it| self.topic.unsubscribe(it)), [Some(0), Some(1)]);

        let fill = |room: Done<Permit<u32>>| {
            room.result.unwrap().post(100);
            Event::Number(0)
        };
        self.spawner.when_room(self.data.address(), self.adder.reserve(0, fill).unwrap()).unwrap();
        // The wait has begun by the time that a later future has ended.
        let (done, output) = self.replies.room().await.reply();
        K::nap(&self.spawner, Duration::ZERO, done);
        assert_eq!(output.await, Ok(1));
        hold.resume();
    }

    /// The whole life of a handler that is built from its registration, with no box.
    async fn visit(&self, runtime: &Runtime<K>) {
        let ((first, second), mut data) = (self.visited.clone(), None);
        let visitor = runtime.runner().try_register_from(first, "visitor", |me| {
            data.insert(me.add_mailbox(second, Event::Number).unwrap()).post(5).unwrap();
            Ok::<_, SetupError>(Adder(self.sum.clone()))
        });
        let visitor = visitor.unwrap();
        visitor.remove(Removal::Drain(LONG)).unwrap();
        visitor.removed().await;
        data.unwrap().removed().await;
    }

    /// Leaves one of each for shutdown to deal with, and returns what is to outlast that.
    pub fn strand_one_of_each(&self) -> impl Sized {
        let (hold, heard) = (self.data.hold().unwrap(), |_| Event::Number(0));
        self.topic.subscribe(self.data.adapt(|_| 0), WhenFull::Miss).unwrap();
        self.topic.publish(0).unwrap();
        let room = self.adder.reserve(0, |_| Event::Number(0)).unwrap();
        self.spawner.when_room(self.data.address(), room).unwrap();

        let (done, request) = self.adder.request(LONG, 0, heard).unwrap();
        let scatter = self.joins.vacancy().unwrap().join_first(done);
        let nap = K::nap(&self.spawner, LONG, scatter.part().unwrap());
        (hold, request, nap, scatter.part().unwrap())
    }
}

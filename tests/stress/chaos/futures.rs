//! The round's spawner, whichever kind it is, and the futures that it runs.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use postlude::backend::{Admits, Anywhere, Local};
use postlude::*;

use crate::books::{Token, lock};
use crate::faults::Site;
use crate::message::Message;

pub const FUTURES: usize = 4;

thread_local! {
    static LOCAL: RefCell<Option<Spawner<256, Local>>> = const { RefCell::new(None) };
}

/// The last future's to be polled. It outlives that future, and its round.
static WAKER: Mutex<Option<Waker>> = Mutex::new(None);

pub struct Spawning {
    /// A local one is in `LOCAL`, where only its dispatcher's thread finds it.
    shared: Option<Spawner>,
    pub delay: AsyncDelay,
    /// Only futures wait for these.
    pub tickets: PoolHandle<Token>,
}

/// A kind of runner that can give the round its spawner.
pub trait Spawns: Sized {
    fn keep(spawner: Spawner<256, Self>) -> Option<Spawner>;
}

impl Spawns for Anywhere {
    fn keep(spawner: Spawner) -> Option<Spawner> {
        Some(spawner)
    }
}

impl Spawns for Local {
    fn keep(spawner: Spawner<256, Self>) -> Option<Spawner> {
        LOCAL.set(Some(spawner));
        None
    }
}

impl Spawning {
    pub fn new<K: Spawns>(runtime: &Runtime<K>, priority: Priority) -> Self {
        let spawner = runtime.spawner(FUTURES, priority).unwrap();
        Self {
            delay: spawner.delay().unwrap(),
            shared: K::keep(spawner),
            tickets: pool(1).unwrap(),
        }
    }

    /// Whatever is not started is dropped, so its asker hears that it was abandoned.
    pub fn start(&self, task: Start) -> Option<Spawned> {
        match &self.shared {
            Some(spawner) => self.start_on(spawner, task),
            None => self.start_on(&LOCAL.with_borrow(Clone::clone)?, task),
        }
    }

    fn start_on(
        &self,
        spawner: &Spawner<256, impl Admits<Errand>>,
        task: Start,
    ) -> Option<Spawned> {
        match task {
            Start::Errand(errand, done) => spawner.spawn(errand, done).ok(),
            Start::Slot(at, done) => spawner.when_room(at, done).ok(),
            Start::Ticket(done) => spawner.when_room(self.tickets.clone(), done).ok(),
        }
    }
}

pub enum Start {
    Errand(Errand, Completion<Token>),
    Slot(Address<Message>, Completion<Permit<Message>>),
    Ticket(Completion<Vacancy<Token>>),
}

/// Wakes a future that has not asked for it, or one that has ended.
pub fn wake_needlessly() {
    let waker = lock(&WAKER).clone();
    waker.into_iter().for_each(Waker::wake);
}

/// A future that now and then panics, in a poll or in its destructor.
pub struct Errand {
    body: Pin<Box<dyn Future<Output = Token> + Send>>,
    was_polled: bool,
}

impl Errand {
    pub fn new(body: impl Future<Output = Token> + Send + 'static) -> Self {
        Self { body: Box::pin(body), was_polled: false }
    }
}

impl Future for Errand {
    type Output = Token;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Token> {
        self.was_polled = true;
        let _previous = lock(&WAKER).replace(cx.waker().clone());
        Site::FuturePoll.maybe_panic(16);
        self.body.as_mut().poll(cx)
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        // One that was never polled may have been handed back, and is then not the dispatcher's.
        if self.was_polled {
            Site::FutureDrop.maybe_panic_uncounted(8);
        }
    }
}

//! Handlers that give another one a life: its start and stop, or a restart after a panic.

use core::time::Duration;

use crate::handler::{ConcurrentHandler, Context, Handler};
use crate::life_event::LifeEvent;
use crate::time::Instant;

/// A handler that is told when it starts and stops. See [`with_life`].
#[derive(Debug)]
#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
pub struct WithLife<M, H> {
    constructor: fn(LifeEvent) -> M,
    handler: H,
}

/// Has `handler`, serial or concurrent, told when it starts and stops, with a message that
/// `constructor` makes. It is for closures: a type implements [`Handler::life_events`].
///
/// The constructor takes one of a mailbox's two words.
///
/// ```
/// # use postlude_core::*;
/// # static EVENTS: Mailbox<Event, 4> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// enum Event {
///     Life(LifeEvent),
///     Key(char),
/// }
///
/// DISPATCHER.register(&EVENTS, with_life(Event::Life, |event| match event {
///     Event::Life(event) => println!("{event:?}"),
///     Event::Key(key) => print!("{key}"),
/// }))?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
pub fn with_life<M, H>(constructor: fn(LifeEvent) -> M, handler: H) -> WithLife<M, H> {
    WithLife { constructor, handler }
}

impl<M, H: Handler<M>> Handler<M> for WithLife<M, H> {
    #[inline]
    fn handle(&mut self, message: M, cx: &Context<'_, M>) {
        self.handler.handle(message, cx);
    }

    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        Some(self.constructor)
    }

    fn restart_after_panic(&mut self, cx: &Context<'_, M>) -> bool {
        self.handler.restart_after_panic(cx)
    }
}

impl<M, H: ConcurrentHandler<M>> ConcurrentHandler<M> for WithLife<M, H> {
    #[inline]
    fn handle(&self, message: M, cx: &Context<'_, M>) {
        self.handler.handle(message, cx);
    }

    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        Some(self.constructor)
    }
}

/// The handler that `make` makes, now and again after each panic. A fresh one keeps the address, the
/// [`Registration`](crate::Registration) and the backlog; only the message that panicked is spent.
///
/// It is restarted at most `most` times in a `period`, which begins with the first of them. The
/// next panic retires it, as does a second one in the course of a restart. With [`Duration::MAX`], `most` is for its whole life.
///
/// The old handler is dropped before the fresh one is made. If it is
/// [told when it starts](Handler::life_events), all its timers, flags, watches and monitors end,
/// whoever made them, and the fresh one is told, so as to make its own. If not, they go on.
///
/// With no heap, it lives in a [`Pool`](crate::Pool) or behind [`by_ref`](crate::by_ref).
///
/// ```
/// # use postlude_core::*;
/// # use core::time::Duration;
/// let parser = restarting(3, Duration::from_secs(60), || {
///     let mut total = 0;
///     move |line: &str| total += line.parse::<u32>().expect("a number")
/// });
/// ```
#[must_use]
#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
pub fn restarting<M, H: Handler<M>>(
    most: u32,
    period: Duration,
    mut make: impl FnMut() -> H,
) -> impl Handler<M> {
    let handler = Some(make());
    Restarting { handler, is_dropping: false, make, most, period, used: 0, since: Instant::ZERO }
}

struct Restarting<H, F> {
    /// It is missing only after its destructor, or `make`, has panicked.
    handler: Option<H>,
    /// The old one's destructor has not returned, so the restart under way has been counted.
    is_dropping: bool,
    make: F,
    most: u32,
    period: Duration,
    /// The restarts in the period that began at `since`.
    used: u32,
    since: Instant,
}

impl<H, F> Restarting<H, F> {
    fn use_a_restart(&mut self, now: Instant) -> bool {
        if self.used == 0 || now.duration_since(self.since) >= self.period {
            (self.used, self.since) = (0, now);
        }
        let is_allowed = self.used < self.most;
        self.used += u32::from(is_allowed);
        is_allowed
    }
}

impl<M, H: Handler<M>, F: FnMut() -> H> Handler<M> for Restarting<H, F> {
    #[inline]
    fn handle(&mut self, message: M, cx: &Context<'_, M>) {
        if let Some(handler) = &mut self.handler {
            handler.handle(message, cx);
        }
    }

    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        self.handler.as_ref()?.life_events()
    }

    fn restart_after_panic(&mut self, cx: &Context<'_, M>) -> bool {
        if !self.is_dropping && !self.use_a_restart(cx.scheduler().now()) {
            return false;
        }
        self.is_dropping = true;
        drop(self.handler.take());
        self.is_dropping = false;
        self.handler = Some((self.make)());
        true
    }
}

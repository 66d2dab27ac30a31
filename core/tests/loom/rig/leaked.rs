//! Storage for the small build: what firmware would declare as a `static`, leaked.

use postlude_core::*;

use super::{Frozen, keep, static_dispatcher};

pub fn mailbox<M: Send + 'static>(capacity: usize) -> Address<M> {
    match capacity {
        1 => keep(Mailbox::<M, 1>::new()).address(),
        2 => keep(Mailbox::<M, 2>::new()).address(),
        3 => keep(Mailbox::<M, 3>::new()).address(),
        _ => unimplemented!("a mailbox of {capacity}"),
    }
}

pub fn pool<T: Send + 'static>(capacity: usize) -> PoolHandle<T> {
    match capacity {
        1 => keep(Pool::<T, 1>::new()).handle(),
        2 => keep(Pool::<T, 2>::new()).handle(),
        _ => unimplemented!("a pool of {capacity}"),
    }
}

/// Any number of runners may poll it, but only one may sleep on it, and none lingers.
pub(super) fn dispatcher(platform: Frozen, _runners: usize, _linger: u32) -> Runner {
    static_dispatcher(platform)
}

pub(super) fn register<M>(
    runner: &Runner,
    mailbox: Address<M>,
    handler: impl Handler<M> + Send + 'static,
) -> Result<Registration<M>, SetupError> {
    runner.register(mailbox, Boxed(Box::new(handler))).map_err(|refused| refused.reason)
}

pub(super) fn register_concurrent<M>(
    runner: &Runner,
    mailbox: Address<M>,
    handler: impl ConcurrentHandler<M> + Send + 'static,
) -> Registration<M> {
    runner.register_concurrent(mailbox, Options::new(), Boxed(Box::new(handler))).unwrap()
}

pub(super) fn spawner(runner: &Runner) -> Spawner {
    runner.spawner(keep(Futures::<1>::new()), Options::new()).unwrap()
}

/// A handler of any size, in one word.
struct Boxed<H>(Box<H>);

impl<M, H: Handler<M>> Handler<M> for Boxed<H> {
    fn handle(&mut self, message: M, cx: &Context<'_, M>) {
        self.0.handle(message, cx);
    }

    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        self.0.life_events()
    }
}

impl<M, H: ConcurrentHandler<M>> ConcurrentHandler<M> for Boxed<H> {
    fn handle(&self, message: M, cx: &Context<'_, M>) {
        self.0.handle(message, cx);
    }

    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        self.0.life_events()
    }
}

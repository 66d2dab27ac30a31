//! Storage for the small build.

use postlude_core::backend::Local;
use postlude_core::*;

use super::keep;

pub fn mailbox<M: Send + 'static, const N: usize>() -> Address<M> {
    keep(Mailbox::<M, N>::new()).address()
}

pub fn pool<T: 'static, const N: usize>() -> PoolHandle<T> {
    keep(Pool::<T, N>::new()).handle()
}

#[cfg(feature = "platform")]
pub fn dispatcher<const SOURCES: usize>(platform: impl Platform + Send + 'static) -> Runner<Local> {
    let runner = keep(LocalDispatcher::<SOURCES>::new()).claim().unwrap();
    runner.attach(keep(platform)).unwrap();
    runner
}

#[cfg(not(feature = "platform"))]
pub fn dispatcher<const SOURCES: usize>(_: super::Clock) -> Runner<Local> {
    keep(LocalDispatcher::<SOURCES>::new()).claim().unwrap()
}

#[cfg(all(feature = "async", feature = "lifecycle"))]
pub fn spawner<const N: usize>(runner: &Runner<Local>, priority: Priority) -> Spawner<256, Local> {
    runner.spawner(keep(Futures::<N>::new()), priority).unwrap()
}

/// Registers a handler of any size.
pub fn register<M>(
    runner: &Runner<Local>,
    mailbox: Address<M>,
    options: impl Into<Options>,
    handler: impl Handler<M> + 'static,
) -> Result<Registration<M>, SetupError> {
    let registered = runner.register_with(mailbox, options, Boxed(Box::new(handler)));
    registered.map_err(|refused| refused.reason)
}

struct Boxed<H>(Box<H>);

impl<M, H: Handler<M>> Handler<M> for Boxed<H> {
    fn handle(&mut self, message: M, cx: &Context<'_, M>) {
        self.0.handle(message, cx);
    }

    #[cfg(feature = "lifecycle")]
    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        self.0.life_events()
    }
}

//! Boxed handlers, whose type is chosen at run time.

extern crate std;

use std::boxed::Box;

use crate::handler::{ConcurrentHandler, Context, Handler};
#[cfg(feature = "lifecycle")]
use crate::life_event::LifeEvent;

// Not every `Box<H>`: a boxed closure is a closure, so that would overlap.
macro_rules! forward {
    (serial: $($serial:ty),*; concurrent: $($concurrent:ty),*) => {
        $(impl<'h, M> Handler<M> for Box<$serial> {
            #[inline]
            fn handle(&mut self, message: M, cx: &Context<'_, M>) {
                (**self).handle(message, cx);
            }

            #[cfg(feature = "lifecycle")]
            fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
                (**self).life_events()
            }

            #[cfg(feature = "lifecycle")]
            fn restart_after_panic(&mut self, cx: &Context<'_, M>) -> bool {
                (**self).restart_after_panic(cx)
            }
        })*

        $(impl<'h, M> ConcurrentHandler<M> for Box<$concurrent> {
            #[inline]
            fn handle(&self, message: M, cx: &Context<'_, M>) {
                (**self).handle(message, cx);
            }

            #[cfg(feature = "lifecycle")]
            fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
                (**self).life_events()
            }
        })*
    };
}

forward! {
    serial: dyn Handler<M> + 'h, dyn Handler<M> + Send + 'h, dyn Handler<M> + Send + Sync + 'h;
    concurrent:
        dyn ConcurrentHandler<M> + 'h,
        dyn ConcurrentHandler<M> + Send + 'h,
        dyn ConcurrentHandler<M> + Send + Sync + 'h
}

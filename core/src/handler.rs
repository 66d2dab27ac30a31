//! The code that messages are delivered to.

use core::fmt;
use core::ops::Deref;

use crate::director::{self, Callee};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::vtable::{Concurrent, Serial};
#[cfg(feature = "lifecycle")]
use crate::life_event::LifeEvent;
use crate::mailbox::Address;
use crate::pool::Owned;

/// Handles one message at a time, each to completion, even on a pool of threads.
///
/// Any `FnMut(M)` is a handler; [`with_context`] makes one of a closure that wants the
/// [`Context`] too. With `std`, so is a `Box<dyn Handler<M>>`.
///
/// ```
/// # use postlude_core::*;
/// struct Countdown;
///
/// impl Handler<u8> for Countdown {
///     fn handle(&mut self, left: u8, cx: &Context<u8>) {
///         if left > 0 {
///             cx.post(left - 1).expect("this call has just freed a slot");
///         }
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    note = "a handler implements `Handler<{M}>`, or is a closure that takes one `{M}`",
    note = "a closure that takes the context too, `|message, cx|`, goes in `with_context`",
    note = "to register a `&'static mut` to one, wrap it in `by_ref`"
)]
pub trait Handler<M> {
    /// Handles `message`. It should not block.
    fn handle(&mut self, message: M, cx: &Context<'_, M>);

    /// To be told when it starts and stops, a handler returns what makes a message of a
    /// [`LifeEvent`]. A closure is wrapped in [`with_life`](crate::with_life) instead.
    ///
    /// It is asked when the handler is registered and before each event, and should always give the
    /// same answer. A handler that wraps another passes on this call and the next.
    #[cfg(feature = "lifecycle")]
    #[inline]
    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        None
    }

    /// Called after the handler has panicked. If it makes itself as good as new and returns `true`,
    /// it keeps its address and its backlog. Otherwise it is retired.
    ///
    /// [`restarting`](crate::restarting) does this for any handler, and says what becomes of timers.
    #[cfg(feature = "lifecycle")]
    fn restart_after_panic(&mut self, _: &Context<'_, M>) -> bool {
        false
    }
}

/// Handles messages on several workers at once, in no particular order.
///
/// Any `Fn(M) + Sync` is one. A worker takes each message just before its call, so a slow call
/// holds up no other message. Without the `lifecycle` feature, calls do not overlap.
///
/// ```
/// # use postlude_core::*;
/// # use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
/// struct Sum(AtomicU64);
///
/// impl ConcurrentHandler<u64> for Sum {
///     fn handle(&self, number: u64, _: &Context<u64>) {
///         self.0.fetch_add(number, Relaxed);
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    note = "it implements `ConcurrentHandler<{M}>`, or is a `Fn + Sync` closure that takes one `{M}`",
    note = "a closure that takes the context too, `|message, cx|`, goes in `concurrent_with_context`"
)]
pub trait ConcurrentHandler<M>: Sync {
    /// Handles `message`. It should not block.
    fn handle(&self, message: M, cx: &Context<'_, M>);

    /// As [`Handler::life_events`]. Each event has the handler to itself, so the stop waits for the
    /// calls that are under way.
    #[cfg(feature = "lifecycle")]
    #[inline]
    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        None
    }
}

impl<M, F: FnMut(M)> Handler<M> for F {
    #[inline]
    fn handle(&mut self, message: M, _: &Context<'_, M>) {
        self(message);
    }
}

impl<M, F: Fn(M) + Sync> ConcurrentHandler<M> for F {
    #[inline]
    fn handle(&self, message: M, _: &Context<'_, M>) {
        self(message);
    }
}

/// Two implementations that apply to nothing. Where a closure could have only one, the compiler just
/// counts its arguments. With a second to try, it prints the trait's notes, which give the cure.
mod hint {
    use super::{ConcurrentHandler, Context, Handler};

    pub trait Never {}
    pub struct Closure<F>(F);

    #[doc(hidden)]
    #[diagnostic::do_not_recommend]
    impl<M, F: FnMut(M, &Context<'_, M>)> Handler<M> for F
    where
        Closure<F>: Never,
    {
        fn handle(&mut self, message: M, cx: &Context<'_, M>) {
            self(message, cx);
        }
    }

    #[doc(hidden)]
    #[diagnostic::do_not_recommend]
    impl<M, F: Fn(M, &Context<'_, M>) + Sync> ConcurrentHandler<M> for F
    where
        Closure<F>: Never,
    {
        fn handle(&self, message: M, cx: &Context<'_, M>) {
            self(message, cx);
        }
    }
}

/// With no heap, a handler of more than two words lives in a [`Pool`](crate::Pool).
impl<M, H: Handler<M>> Handler<M> for Owned<H> {
    #[inline]
    fn handle(&mut self, message: M, cx: &Context<'_, M>) {
        H::handle(self, message, cx);
    }

    #[cfg(feature = "lifecycle")]
    #[inline]
    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        H::life_events(self)
    }

    #[cfg(feature = "lifecycle")]
    fn restart_after_panic(&mut self, cx: &Context<'_, M>) -> bool {
        H::restart_after_panic(self, cx)
    }
}

impl<M, H: ConcurrentHandler<M>> ConcurrentHandler<M> for Owned<H> {
    #[inline]
    fn handle(&self, message: M, cx: &Context<'_, M>) {
        H::handle(self, message, cx);
    }

    #[cfg(feature = "lifecycle")]
    #[inline]
    fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
        H::life_events(self)
    }
}

/// Makes a [`Handler`] of a closure that takes the [`Context`] too.
///
/// ```
/// # use postlude_core::*;
/// let echo_once = with_context(|again: bool, cx| {
///     if again {
///         let _ = cx.post(false);
///     }
/// });
/// ```
pub fn with_context<M>(closure: impl FnMut(M, &Context<'_, M>)) -> impl Handler<M> {
    struct WithContext<F>(F);

    impl<M, F: FnMut(M, &Context<'_, M>)> Handler<M> for WithContext<F> {
        #[inline]
        fn handle(&mut self, message: M, cx: &Context<'_, M>) {
            (self.0)(message, cx);
        }
    }

    WithContext(closure)
}

/// Makes a [`ConcurrentHandler`] of a closure that takes the [`Context`] too.
///
/// ```
/// # use postlude_core::*;
/// let halve = concurrent_with_context(|number: u32, cx| {
///     if number > 1 {
///         let _ = cx.post(number / 2);
///     }
/// });
/// ```
pub fn concurrent_with_context<M>(
    closure: impl Fn(M, &Context<'_, M>) + Sync,
) -> impl ConcurrentHandler<M> {
    struct WithContext<F>(F);

    impl<M, F: Fn(M, &Context<'_, M>) + Sync> ConcurrentHandler<M> for WithContext<F> {
        #[inline]
        fn handle(&self, message: M, cx: &Context<'_, M>) {
            (self.0)(message, cx);
        }
    }

    WithContext(closure)
}

/// Makes a [`Handler`] of a reference to one, which takes one word of a mailbox's two.
///
/// It is how a handler of any size is stored with no heap and no [`Pool`](crate::Pool). The result
/// is `Send` only if `H` is, so a [`LocalDispatcher`](crate::LocalDispatcher) takes one that is
/// not. Firmware gets the reference from `static_cell`, or from `cortex_m::singleton!`.
///
/// ```
/// # use postlude_core::*;
/// # use std::rc::Rc;
/// struct Display {
///     pixels: [u8; 1024],
///     bus: Rc<()>, // not `Send`
/// }
///
/// impl Handler<usize> for Display {
///     fn handle(&mut self, pixel: usize, _: &Context<usize>) {
///         self.pixels[pixel] ^= 1;
///     }
/// }
///
/// static PIXELS: Mailbox<usize, 16> = Mailbox::new();
/// static DISPATCHER: LocalDispatcher = LocalDispatcher::new();
///
/// let display = Display { pixels: [0; 1024], bus: Rc::new(()) };
/// let display: &'static mut Display = Box::leak(Box::new(display));
/// assert!(DISPATCHER.claim()?.register(&PIXELS, by_ref(display)).is_ok());
/// # Ok::<(), SetupError>(())
/// ```
// `&mut H` cannot itself be a handler: a reference to a closure is a closure, so that would
// overlap.
#[must_use]
pub fn by_ref<M, H: Handler<M> + ?Sized>(handler: &'static mut H) -> impl Handler<M> {
    struct ByRef<H: ?Sized + 'static>(&'static mut H);

    impl<M, H: Handler<M> + ?Sized> Handler<M> for ByRef<H> {
        #[inline]
        fn handle(&mut self, message: M, cx: &Context<'_, M>) {
            self.0.handle(message, cx);
        }

        #[cfg(feature = "lifecycle")]
        #[inline]
        fn life_events(&self) -> Option<fn(LifeEvent) -> M> {
            H::life_events(self.0)
        }

        #[cfg(feature = "lifecycle")]
        fn restart_after_panic(&mut self, cx: &Context<'_, M>) -> bool {
            H::restart_after_panic(self.0, cx)
        }
    }

    ByRef(handler)
}

impl<M, H: Handler<M>> Serial<M> for H {
    type Address = Address<M>;

    #[inline(always)]
    fn call(&mut self, message: M, address: &Address<M>, scheduler: &Scheduler) {
        let cx = &Context { address, scheduler };
        match director::is_present() {
            true => director::call(address.id(), Callee::Handler, || self.handle(message, cx)),
            false => self.handle(message, cx),
        }
    }

    #[cfg(feature = "lifecycle")]
    #[inline(always)]
    fn life_constructor(&self) -> Option<fn(LifeEvent) -> M> {
        self.life_events()
    }

    #[cfg(feature = "lifecycle")]
    fn restart(&mut self, address: &Address<M>, scheduler: &Scheduler) -> bool {
        self.restart_after_panic(&Context { address, scheduler })
    }
}

impl<M, H: ConcurrentHandler<M>> Concurrent<M> for H {
    type Address = Address<M>;

    #[inline(always)]
    fn call(&self, message: M, address: &Address<M>, scheduler: &Scheduler) {
        let cx = &Context { address, scheduler };
        match director::is_present() {
            true => director::call(address.id(), Callee::Handler, || self.handle(message, cx)),
            false => self.handle(message, cx),
        }
    }

    #[cfg(feature = "lifecycle")]
    #[inline(always)]
    fn life_constructor(&self) -> Option<fn(LifeEvent) -> M> {
        self.life_events()
    }
}

/// What a handler knows of its surroundings. It dereferences to the handler's own [`Address`].
///
/// See [`Handler`] for an example.
pub struct Context<'a, M> {
    address: &'a Address<M>,
    scheduler: &'a Scheduler,
}

impl<'a, M> Context<'a, M> {
    /// The handler's own address, to give to others.
    pub fn address(&self) -> Address<M> {
        self.address.clone()
    }

    /// The dispatcher that runs the handler: its clock, its figures and its shutdown.
    pub fn scheduler(&self) -> &'a Scheduler {
        self.scheduler
    }
}

impl<M> Deref for Context<'_, M> {
    type Target = Address<M>;

    #[inline]
    fn deref(&self) -> &Address<M> {
        self.address
    }
}

impl<M> fmt::Debug for Context<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(self.address).finish()
    }
}

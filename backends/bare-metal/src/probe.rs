//! Showing a handler's calls on a logic analyser.

use embedded_hal::digital::OutputPin;
use postlude_core::{Context, Handler};

/// A handler, and a pin that is high while it runs.
///
/// A pin that fails does not stop the handler: its errors are ignored.
///
/// ```
/// # use postlude_core::*;
/// # use postlude_bare_metal::Probe;
/// # use embedded_hal::digital::OutputPin;
/// static SAMPLES: Mailbox<u16, 16> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// fn set_up(pin: impl OutputPin + Send + 'static) -> Result<Registration<u16>, SetupError> {
///     let filter = Probe::new(pin, |sample: u16| { /* ... */ });
///     Ok(DISPATCHER.register_with(&SAMPLES, Priority::High, filter)?)
/// }
/// ```
#[derive(Debug)]
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "bare-metal", feature = "embedded-hal"))))]
pub struct Probe<P, H> {
    pin: P,
    handler: H,
}

impl<P: OutputPin, H> Probe<P, H> {
    /// Wraps `handler`. The pin should be low.
    pub const fn new(pin: P, handler: H) -> Self {
        Self { pin, handler }
    }
}

impl<M, P: OutputPin, H: Handler<M>> Handler<M> for Probe<P, H> {
    #[inline]
    fn handle(&mut self, message: M, cx: &Context<'_, M>) {
        let _ = self.pin.set_high();
        self.handler.handle(message, cx);
        let _ = self.pin.set_low();
    }

    #[cfg(feature = "lifecycle")]
    #[inline]
    fn life_events(&self) -> Option<fn(postlude_core::LifeEvent) -> M> {
        self.handler.life_events()
    }

    #[cfg(feature = "lifecycle")]
    fn restart_after_panic(&mut self, cx: &Context<'_, M>) -> bool {
        self.handler.restart_after_panic(cx)
    }
}

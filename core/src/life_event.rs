//! What a handler can be told of its own life.

/// A turning point in a handler's own life. It hears of these only if it
/// [asks to](crate::Handler::life_events), as messages that take no slot in its mailbox, and count in
/// its figures as any other.
///
/// ```
/// # #[cfg(feature = "lifecycle")] {
/// # use postlude_core::*;
/// # use core::time::Duration;
/// enum Event {
///     Life(LifeEvent),
///     Byte(u8),
/// }
///
/// struct Batcher(u64);
///
/// impl Handler<Event> for Batcher {
///     fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
///         Some(Event::Life)
///     }
///
///     fn handle(&mut self, event: Event, _: &Context<Event>) {
///         match event {
///             Event::Life(LifeEvent::Start) => println!("open the port"),
///             Event::Byte(byte) => self.0 = self.0 << 8 | u64::from(byte),
///             Event::Life(LifeEvent::Stop) => println!("flush {:x}", self.0),
///         }
///     }
/// }
///
/// static EVENTS: Mailbox<Event, 4> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
/// DISPATCHER.register(&EVENTS, Batcher(0))?.post(Event::Byte(7))?;
/// DISPATCHER.request_shutdown(Duration::from_secs(1));
/// while DISPATCHER.poll() != Status::Stopped {}
/// assert_eq!(EVENTS.address().figures().depth, 0);
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
pub enum LifeEvent {
    /// It has been registered, or has replaced one that panicked. No other call starts until this
    /// one has returned, so it can make its timers and watches here.
    Start,
    /// A shutdown or a draining removal has begun, and the messages that were queued by then have
    /// been handled. It can still post, and its sources work until this call returns. To go on
    /// after that, it takes a [guard](crate::Context::keep_alive).
    ///
    /// Outcomes may still come afterwards, and during a shutdown, other handlers' posts too.
    Stop,
}

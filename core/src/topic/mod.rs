//! One value for each of a changing set of subscribers.

mod publish;
#[allow(unsafe_code)]
mod table;

use core::fmt;

use table::Subscribers;

use crate::error::{Refusal, Refused};
use crate::kernel::leaving;
use crate::mailbox::AdaptedAddress;

/// Up to `N` subscribers, each of which gets a clone of every `T` that is published: a small value,
/// or a [`Shared`](crate::Shared) packet. `N` is from 1 to 1,024; any other does not compile.
///
/// Each subscriber has its own message type, and its own rule for [when it is full](WhenFull). One
/// publisher's values reach it in order. It drops out when its handler's removal begins.
///
/// # Interrupts
///
/// Every method that is not `async` may be called from one. Publishing takes a post for each
/// subscriber, lets interrupts in between them, and needs up to five words of stack for each of `N`.
///
/// ```
/// # use postlude_core::*;
/// enum Panel {
///     Temperature(Published<i16>),
/// }
/// static TEMPERATURES: Topic<i16, 4> = Topic::new();
/// static PANEL: Mailbox<Panel, 1> = Mailbox::new();
/// static LOG: Mailbox<i16, 8> = Mailbox::new();
///
/// TEMPERATURES.subscribe(PANEL.address().adapt(Panel::Temperature), WhenFull::Miss)?;
/// TEMPERATURES.subscribe(LOG.address().adapt(|it: Published<_>| it.value), WhenFull::Refuse)?;
///
/// assert_eq!(TEMPERATURES.publish(21)?.reached, 2);
/// assert_eq!(TEMPERATURES.publish(22)?.missed, 1); // the panel is full
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Topic<T: 'static, const N: usize> {
    subscribers: Subscribers<T, N>,
}

/// What a [`Topic`] does when a subscriber cannot take a value. It never waits.
///
/// See `Topic` for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum WhenFull {
    /// That subscriber misses it, and the next value that it gets says how many it has missed.
    Miss,
    /// The publisher is refused, and nobody gets it.
    Refuse,
}

/// A value from a [`Topic`].
///
/// See `Topic` for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Published<T> {
    /// A clone of what was published.
    pub value: T,
    /// How many this subscriber has missed, and has not been told of. It stops at `u32::MAX`.
    pub missed: u32,
}

/// How many of a [`Topic`]'s subscribers got a value.
///
/// See `Topic` for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Fanout {
    /// Those that it was posted to.
    pub reached: usize,
    /// Those that could not take it.
    pub missed: usize,
}

/// One subscriber's place in one [`Topic`]. Once that has ended it is stale, whoever has the place.
///
/// ```
/// # use postlude_core::*;
/// # static NEWS: Topic<u8, 1> = Topic::new();
/// # static INBOX: Mailbox<Published<u8>, 1> = Mailbox::new();
/// let subscription = NEWS.subscribe(&INBOX, WhenFull::Miss)?;
/// assert_eq!(NEWS.unsubscribe(subscription), Some(0));
/// assert_eq!(NEWS.unsubscribe(subscription), None);
///
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// let reader = DISPATCHER.register(&INBOX, |news: Published<u8>| assert_eq!(news.value, 7))?;
/// assert_ne!(NEWS.subscribe(&reader, WhenFull::Miss)?, subscription);
/// assert_eq!(NEWS.publish(7)?.reached, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Subscription {
    index: u16,
    serial: u64,
    /// Serials count for each topic, so this keeps another topic's subscriber from being taken for it.
    mailbox: usize,
}

impl<T, const N: usize> Topic<T, N> {
    const_fn! {
        /// A topic with no subscribers.
        pub const fn new() -> Self {
            const { assert!(N >= 1 && N <= 1024, "a Topic's capacity is from 1 to 1,024") };
            Self { subscribers: Subscribers::new() }
        }
    }

    /// Subscribes the handler that `to` has now, or if it has never had one, its first.
    ///
    /// # Errors
    ///
    /// [`Refusal::Full`] if the topic has `N` subscribers, or why that handler has gone or is
    /// being removed.
    pub fn subscribe(
        &self,
        to: impl Into<AdaptedAddress<Published<T>>>,
        when_full: WhenFull,
    ) -> Result<Subscription, Refusal> {
        self.add(&to.into(), when_full)
    }

    fn add(
        &self,
        to: &AdaptedAddress<Published<T>>,
        when_full: WhenFull,
    ) -> Result<Subscription, Refusal> {
        let mailbox = to.address.mailbox.header().lock();
        let generation = mailbox.generation();
        if let Some(reason) = mailbox.refusal().filter(|_| mailbox.is_lost(generation)) {
            return Err(reason);
        }
        drop(mailbox);
        if let Some(subscription) = self.subscribers.add(to, generation, when_full) {
            return Ok(subscription);
        }
        // Otherwise only a publisher would notice that a subscriber has gone.
        if !leaving::may_have_begun() {
            return Err(Refusal::Full);
        }
        for listed in self.subscribers.begin_round().iter() {
            listed.drops_out(Refusal::Full);
        }
        self.subscribers.add(to, generation, when_full).ok_or(Refusal::Full)
    }

    /// Ends a subscription, and returns how many values it has missed since it was last told. That
    /// is `None` if it had ended already.
    ///
    /// What was posted stays queued, and a value that is being published may still be posted.
    pub fn unsubscribe(&self, subscription: Subscription) -> Option<u32> {
        self.subscribers.end(subscription)
    }

    /// How many values a subscriber has missed since it was last told, unless it has dropped out.
    pub fn missed(&self, subscription: Subscription) -> Option<u32> {
        self.subscribers.missed(subscription)
    }

    /// Posts a clone of `value` to each subscriber. It never waits or allocates.
    ///
    /// A panic in `clone` goes to the caller, and those who were yet to get the value have missed
    /// it, whatever their rule.
    ///
    /// # Errors
    ///
    /// The value comes back, and nobody gets it, if a subscriber whose rule is
    /// [`WhenFull::Refuse`] is full or its dispatcher is shutting down. Handlers can still publish
    /// while a shutdown lets them finish.
    #[inline]
    pub fn publish(&self, value: T) -> Result<Fanout, Refused<T>>
    where
        T: Clone,
    {
        let published = self.subscribers.begin_round().publish(&value);
        published.map_err(|reason| Refused::new(reason, value))
    }

    /// Waits until each subscriber that would refuse has had a free slot. None is kept, so another
    /// poster to its mailbox may be there first.
    #[cfg(feature = "async")]
    pub async fn ready(&self) {
        for index in 0..N {
            if let Some(to) = self.refuser_at(index) {
                drop(to.address.room().await);
            }
        }
    }

    #[cfg(feature = "async")]
    fn refuser_at(&self, index: usize) -> Option<AdaptedAddress<Published<T>>> {
        let round = self.subscribers.begin_round();
        let listed = round.get(index).filter(|it| it.refuses && !it.drops_out(Refusal::Full))?;
        Some(listed.subscriber.to.clone())
    }
}

impl<T, const N: usize> Default for Topic<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> fmt::Debug for Topic<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topic").field("capacity", &N).finish_non_exhaustive()
    }
}

// The mailbox is left out, since its address differs from run to run.
impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { index, serial, .. } = self;
        f.debug_struct("Subscription")
            .field("index", index)
            .field("serial", serial)
            .finish_non_exhaustive()
    }
}

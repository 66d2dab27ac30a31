//! A topic's subscribers, under its lock.
//!
//! ```text
//!           add                  it ends                 its last round ends
//!   free ─────────▶ subscribed ──────────▶ ended ──────────────────────────▶ free
//! ```
//!
//! Publishers post with no lock held. So a subscriber keeps its place, and its mailbox, for as long
//! as any [round](super::round) has it.

use super::{Published, Subscription, WhenFull};
use crate::kernel::lifecycle::Generation;
use crate::mailbox::AdaptedAddress;
use crate::storage::Packed;
use crate::sync::lock::{Guard, Lock};

pub(super) type To<T> = AdaptedAddress<Published<T>>;

pub(super) struct Table<T: 'static, const N: usize> {
    pub(super) places: [Option<Subscriber<T>>; N],
    /// No place from this index on is in use.
    pub(super) end: usize,
    /// Counts subscriptions.
    serial: Packed<u64>,
}

pub(super) struct Subscriber<T: 'static> {
    pub(super) to: To<T>,
    pub(super) generation: Generation,
    serial: Packed<u64>,
    pub(super) when_full: WhenFull,
    pub(super) has_ended: bool,
    /// How many it has missed, less those that a round is about to tell it of.
    pub(super) missed: u32,
    /// How many rounds have it. Each is on a stack, so this cannot overflow.
    pub(super) rounds: usize,
}

impl<T, const N: usize> Table<T, N> {
    pub(super) const fn new() -> Self {
        Self { places: [const { None }; N], end: 0, serial: Packed(0) }
    }

    pub(super) fn has_unused_place(&self) -> bool {
        self.end < N
    }

    pub(super) fn add<'a>(
        mut table: Guard<'a, &'a Lock<Self>>,
        to: &To<T>,
        generation: Generation,
        when_full: WhenFull,
    ) -> Option<Subscription> {
        let index = (0..N).find(|&index| {
            table.allow_interrupts();
            table.places[index].is_none()
        })?;
        let (to, serial) = (to.clone(), Packed(table.serial.get() + 1));
        let subscriber = Subscriber {
            to,
            generation,
            serial,
            when_full,
            has_ended: false,
            missed: 0,
            rounds: 0,
        };
        *table.places.get_mut(index)? = Some(subscriber);
        (table.serial, table.end) = (serial, table.end.max(index + 1));
        Some(Subscription { index: index as u16, serial: serial.get() })
    }

    pub(super) fn find(&mut self, subscription: Subscription) -> Option<&mut Subscriber<T>> {
        let subscriber = self.places.get_mut(usize::from(subscription.index))?.as_mut()?;
        (subscriber.serial.get() == subscription.serial && !subscriber.has_ended)
            .then_some(subscriber)
    }

    /// Returns what it had missed, and whatever the caller is to drop once it has unlocked.
    pub(super) fn end(&mut self, subscription: Subscription) -> Option<(u32, Option<To<T>>)> {
        let subscriber = self.find(subscription)?;
        subscriber.has_ended = true;
        Some((subscriber.missed, self.free_if_unused(subscription.index.into())))
    }

    /// Returns the address of a subscriber that has ended and that no round has.
    #[inline]
    pub(super) fn free_if_unused(&mut self, index: usize) -> Option<To<T>> {
        let freed = self.places.get_mut(index)?.take_if(|it| it.has_ended && it.rounds == 0)?;
        self.end -= usize::from(index + 1 == self.end);
        Some(freed.to)
    }

    #[cfg(feature = "async")]
    pub(super) fn refuser_at(&self, index: usize) -> Option<(To<T>, Generation)> {
        let subscriber = self.places.get(index)?.as_ref()?;
        (subscriber.when_full == WhenFull::Refuse && !subscriber.has_ended)
            .then(|| (subscriber.to.clone(), subscriber.generation))
    }
}

//! A topic's places, and the table that says who may read each.
//!
//! ```text
//!           add                  end                 the rounds that had begun finish
//!   free ─────────▶ subscribed ──────────▶ ended ───────────────────────────────────▶ free
//! ```
//!
//! Clones and constructors are other people's code, so a publisher posts with no lock held. Its
//! [`Round`] copies the list of subscribers under the lock, and may read their places until it is
//! dropped. A place is written only while it is free, which it is not while any round lists it.
//!
//! On a host, one round at a time is *light*. It ends with a store, which saves it a second turn at
//! the lock, and whoever next has the lock counts it as finished.

use core::mem::MaybeUninit;

use super::{Published, Subscription, WhenFull};
use crate::features::{HOST, IfHost, Optional};
use crate::kernel::lifecycle::Generation;
use crate::mailbox::AdaptedAddress;
use crate::storage::Packed;
use crate::storage::hook::RareSwitch;
use crate::sync::UnsafeCell;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU32};
use crate::sync::lock::{Guard, Lock};

/// Until some subscriber has the rule that refuses, the code that takes slots first is left out.
pub(super) static REFUSING: RareSwitch = RareSwitch::new();
/// The same for a subscription that ends, and the code that frees its place.
static ENDING: RareSwitch = RareSwitch::new();

pub(super) struct Subscriber<T: 'static> {
    pub(super) to: AdaptedAddress<Published<T>>,
    pub(super) generation: Generation,
    /// It is changed only under the lock.
    missed: AtomicU32,
}

pub(super) struct Subscribers<T: 'static, const N: usize> {
    table: Lock<Table<N>>,
    /// The light round has read its last place, and is still counted.
    light_has_ended: IfHost<AtomicBool>,
    /// Whether any place has ended and is not yet free. It is a hint, for the light round.
    has_ended: IfHost<AtomicBool>,
    places: [UnsafeCell<MaybeUninit<Subscriber<T>>>; N],
}

// SAFETY: a place is shared only while nobody writes it, and what it holds is `Send` and `Sync`.
unsafe impl<T, const N: usize> Sync for Subscribers<T, N> {}

/// Each place's rule, if it is subscribed. A new one is all zeros.
type Rules<const N: usize> = [Rule; N];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Nobody,
    Miss,
    Refuse,
}

struct Table<const N: usize> {
    rules: Rules<N>,
    /// When each place was subscribed, or if it has ended, when that was.
    serials: [Packed<u64>; N],
    /// For each place that has ended, how many rounds may still list it.
    readers: [usize; N],
    /// Counts those two kinds of change.
    serial: Packed<u64>,
    /// The rounds under way. Each is on a stack, so this cannot overflow.
    rounds: usize,
    /// When the light round began, if one is counted.
    light: IfHost<Option<Packed<u64>>>,
    /// How many places have ended and are not yet free.
    ended: usize,
    /// How many subscribers would refuse.
    refusers: usize,
    /// No place from this index on has ever been used.
    used: usize,
}

type Locked<'a, const N: usize> = Guard<'a, &'a Lock<Table<N>>>;

impl<T, const N: usize> Subscribers<T, N> {
    const_fn! {
        pub(super) const fn new() -> Self {
            let table = Table {
                rules: [Rule::Nobody; N],
                serials: [Packed(0); N],
                readers: [0; N],
                serial: Packed(0),
                rounds: 0,
                light: Optional::new(None),
                ended: 0,
                refusers: 0,
                used: 0,
            };
            Self {
                table: Lock::new(table),
                light_has_ended: optional!(HOST, AtomicBool::new(false)),
                has_ended: optional!(HOST, AtomicBool::new(false)),
                places: array![UnsafeCell::new(MaybeUninit::uninit()); N],
            }
        }
    }

    /// For whoever needs the count of rounds, or the free places, to be up to date.
    #[inline(always)]
    fn lock(&self) -> Locked<'_, N> {
        loop {
            let mut table = self.table.lock();
            if !HOST || !self.light_has_ended.load(Acquire) {
                return table;
            }
            self.light_has_ended.store(false, Relaxed);
            table.rounds -= 1;
            match table.light.take().filter(|_| table.ended > 0) {
                Some(serial) => self.leave_ended(table, serial),
                None => return table,
            }
        }
    }

    pub(super) fn add(
        &self,
        to: &AdaptedAddress<Published<T>>,
        generation: Generation,
        when_full: WhenFull,
    ) -> Option<Subscription> {
        let mut table = self.lock();
        let index = (0..N).find(|&index| {
            table.allow_interrupts();
            table.rules[index] == Rule::Nobody && table.readers[index] == 0
        })?;
        let subscriber = Subscriber { to: to.clone(), generation, missed: AtomicU32::new(0) };
        // SAFETY: the place is free, and so empty and in no round's list.
        self.places[index].with_mut(|place| unsafe { (*place).write(subscriber) });
        let refuses = when_full == WhenFull::Refuse;
        if refuses {
            REFUSING.link();
        }
        table.rules[index] = if refuses { Rule::Refuse } else { Rule::Miss };
        (table.refusers, table.used) =
            (table.refusers + usize::from(refuses), table.used.max(index + 1));
        let (serial, mailbox) = (table.note_change(index), to.address.id());
        Some(Subscription { index: index as u16, serial, mailbox })
    }

    pub(super) fn missed(&self, subscription: Subscription) -> Option<u32> {
        self.find(&self.table.lock(), subscription).map(|it| it.missed.load(Relaxed))
    }

    #[inline(always)]
    fn find<'a>(&'a self, table: &'a Locked<'_, N>, it: Subscription) -> Option<&'a Subscriber<T>> {
        // SAFETY: it is subscribed, and stays so under the lock, which the result borrows.
        let subscriber = unsafe { self.get(table.index_of(it)?) };
        (subscriber.to.address.id() == it.mailbox).then_some(subscriber)
    }

    /// Returns what it had missed.
    pub(super) fn end(&self, subscription: Subscription) -> Option<u32> {
        let table = self.lock();
        let count = &self.find(&table, subscription)?.missed;
        let missed = count.load(Relaxed);
        // Or a round that is under way would tell of them too.
        count.store(0, Relaxed);
        self.end_at(table, subscription.index.into());
        Some(missed)
    }

    /// Counts one more, or else clears the count. Returns what it was.
    #[cold]
    fn change_missed(&self, subscriber: &Subscriber<T>, is_one_more: bool) -> u32 {
        let _table = self.table.lock();
        let before = subscriber.missed.load(Relaxed);
        subscriber.missed.store(if is_one_more { before.saturating_add(1) } else { 0 }, Relaxed);
        before
    }

    /// For a place that is subscribed.
    #[cold]
    fn end_at(&self, mut table: Locked<'_, N>, index: usize) {
        ENDING.link();
        let rule = core::mem::replace(&mut table.rules[index], Rule::Nobody);
        table.refusers -= usize::from(rule == Rule::Refuse);
        table.note_change(index);
        (table.readers[index], table.ended) = (table.rounds, table.ended + 1);
        self.hint_at_ended(&table);
        if table.rounds == 0 {
            self.free(table, index);
        }
    }

    #[inline(always)]
    fn hint_at_ended(&self, table: &Table<N>) {
        if let Some(has_ended) = self.has_ended.get() {
            has_ended.store(table.ended > 0, Relaxed);
        }
    }

    /// For a place that has ended, and has just been found to have no readers.
    fn free(&self, mut table: Locked<'_, N>, index: usize) {
        table.ended -= 1;
        self.hint_at_ended(&table);
        // SAFETY: so it has its subscriber, and is in no round's list. It counts as empty from here.
        let subscriber = self.places[index].with_mut(|it| unsafe { (*it).assume_init_read() });
        // It may free its mailbox, and drop what is in that.
        drop((table, subscriber));
    }

    /// # Safety
    ///
    /// The place is not free, and stays so while the result is used.
    #[inline(always)]
    unsafe fn get(&self, index: usize) -> &Subscriber<T> {
        // SAFETY: so it has its subscriber, and nobody writes it.
        self.places[index].with(|place| unsafe { (*place).assume_init_ref() })
    }

    #[inline(always)]
    pub(super) fn begin_round(&self) -> Round<'_, T, N> {
        let mut table = self.lock();
        table.rounds += 1;
        let Table { rules, serial, used, refusers, .. } = **table;
        let is_light = HOST && table.light.is_none();
        if is_light {
            table.light.set(Some(serial));
        }
        Round { subscribers: self, rules, serial, used, is_light, has_refusers: refusers > 0 }
    }

    /// A round that began at `serial` is counted by each place that has ended since.
    #[cold]
    fn leave_ended<'a>(&'a self, mut table: Locked<'a, N>, serial: Packed<u64>) {
        let until = table.serial;
        for index in 0..N {
            table.allow_interrupts();
            let ended = table.serials[index];
            if table.readers[index] > 0 && serial < ended && ended <= until {
                table.readers[index] -= 1;
                if table.readers[index] == 0 {
                    self.free(table, index);
                    table = self.table.lock();
                }
            }
        }
    }
}

impl<T, const N: usize> Drop for Subscribers<T, N> {
    fn drop(&mut self) {
        for index in 0..N {
            let table = self.lock();
            if table.rules[index] != Rule::Nobody {
                self.end_at(table, index);
            }
        }
    }
}

impl<const N: usize> Table<N> {
    #[inline(always)]
    fn note_change(&mut self, index: usize) -> u64 {
        self.serial = Packed(self.serial.get() + 1);
        self.serials[index] = self.serial;
        self.serial.get()
    }

    #[inline(always)]
    fn index_of(&self, Subscription { index, serial, .. }: Subscription) -> Option<usize> {
        let index = usize::from(index);
        (*self.rules.get(index)? != Rule::Nobody && self.serials[index].get() == serial)
            .then_some(index)
    }
}

/// The subscribers that there were at one instant.
pub(super) struct Round<'a, T: 'static, const N: usize> {
    subscribers: &'a Subscribers<T, N>,
    rules: Rules<N>,
    serial: Packed<u64>,
    used: usize,
    is_light: bool,
    pub(super) has_refusers: bool,
}

/// One of a round's subscribers.
pub(super) struct Listed<'a, T: 'static, const N: usize> {
    subscribers: &'a Subscribers<T, N>,
    pub(super) subscriber: &'a Subscriber<T>,
    pub(super) index: usize,
    pub(super) refuses: bool,
}

impl<T, const N: usize> Round<'_, T, N> {
    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Option<Listed<'_, T, N>> {
        let rule = *self.rules.get(index).filter(|&&rule| rule != Rule::Nobody)?;
        // SAFETY: it is in this round's list.
        let (subscribers, subscriber) = (self.subscribers, unsafe { self.subscribers.get(index) });
        Some(Listed { subscribers, subscriber, index, refuses: rule == Rule::Refuse })
    }

    #[inline(always)]
    pub(super) fn iter(&self) -> impl Iterator<Item = Listed<'_, T, N>> {
        (0..self.used.min(N)).filter_map(|index| self.get(index))
    }
}

impl<T, const N: usize> Drop for Round<'_, T, N> {
    #[inline(always)]
    fn drop(&mut self) {
        let subscribers = self.subscribers;
        if HOST && self.is_light {
            subscribers.light_has_ended.store(true, Release);
            // A place that ends at this very moment is freed by the topic's next call instead.
            if subscribers.has_ended.load(Relaxed) {
                crate::hint::cold_path();
                drop(subscribers.lock());
            }
            return;
        }
        let mut table = subscribers.table.lock();
        table.rounds -= 1;
        if ENDING.is_linked() && table.ended > 0 {
            subscribers.leave_ended(table, self.serial);
        }
    }
}

impl<T, const N: usize> Listed<'_, T, N> {
    #[inline(always)]
    pub(super) fn has_missed(&self) -> bool {
        self.subscriber.missed.load(Relaxed) != 0
    }

    /// How many it has missed, which the caller is sure to tell it of.
    #[inline(always)]
    pub(super) fn take_missed(&self) -> u32 {
        if self.has_missed() { self.subscribers.change_missed(self.subscriber, false) } else { 0 }
    }

    #[inline(always)]
    pub(super) fn miss(&self) {
        self.subscribers.change_missed(self.subscriber, true);
    }

    /// Ends its subscription, unless that has been done.
    #[inline(always)]
    pub(super) fn end(&self) {
        let table = self.subscribers.table.lock();
        if table.rules[self.index] != Rule::Nobody {
            self.subscribers.end_at(table, self.index);
        }
    }
}

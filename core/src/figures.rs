//! What mailboxes, pools and dispatchers say about their load.

use crate::features::{FIGURES, IfFigures, LIFECYCLE, Optional, RECOVERY};
use crate::storage::Packed;
use crate::sync::Total;

/// The load on a mailbox, or on all of a dispatcher's mailboxes together.
///
/// Choose a capacity from `peak` and `refused`; shed load when `oldest` grows. Once nothing is
/// running, `accepted` equals `handled + discarded + depth`. Totals are brought up to date when a
/// turn ends (on a thread pool, at least every 16 turns), and on bare metal they wrap at 2³².
///
/// The three times are sampled: as often as possible while the dispatcher gets posts more than
/// 50 µs apart, and down to one in 256 as they come faster. Without `std`, where a reading of the
/// clock costs as much as a post, that gap is 50 ms.
///
/// A mailbox's figures start again when it gets another handler. For a dispatcher, counts are
/// sums, removed handlers included; `last_wait` is that of its latest sample; and `peak` and the
/// other times are the worst of any mailbox.
///
/// ```
/// # use postlude_core::*;
/// static KEYS: Mailbox<char, 2> = Mailbox::new();
///
/// let accepted = "abc".chars().filter(|&key| KEYS.post(key).is_ok()).count();
/// let figures = KEYS.figures();
/// assert_eq!((accepted, figures.depth, figures.refused), (2, 2, 1));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Figures {
    /// Slots in all.
    pub capacity: usize,
    /// Messages waiting now.
    pub depth: usize,
    /// Slots promised to completions and permits now.
    pub reserved: usize,
    /// Posts and reservations that were handed back.
    pub refused: u64,
    /// Messages that were accepted and then dropped unhandled.
    #[cfg(feature = "lifecycle")]
    pub discarded: u64,
    /// Panics in the handler, or in a destructor or constructor that the dispatcher ran.
    #[cfg(feature = "lifecycle")]
    pub panicked: u64,
    /// The most slots ever in use at once, waiting or reserved. Exact.
    #[cfg(feature = "figures")]
    pub peak: usize,
    /// Posts, finished completions, and deliveries from timers and flags.
    #[cfg(feature = "figures")]
    pub accepted: u64,
    /// Calls to the handler, those that panicked included.
    #[cfg(feature = "figures")]
    pub handled: u64,
    /// How long the last sampled message waited in the mailbox.
    #[cfg(feature = "figures")]
    pub last_wait: core::time::Duration,
    /// The oldest waiting message has waited at least this long. While the handler is stuck it
    /// grows from one reading to the next.
    #[cfg(feature = "figures")]
    pub oldest: core::time::Duration,
    /// The longest sampled call. [`Options::time_every_call`](crate::Options::time_every_call)
    /// makes it exact.
    #[cfg(feature = "figures")]
    pub slowest_call: core::time::Duration,
}

/// One line of a dispatcher's [list of handlers](crate::Scheduler::handlers).
///
/// ```
/// # use postlude_core::*;
/// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// DISPATCHER.register_with(&INBOX, "logger", |_: u8| {})?;
/// assert!(DISPATCHER.handlers().map(|handler| handler.name).eq(["logger"]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg(feature = "lifecycle")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct HandlerInfo {
    /// The name it was registered under, or else that of its type.
    pub name: &'static str,
    /// Its mailbox's [`id`](crate::Address::id).
    pub mailbox: usize,
    /// It is greater for each handler that the mailbox gets.
    #[doc(hidden)]
    pub generation: u64,
    /// The priority it was registered with.
    pub priority: crate::options::Priority,
    /// Whether it is on hold.
    pub held: bool,
    /// Whether this is a handler's second mailbox, which has a line of its own under the same name.
    pub is_second: bool,
    /// Its mailbox's load.
    pub figures: Figures,
}

/// Every figure of a mailbox or a dispatcher, whichever of them the features make public.
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(feature = "figures"), allow(dead_code, reason = "some are not made public"))]
pub(crate) struct Load {
    pub(crate) capacity: usize,
    pub(crate) depth: usize,
    pub(crate) reserved: usize,
    pub(crate) peak: usize,
    pub(crate) totals: Totals,
    pub(crate) last_wait_nanos: u64,
    pub(crate) oldest_nanos: u64,
}

impl From<Load> for Figures {
    #[inline]
    fn from(load: Load) -> Self {
        Self {
            capacity: load.capacity,
            depth: load.depth,
            reserved: load.reserved,
            refused: load.totals.refused.get(),
            #[cfg(feature = "lifecycle")]
            discarded: load.totals.discarded.get(),
            #[cfg(feature = "lifecycle")]
            panicked: load.totals.panicked.get(),
            #[cfg(feature = "figures")]
            peak: load.peak,
            #[cfg(feature = "figures")]
            accepted: load.totals.accepted.get(),
            #[cfg(feature = "figures")]
            handled: load.totals.handled.get(),
            #[cfg(feature = "figures")]
            last_wait: crate::time::duration(load.last_wait_nanos),
            #[cfg(feature = "figures")]
            oldest: crate::time::duration(load.oldest_nanos),
            #[cfg(feature = "figures")]
            slowest_call: crate::time::duration(load.totals.slowest_call_nanos()),
        }
    }
}

/// What has happened at a mailbox since it got its handler, or at all those that a dispatcher lost.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Totals {
    pub(crate) accepted: Counter<{ FIGURES as usize }>,
    pub(crate) refused: Counter,
    pub(crate) handled: Counter<{ FIGURES as usize }>,
    pub(crate) discarded: Counter<{ LIFECYCLE as usize }>,
    pub(crate) panicked: Counter<{ RECOVERY as usize }>,
    slowest_call_nanos: IfFigures<Packed<u64>>,
}

impl Default for Totals {
    fn default() -> Self {
        Self::ZERO
    }
}

impl Totals {
    pub(crate) const ZERO: Self = Self {
        accepted: Counter::ZERO,
        refused: Counter::ZERO,
        handled: Counter::ZERO,
        discarded: Counter::ZERO,
        panicked: Counter::ZERO,
        slowest_call_nanos: Optional::new(Packed(0)),
    };

    #[inline]
    fn slowest_call_nanos(&self) -> u64 {
        self.slowest_call_nanos.or(Packed(0)).get()
    }

    #[inline]
    pub(crate) fn note_call(&mut self, nanos: u64) {
        if nanos > self.slowest_call_nanos() {
            self.slowest_call_nanos.set(Packed(nanos));
        }
    }

    pub(crate) fn clear(&mut self) {
        // In two parts, or a microcontroller would link `memset`, and run it with interrupts
        // masked.
        self.slowest_call_nanos.set(Packed(core::hint::black_box(0)));
        *self = Self { slowest_call_nanos: self.slowest_call_nanos, ..Self::ZERO };
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.accepted.add(other.accepted.get());
        self.refused.add(other.refused.get());
        self.handled.add(other.handled.get());
        self.discarded.add(other.discarded.get());
        self.panicked.add(other.panicked.get());
        self.note_call(other.slowest_call_nanos());
    }
}

/// The load on a pool.
///
/// ```
/// # use postlude_core::*;
/// static BLOCKS: Pool<u32, 1> = Pool::new();
///
/// let first = BLOCKS.take(1);
/// assert!(first.is_ok() && BLOCKS.take(2).is_err());
/// let figures = BLOCKS.figures();
/// assert_eq!((figures.depth, figures.refused), (1, 1));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct PoolFigures {
    /// Slots in all.
    pub capacity: usize,
    /// Slots in use now.
    pub depth: usize,
    /// Takes that found no slot.
    pub refused: u64,
    /// In a pool of [`Reply`](crate::Reply): outcomes that nobody stayed to read.
    #[cfg(feature = "async")]
    pub discarded: u64,
    /// The most slots ever in use at once.
    #[cfg(feature = "figures")]
    pub peak: usize,
    /// Takes that succeeded.
    #[cfg(feature = "figures")]
    pub accepted: u64,
    /// Slots given back.
    #[cfg(feature = "figures")]
    pub released: u64,
}

/// A wrapping total that takes no room and no time when `KEPT` is 0.
#[derive(Clone, Copy)]
pub(crate) struct Counter<const KEPT: usize = 1>([Total; KEPT]);

impl<const KEPT: usize> Counter<KEPT> {
    pub(crate) const ZERO: Self = Self([0; KEPT]);

    #[inline]
    pub(crate) fn add(&mut self, amount: u64) {
        if let Some(total) = self.0.first_mut() {
            *total = total.wrapping_add(amount as Total);
        }
    }

    #[allow(clippy::useless_conversion, reason = "the width depends on the target")]
    pub(crate) fn get(self) -> u64 {
        self.0.first().map_or(0, |&total| total.into())
    }
}

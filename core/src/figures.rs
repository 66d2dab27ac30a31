//! What mailboxes, pools and dispatchers say about their load.

#[cfg(feature = "figures")]
use core::time::Duration;

/// The load on a mailbox, or on all of a dispatcher's mailboxes together.
///
/// Choose a capacity from `peak` and `refused`; shed load when `oldest` grows. Once nothing is
/// running, `accepted` equals `handled + discarded + depth`. Totals are brought up to date when a
/// turn ends (on a thread pool, at least every 16 turns), and on bare metal they wrap at 2³².
///
/// The three times are sampled, one message at a time: as often as possible while the dispatcher
/// gets posts more than 50 µs apart, and down to one in 256 as they come faster.
///
/// A mailbox's figures start again when it gets another handler. For a dispatcher, counts are
/// sums, removed handlers included, and `peak` and the times are the worst of any mailbox.
///
/// ```
/// # use postlude_core::*;
/// static KEYS: Mailbox<char, 2> = Mailbox::new();
///
/// let accepted = "abc".chars().filter(|&key| KEYS.post(key).is_ok()).count();
/// let figures = KEYS.address().figures();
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
    pub last_wait: Duration,
    /// The oldest waiting message has waited at least this long. While the handler is stuck it
    /// grows from one reading to the next.
    #[cfg(feature = "figures")]
    pub oldest: Duration,
    /// The longest sampled call. [`Options::time_every_call`](crate::Options::time_every_call)
    /// makes it exact.
    #[cfg(feature = "figures")]
    pub slowest_call: Duration,
}

impl Figures {
    pub(crate) const ZERO: Self = Self {
        capacity: 0,
        depth: 0,
        reserved: 0,
        refused: 0,
        #[cfg(feature = "lifecycle")]
        discarded: 0,
        #[cfg(feature = "lifecycle")]
        panicked: 0,
        #[cfg(feature = "figures")]
        peak: 0,
        #[cfg(feature = "figures")]
        accepted: 0,
        #[cfg(feature = "figures")]
        handled: 0,
        #[cfg(feature = "figures")]
        last_wait: Duration::ZERO,
        #[cfg(feature = "figures")]
        oldest: Duration::ZERO,
        #[cfg(feature = "figures")]
        slowest_call: Duration::ZERO,
    };

    #[cfg(feature = "lifecycle")]
    pub(crate) fn absorb(&mut self, other: &Self) {
        self.capacity += other.capacity;
        self.depth += other.depth;
        self.reserved += other.reserved;
        self.refused += other.refused;
        self.discarded += other.discarded;
        self.panicked += other.panicked;
        #[cfg(feature = "figures")]
        {
            self.accepted += other.accepted;
            self.handled += other.handled;
            self.peak = self.peak.max(other.peak);
            self.last_wait = self.last_wait.max(other.last_wait);
            self.oldest = self.oldest.max(other.oldest);
            self.slowest_call = self.slowest_call.max(other.slowest_call);
        }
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
/// let figures = BLOCKS.handle().figures();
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

#[cfg(target_os = "none")]
type Total = u32;
#[cfg(not(target_os = "none"))]
type Total = u64;

/// A wrapping total that takes no room and no time when `KEPT` is 0.
#[derive(Clone, Copy)]
pub(crate) struct Counter<const KEPT: usize = 1>([Total; KEPT]);

/// A total that only the `figures` feature keeps.
pub(crate) type Optional = Counter<{ cfg!(feature = "figures") as usize }>;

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

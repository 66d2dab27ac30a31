//! Everything about a mailbox that does not depend on its message type, and the lock on it.
//!
//! This file only lays the fields out. Each has a type of its own, whose module keeps its
//! invariant, and adds its own methods to [`Locked`].

use core::ptr::NonNull;

use super::admission::Room;
use super::build::{Credits, Cursor, RightOfWay, Ring, Tail};
use super::deadline::Deadline;
use super::lifecycle::registry::Member;
use super::lifecycle::{Generation, Hooks, Life};
use super::liveness::{Mark, MarkedAt, OldBatches};
use super::sampler::{Countdown, Sampler};
use super::scheduler::Scheduler;
use super::source::DueSources;
use super::token::{LaneLinks, Place};
use super::vtable::Installed;
use crate::features::*;
use crate::figures::Totals;
use crate::options::Priority;
use crate::storage::Packed;
use crate::storage::counted::{Borrowed, Counted, Lifetime, Ref};
use crate::storage::inline::Inline;
use crate::sync::atomic::AtomicU8;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::{Guard, Held, Lock, Lockable};
use crate::sync::{AtomicCount, CacheLine, Count, UnsafeCell};
use crate::time::Instant;
use crate::wait_list::WaitList;

/// Two words, even if each is a handle that `lifecycle` has made larger.
pub(crate) type HandlerRoom = Inline<{ 2 * size_of::<usize>() }, { 2 * size_of::<Generation>() }>;

/// The fields are grouped by who writes them, so that posting and handling do not fight over a
/// cache line, and ordered to leave no gaps on a microcontroller. There, a new one is all zeros.
#[repr(C)]
pub(crate) struct Header {
    /// Reached through the token, or under the lock while there is no handler.
    pub(super) handler: HandlerRoom,
    pub(super) lane_links: LaneLinks,
    pub(super) cursor: Cursor,
    /// Names the source whose message is being handled, or is zero.
    pub(super) delivering: IfSources<AtomicCount>,

    _seldom_written: CacheLine,
    capacity: AtomicCount,
    pub(super) attention: super::build::Attention,
    pub(super) right_of_way: RightOfWay,
    /// How many calls a simulator has given it since every rival last had a turn.
    pub(super) calls_in_turn: IfSimulation<AtomicU8>,
    /// How many of the batches that liveness's mark found have not ended.
    pub(super) old_batches: IfHost<OldBatches>,
    /// Written only under the lock, before the handler's first turn.
    pub(super) installed: UnsafeCell<Option<Installed>>,
    /// Those who wait for a free slot.
    pub(crate) room_waiters: IfAsync<WaitList>,
    /// Those who wait for a hold to settle or a removal to finish.
    pub(crate) change_waiters: IfAwaitable<WaitList>,
    /// These two are past the first line of the group, which is all that most calls read.
    lifetime: Lifetime,
    pub(super) credits: Credits,
    #[cfg_attr(not(feature = "liveness"), allow(dead_code, reason = "it is empty"))]
    pub(super) marked_at: IfLiveness<MarkedAt>,

    _written_by_posters: CacheLine,
    pub(super) tail: Tail,
    state: Lock<State>,
    pub(super) member: IfLifecycle<Member>,
    /// When a draining removal gives way to discarding.
    pub(super) drain_limit: IfLifecycle<Deadline>,
}

// SAFETY: each cell is guarded, as its type says, by a lock or by the token. The handler is `Send`,
// or is reached only by the one local runner that registered it.
unsafe impl Send for Header {}
// SAFETY: as for `Send`.
unsafe impl Sync for Header {}

/// What a mailbox's lock guards. What a post touches comes first, to share the lock's cache line.
#[repr(C)]
pub(crate) struct State {
    pub(super) ring: Ring,
    pub(super) room: Room,
    pub(super) token: Place,
    pub(super) priority: Priority,
    pub(super) countdown: IfFigures<Countdown>,
    /// The shard that the token is queued in, or else that of its last runner.
    #[cfg_attr(not(feature = "host"), allow(dead_code, reason = "it is empty"))]
    pub(super) home: IfHost<u8>,
    /// Calls that `totals`, on the next cache line, has yet to count.
    pub(super) unbooked_calls: IfHost<Count>,
    /// As below. On a microcontroller it fills a gap here.
    #[cfg(not(feature = "host"))]
    pub(super) owed_a_call: IfSources<Count>,
    /// Stays after a removal, to count what comes late.
    pub(super) scheduler: Option<Ref<Scheduler>>,
    /// Set while the handler is anything but open and running.
    pub(super) hooks: IfLifecycle<Option<&'static Hooks>>,
    pub(super) totals: Totals,
    pub(super) life: IfLifecycle<Life>,
    /// How many credits were last granted, unless they have been recalled.
    pub(super) granted: IfHost<u8>,
    pub(super) mark: IfLiveness<Mark>,
    /// One past the position of the message that is to go before another source does.
    #[cfg(feature = "host")]
    pub(super) owed_a_call: IfSources<Count>,
    pub(super) due: IfSources<DueSources>,
    pub(super) sampler: IfFigures<Sampler>,
}

/// Proves that a mailbox is locked, and dereferences to its [`State`].
pub(crate) type Locked<'a> = Held<'a, Borrowed<'a, Header>>;
/// A [`Locked`] mailbox that is inside no other lock.
pub(crate) type MailboxGuard<'a> = Guard<'a, Borrowed<'a, Header>>;

impl Header {
    const_fn! {
        /// `start` is the position of the first post.
        pub(super) const fn new(lifetime: Lifetime, start: Count) -> Self {
            let state = State {
                ring: Ring::new(start),
                room: Room::EMPTY,
                token: Place::Nowhere,
                priority: Priority::High,
                owed_a_call: Optional::new(start),
                countdown: Optional::new(Countdown::NEW),
                home: Optional::new(0),
                unbooked_calls: Optional::new(0),
                scheduler: None,
                hooks: Optional::new(None),
                totals: Totals::ZERO,
                due: optional!(SOURCES, DueSources::new()),
                life: Optional::new(Life::NEW),
                granted: Optional::new(0),
                mark: Optional::new(Mark::NONE),
                sampler: Optional::new(Sampler::NEW),
            };
            Self {
                handler: Inline::empty(),
                lane_links: LaneLinks::new(),
                cursor: Cursor::new(start),
                delivering: optional!(SOURCES, AtomicCount::new(0)),
                _seldom_written: CacheLine,
                capacity: AtomicCount::new(0),
                installed: UnsafeCell::new(None),
                attention: super::build::Attention::new(),
                right_of_way: RightOfWay::new(),
                calls_in_turn: optional!(SIMULATION, AtomicU8::new(0)),
                room_waiters: optional!(ASYNC, WaitList::new()),
                change_waiters: optional!(AWAITABLE, WaitList::new()),
                _written_by_posters: CacheLine,
                tail: Tail::new(start),
                state: Lock::new(state),
                member: optional!(LIFECYCLE, Member::new()),
                drain_limit: optional!(LIFECYCLE, Deadline::new()),
                lifetime,
                credits: Credits::new(),
                old_batches: optional!(HOST, OldBatches::new(0)),
                marked_at: optional!(LIVENESS, MarkedAt::new(Packed(Instant::ZERO))),
            }
        }
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.capacity.load(Relaxed) as usize
    }

    #[inline]
    pub(super) fn set_capacity(&self, capacity: usize) {
        // Where there are caches, a needless store would take the line from its readers.
        if !HOST || self.capacity() != capacity {
            self.capacity.store(capacity as Count, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn id(&self) -> usize {
        NonNull::from(self).addr().get()
    }
}

impl<'a> Borrowed<'a, Header> {
    #[inline(always)]
    pub(crate) fn lock(self) -> MailboxGuard<'a> {
        Guard::new(self)
    }

    /// The dispatcher that serves it, or last did.
    #[inline]
    pub(super) fn scheduler(self) -> Option<Ref<Scheduler>> {
        self.lock().scheduler.clone()
    }
}

impl<'a> Locked<'a> {
    #[inline(always)]
    pub(super) fn header(&self) -> Borrowed<'a, Header> {
        self.owner()
    }
}

impl<'a> Lockable<'a> for Borrowed<'a, Header> {
    type Value = State;

    #[inline(always)]
    fn as_lock(self) -> &'a Lock<State> {
        &self.get().state
    }
}

impl Counted for Header {
    #[inline]
    fn lifetime(&self) -> &Lifetime {
        &self.lifetime
    }

    #[cfg(all(feature = "host", feature = "std", not(target_os = "none"), not(loom)))]
    unsafe fn dispose(block: NonNull<Self>) {
        // SAFETY: the caller vouches for it.
        unsafe { super::disposal::free_in_turn(block) }
    }
}

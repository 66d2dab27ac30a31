//! Everything about a mailbox that does not depend on its message type.

use core::ptr::NonNull;

use super::life::Life;
#[cfg(feature = "figures")]
use super::sampler::Sampler;
use crate::dispatcher::{Binding, Wake};
use crate::figures::{Counter, Optional};
use crate::storage::counted::{Borrowed, Counted, Ref, Tenure};
use crate::storage::inline::Inline;
use crate::storage::list::{Link, Links};
#[cfg(feature = "async")]
use crate::sync::WaitList;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicCount, Count, Guard, Lock, Locked, Padded, UnsafeCell};
use crate::{Figures, Priority, Scheduler};

/// What the token's holder must notice between calls. Set under the lock, read without it.
pub(crate) mod attention {
    /// Make no further call: the handler is held, or on its way out.
    pub(crate) const STOP: u8 = 1;
    /// Drop the backlog. Never set without `STOP`.
    pub(crate) const DISCARD: u8 = 2;
    /// A timer or a flag is due.
    pub(crate) const SOURCES: u8 = 4;
}

/// Whether the lock masks interrupts, and features have made the work under it long.
const MASKS_FOR_LONG: bool =
    cfg!(all(target_os = "none", feature = "lifecycle", not(feature = "host")));

/// Two words, aligned for a `u64`.
pub(crate) type HandlerRoom = Inline<[u64; size_of::<usize>().div_ceil(4)]>;

/// Split by who writes it, so that posting and handling do not fight over a cache line.
pub(crate) struct Header {
    back: Padded<Back>,
    pub(crate) front: Padded<Front>,
    pub(crate) notices: Padded<Notices>,
}

// SAFETY: each cell is guarded, as its field says, by a lock or by the token. The handler is
// `Send`, or is reached only by the one local runner that registered it.
unsafe impl Send for Header {}
// SAFETY: as for `Send`.
unsafe impl Sync for Header {}

/// Written by posters.
#[repr(C)]
struct Back {
    /// The position of the next post. Changed only under the lock.
    tail: AtomicCount,
    /// The position of the message whose wait is being measured.
    #[cfg(feature = "figures")]
    sampled: AtomicCount,
    state: Lock<State>,
    tenure: Tenure,
}

/// Written by the token's holder.
pub(crate) struct Front {
    /// The position of the next message to handle.
    head: AtomicCount,
    /// The source whose message is being handled, or zero.
    #[cfg(feature = "sources")]
    pub(crate) delivering: AtomicCount,
    /// Short batches since a pause last made a longer one.
    #[cfg(feature = "host")]
    pub(crate) doubt: AtomicCount,
    /// Guarded by the token, or by the lock while there is no handler.
    pub(crate) seat: UnsafeCell<Seat>,
    pub(crate) handler: HandlerRoom,
    /// Guarded by the ready queue's lock.
    ready: Links<Header>,
}

/// Read by both sides, and seldom written.
pub(crate) struct Notices {
    capacity: AtomicCount,
    #[cfg(any(feature = "lifecycle", feature = "sources"))]
    attention: crate::sync::atomic::AtomicU8,
    /// Those who wait for a free slot.
    #[cfg(feature = "async")]
    pub(crate) room: WaitList,
    /// Those who wait for a hold to settle or a removal to finish.
    #[cfg(all(feature = "async", feature = "lifecycle"))]
    pub(crate) watchers: WaitList,
    /// Guarded by the ready queue's lock, as `serial` is.
    #[cfg(feature = "lifecycle")]
    roster: Links<Header>,
    /// Its rank in the roster.
    #[cfg(feature = "lifecycle")]
    pub(crate) serial: core::cell::Cell<u64>,
}

/// What passes from one holder of the token to the next.
#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub(crate) binding: Option<&'static Binding>,
    /// The slot that `head` is in.
    pub(crate) index: Count,
    /// Sources and posts alternate, so that neither starves the other.
    #[cfg(feature = "sources")]
    pub(crate) posts_first: bool,
    #[cfg(feature = "figures")]
    pub(crate) time_every_call: bool,
    #[cfg(feature = "trace")]
    pub(crate) name: Option<&'static str>,
}

impl Seat {
    /// Moves on to the next slot, and returns the one that it leaves.
    #[inline]
    pub(crate) fn advance(&mut self, header: &Header) -> Count {
        let next = header.following(self.index);
        core::mem::replace(&mut self.index, next)
    }
}

/// What the lock guards. What a post touches comes first, in one cache line with the lock and the
/// tail.
#[repr(C)]
pub(crate) struct State {
    /// The slot that `tail` is in.
    pub(super) index: Count,
    pub(crate) reserved: Count,
    /// A value that `head` once had.
    #[cfg(feature = "figures")]
    pub(super) head_seen: Count,
    #[cfg(feature = "figures")]
    pub(super) peak: Count,
    pub(crate) accepted: Optional,
    /// Stays after a removal, to count what comes late.
    pub(crate) scheduler: Option<Ref<Scheduler>>,
    /// The token is out: queued, or held by a turn.
    pub(crate) scheduled: bool,
    pub(crate) priority: Priority,
    /// Posts to let by before the next sample.
    #[cfg(feature = "figures")]
    pub(super) countdown: u8,
    pub(crate) life: Life,
    #[cfg(feature = "figures")]
    pub(super) sampler: Sampler,
    pub(super) refused: Counter,
    pub(super) handled: Optional,
    #[cfg(feature = "sources")]
    pub(crate) sources: crate::source::Chains,
    #[cfg(any(feature = "lifecycle", feature = "trace"))]
    pub(crate) name: Option<&'static str>,
}

impl Locked for State {}

/// What a new handler brings to its mailbox.
pub(crate) struct Owner {
    pub(crate) scheduler: Ref<Scheduler>,
    pub(crate) binding: &'static Binding,
    pub(crate) options: crate::Options,
}

/// What a turn did.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// Messages taken, whether handled or discarded.
    pub(crate) taken: Count,
    #[cfg(feature = "lifecycle")]
    pub(crate) discarded: Count,
    #[cfg(feature = "lifecycle")]
    pub(crate) panicked: Count,
    /// The turn gave the token back early, to run a concurrent batch.
    #[cfg(feature = "lifecycle")]
    pub(crate) batched: bool,
    #[cfg(feature = "figures")]
    pub(crate) slowest_nanos: u64,
}

impl Tally {
    #[inline]
    pub(crate) fn is_batch(&self) -> bool {
        #[cfg(feature = "lifecycle")]
        return self.batched;
        #[cfg(not(feature = "lifecycle"))]
        false
    }

    #[inline]
    pub(crate) fn handled(&self) -> Count {
        #[cfg(feature = "lifecycle")]
        return self.taken - self.discarded;
        #[cfg(not(feature = "lifecycle"))]
        self.taken
    }
}

impl Header {
    const_fn! {
        pub(super) const fn new(tenure: Tenure, start: Count) -> Self {
            let state = State {
                index: 0,
                reserved: 0,
                #[cfg(feature = "figures")]
                head_seen: start,
                #[cfg(feature = "figures")]
                peak: 0,
                scheduled: false,
                priority: Priority::High,
                accepted: Counter::ZERO,
                life: Life::NEW,
                #[cfg(feature = "figures")]
                countdown: 0,
                #[cfg(feature = "figures")]
                sampler: Sampler::NEW,
                scheduler: None,
                refused: Counter::ZERO,
                handled: Counter::ZERO,
                #[cfg(feature = "sources")]
                sources: crate::source::Chains::EMPTY,
                #[cfg(any(feature = "lifecycle", feature = "trace"))]
                name: None,
            };
            let seat = Seat {
                binding: None,
                index: 0,
                #[cfg(feature = "sources")]
                posts_first: false,
                #[cfg(feature = "figures")]
                time_every_call: false,
                #[cfg(feature = "trace")]
                name: None,
            };
            Self {
                back: Padded(Back {
                    tail: AtomicCount::new(start),
                    #[cfg(feature = "figures")]
                    sampled: AtomicCount::new(start),
                    state: Lock::new(state),
                    tenure,
                }),
                front: Padded(Front {
                    head: AtomicCount::new(start),
                    #[cfg(feature = "sources")]
                    delivering: AtomicCount::new(0),
                    #[cfg(feature = "host")]
                    doubt: AtomicCount::new(0),
                    seat: UnsafeCell::new(seat),
                    handler: Inline::empty(),
                    ready: Links::new(),
                }),
                notices: Padded(Notices {
                    capacity: AtomicCount::new(0),
                    #[cfg(any(feature = "lifecycle", feature = "sources"))]
                    attention: crate::sync::atomic::AtomicU8::new(0),
                    #[cfg(feature = "async")]
                    room: WaitList::new(),
                    #[cfg(all(feature = "async", feature = "lifecycle"))]
                    watchers: WaitList::new(),
                    #[cfg(feature = "lifecycle")]
                    roster: Links::new(),
                    #[cfg(feature = "lifecycle")]
                    serial: core::cell::Cell::new(0),
                }),
            }
        }
    }

    #[inline]
    pub(crate) fn state(&self) -> &Lock<State> {
        &self.back.state
    }

    #[inline]
    pub(crate) fn lock(&self) -> Guard<'_, State> {
        self.back.state.lock()
    }

    /// Lets interrupts in between two parts of a long step.
    #[inline]
    pub(super) fn breathe<'a>(&'a self, state: Guard<'a, State>) -> Guard<'a, State> {
        if MASKS_FOR_LONG {
            drop(state);
            return self.lock();
        }
        state
    }

    #[inline]
    pub(crate) fn capacity(&self) -> Count {
        self.notices.capacity.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_capacity(&self, capacity: Count) {
        // Where there are caches, a needless store would take the line from its readers.
        if cfg!(target_os = "none") || self.capacity() != capacity {
            self.notices.capacity.store(capacity, Relaxed);
        }
    }

    /// The slot after `index`.
    #[inline]
    pub(crate) fn following(&self, index: Count) -> Count {
        if index + 1 == self.capacity() { 0 } else { index + 1 }
    }

    /// The tail, for the token's holder: every message before it is visible.
    #[inline]
    pub(crate) fn published(&self) -> Count {
        self.back.tail.load(Acquire)
    }

    #[inline]
    pub(super) fn tail(&self, _: &State) -> Count {
        self.back.tail.load(Relaxed)
    }

    #[inline]
    pub(super) fn advance_tail(&self, state: &mut State) {
        state.index = self.following(state.index);
        self.back.tail.store(self.tail(state).wrapping_add(1), Release);
    }

    /// The head, for a poster: every slot before it may be written.
    #[inline]
    pub(super) fn vacated(&self) -> Count {
        self.front.head.load(Acquire)
    }

    /// The head: exact for the token's holder, and perhaps behind for anyone else.
    #[inline]
    pub(crate) fn head(&self) -> Count {
        self.front.head.load(Relaxed)
    }

    /// Gives the slots before `head` back to the posters.
    #[inline]
    pub(crate) fn vacate(&self, head: Count) {
        self.front.head.store(head, Release);
    }

    #[inline]
    pub(crate) fn depth(&self, state: &State) -> Count {
        self.tail(state).wrapping_sub(self.head())
    }

    #[cfg(feature = "figures")]
    pub(crate) fn sampled(&self) -> &AtomicCount {
        &self.back.sampled
    }

    #[inline]
    pub(crate) fn attention(&self) -> u8 {
        #[cfg(any(feature = "lifecycle", feature = "sources"))]
        return self.notices.attention.load(Relaxed);
        #[cfg(not(any(feature = "lifecycle", feature = "sources")))]
        0
    }

    #[inline]
    pub(super) fn set_attention(&self, _bits: u8) {
        #[cfg(any(feature = "lifecycle", feature = "sources"))]
        if self.attention() != _bits {
            self.notices.attention.store(_bits, Relaxed);
        }
    }

    pub(super) fn counts(&self, state: &State) -> Figures {
        Figures {
            capacity: self.capacity() as usize,
            depth: self.depth(state) as usize,
            reserved: state.reserved as usize,
            refused: state.refused.get(),
            #[cfg(feature = "lifecycle")]
            discarded: state.life.discarded.get(),
            #[cfg(feature = "lifecycle")]
            panicked: state.life.panicked.get(),
            #[cfg(feature = "figures")]
            peak: state.peak as usize,
            #[cfg(feature = "figures")]
            accepted: state.accepted.get(),
            #[cfg(feature = "figures")]
            handled: state.handled.get(),
            #[cfg(feature = "figures")]
            last_wait: state.sampler.last_wait(),
            #[cfg(feature = "figures")]
            oldest: core::time::Duration::ZERO,
            #[cfg(feature = "figures")]
            slowest_call: state.sampler.slowest_call(),
        }
    }

    pub(crate) fn figures(&self) -> Figures {
        #[cfg(feature = "figures")]
        return self.figures_with_oldest();
        #[cfg(not(feature = "figures"))]
        self.counts(&self.lock())
    }

    /// The dispatcher that serves it, or last did.
    #[cfg(feature = "platform")]
    pub(crate) fn scheduler(&self) -> Option<Ref<Scheduler>> {
        self.lock().scheduler.clone()
    }

    pub(crate) fn id(&self) -> usize {
        NonNull::from(self).addr().get()
    }

    #[cfg(feature = "trace")]
    pub(crate) fn trace(
        &self,
        kind: crate::trace::Kind,
        name: Option<&'static str>,
        position: Option<Count>,
    ) {
        #[allow(clippy::useless_conversion, reason = "the width depends on the target")]
        let sequence = position.map(u32::from);
        let handler = name.unwrap_or_default();
        crate::trace::emit(&crate::trace::Event { kind, mailbox: self.id(), handler, sequence });
    }
}

impl Borrowed<'_, Header> {
    /// Seats `owner`'s handler, which the caller has just put in place.
    #[inline]
    pub(super) fn seat(self, state: &mut State, owner: Owner) -> Option<Ref<Scheduler>> {
        self.front.seat.with_mut(|seat| {
            // SAFETY: there is no handler yet, so the lock guards the seat.
            let seat = unsafe { &mut *seat };
            seat.binding = Some(owner.binding);
            #[cfg(feature = "figures")]
            {
                seat.time_every_call = owner.options.time_every_call;
            }
            #[cfg(feature = "trace")]
            {
                seat.name = owner.options.name;
            }
        });
        #[cfg(any(feature = "lifecycle", feature = "trace"))]
        {
            state.name = owner.options.name;
        }
        state.priority = owner.options.priority;
        state.scheduler.replace(owner.scheduler)
    }

    /// Gives the token back while a concurrent batch still runs. A turn's batches count as one.
    #[cfg(feature = "lifecycle")]
    pub(crate) fn begin_batch(self, first: bool) {
        let mut state = self.lock();
        state.scheduled = false;
        if first {
            state.life.begin_batch();
        }
        #[cfg(feature = "sources")]
        self.front.delivering.store(0, Relaxed);
        let wake = self.reconcile(&mut state);
        drop(state);
        wake.fire();
    }

    /// Books a turn, and gives the token back. The mailbox may be freed as soon as it is unlocked.
    #[inline]
    pub(crate) fn end_turn(self, tally: &Tally) {
        let mut state = self.lock();
        state.book(tally);
        let mut state = self.breathe(state);
        state.scheduled &= tally.is_batch();
        // A ring that seldom holds much then stays within a few slots, which stay in the cache.
        #[cfg(feature = "host")]
        if !tally.is_batch() && self.depth(&state) == 0 {
            state.index = 0;
            // SAFETY: the token guards the seat, and is not given back until below.
            self.front.seat.with_mut(|seat| unsafe { (*seat).index = 0 });
        }
        // The caller goes straight on to the ready queue, so nobody need be woken for this.
        let nobody = |_: &_, _: &mut _| Wake::NONE;
        if MASKS_FOR_LONG && self.depth(&state) > 0 {
            self.reconcile_backlog(&mut state, nobody).fire();
        } else {
            self.reconcile_with(&mut state, nobody).fire();
        }
        #[cfg(feature = "async")]
        if self.has_waiters() {
            let free = self.capacity() - self.depth(&state) - state.reserved;
            let (header, open) = (self.retain(), state.life.is_open());
            drop(state);
            header.notices.room.wake(free as usize);
            header.wake_watchers(!open);
        }
    }

    /// Puts the token where the state says it should be. Call it after every change.
    #[inline]
    pub(crate) fn reconcile(self, state: &mut State) -> Wake {
        self.reconcile_with(state, Wake::for_work)
    }
}

#[cfg(feature = "async")]
impl Header {
    #[inline]
    fn has_waiters(&self) -> bool {
        #[cfg(feature = "lifecycle")]
        if self.notices.watchers.is_occupied() {
            return true;
        }
        self.notices.room.is_occupied()
    }

    /// Tells those who wait that the handler's state has changed.
    pub(crate) fn wake_watchers(&self, closed: bool) {
        if closed {
            self.notices.room.wake_all();
        }
        #[cfg(feature = "lifecycle")]
        self.notices.watchers.wake_all();
    }
}

impl State {
    #[inline]
    pub(super) fn book(&mut self, tally: &Tally) {
        self.handled.add(tally.handled().into());
        #[cfg(feature = "figures")]
        self.sampler.note_call(tally.slowest_nanos);
        #[cfg(feature = "lifecycle")]
        self.life.book(tally);
    }

    #[inline]
    pub(super) fn has_due_source(&self) -> bool {
        #[cfg(feature = "sources")]
        return self.sources.any_due();
        #[cfg(not(feature = "sources"))]
        false
    }
}

impl Counted for Header {
    #[inline]
    fn tenure(&self) -> &Tenure {
        &self.back.tenure
    }
}

/// A mailbox's place in a ready queue.
pub(crate) struct Ready;

impl Link for Ready {
    type Node = Header;

    #[inline]
    fn links(header: &Header) -> &Links<Header> {
        &header.front.ready
    }
}

/// A mailbox's place in its dispatcher's roster.
#[cfg(feature = "lifecycle")]
pub(crate) struct Enrolled;

#[cfg(feature = "lifecycle")]
impl Link for Enrolled {
    type Node = Header;

    fn links(header: &Header) -> &Links<Header> {
        &header.notices.roster
    }
}

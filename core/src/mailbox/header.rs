//! Everything about a mailbox that does not depend on its message type.

use core::ptr::NonNull;

use super::State;
use crate::Figures;
use crate::dispatcher::Binding;
use crate::storage::counted::{Counted, Tenure};
use crate::storage::inline::Inline;
use crate::storage::list::{Link, Links};
#[cfg(feature = "async")]
use crate::sync::WaitList;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicCount, Count, Guard, Lock, Padded, UnsafeCell};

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
pub(super) const MASKS_FOR_LONG: bool =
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

impl Header {
    const_fn! {
        pub(super) const fn new(tenure: Tenure, start: Count) -> Self {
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
                    state: Lock::new(State::new(start)),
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
    pub(crate) fn scheduler(&self) -> Option<crate::storage::counted::Ref<crate::Scheduler>> {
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

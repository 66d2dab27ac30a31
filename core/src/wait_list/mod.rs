//! Any number of waiting futures, linked through their own memory.
//!
//! A waiter joins the list and then checks its condition under the lock that guards it. Whoever
//! changes the condition looks at the list after taking that same lock. So one sees the other.

mod attempt;
#[cfg(feature = "async")]
#[cfg_attr(not(feature = "host"), path = "no_claims.rs")]
mod claims;

use core::cell::Cell;
use core::marker::PhantomPinned;
use core::pin::{Pin, pin};
use core::ptr::NonNull;
use core::task::Waker;

pub(crate) use attempt::Attempt;

use crate::features::{HOST, IfHost, Optional};
use crate::storage::hook::OnDemand;
use crate::storage::list::{Links, List};
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::lock::{Lock, MASKS_INTERRUPTS};
use crate::sync::{AtomicCount, Count};
use crate::unwind::{CATCHES, shield};

/// Whoever wakes a waiter has more to do, which a waker's panic must not cut short.
#[inline(always)]
pub(crate) fn wake(waker: Waker) {
    shield(|| waker.wake());
}

/// The same goes for its destructor.
#[inline(always)]
pub(crate) fn discard(waker: Option<Waker>) {
    shield(|| drop(waker));
}

pub(crate) struct WaitList {
    nodes: Lock<List<Node>>,
    /// Spares those who look a spin lock. A critical section costs too little to be worth the room.
    occupied: Optional<AtomicBool, { !MASKS_INTERRUPTS as usize }>,
    /// How many waiters have a claim. The lock on what they wait for guards it.
    claims: IfHost<AtomicCount>,
}

/// The slots of a mailbox or a pool, as a waiter sees them. `claims.rs` says what a claim is.
#[cfg(feature = "async")]
#[cfg_attr(not(feature = "host"), allow(dead_code, reason = "nobody claims"))]
pub(crate) trait Slots {
    type Taken;

    /// Returns `None` to go on waiting. Anything else ends the caller's claim, if it has one.
    fn try_take(&self, attempt: Attempt) -> Option<Self::Taken>;
    fn claim(&self);
    fn withdraw_claim(&self);
}

/// There is nobody to wake until some future has waited.
static WAKING: OnDemand<Code> = OnDemand::new();
static CODE: Code =
    Code { wake: WaitList::wake, wake_all: WaitList::wake_all, pick: WaitList::pick };

struct Code {
    wake: fn(&WaitList, usize),
    wake_all: fn(&WaitList),
    pick: fn(&WaitList) -> Option<Waker>,
}

/// Every field is guarded by the list's lock.
#[repr(C)]
struct Node {
    links: Links,
    waker: Cell<Option<Waker>>,
    /// Was picked by a wake-up that it has not acted on yet.
    picked: Cell<bool>,
    /// Has come back from a wake-up, so it has a claim or is about to make one.
    insists: IfHost<Cell<bool>>,
    _pinned: PhantomPinned,
}

// SAFETY: a node's fields are only touched under its list's lock, and a `Waker` is `Send`.
unsafe impl Send for Node {}
// SAFETY: as for `Send`.
unsafe impl Sync for Node {}

impl WaitList {
    const_fn! {
        pub(crate) const fn new() -> Self {
            let occupied = optional!(!MASKS_INTERRUPTS, AtomicBool::new(false));
            let claims = optional!(HOST, AtomicCount::new(0));
            Self { nodes: Lock::new(List::new()), occupied, claims }
        }
    }

    #[inline]
    fn is_occupied(&self) -> bool {
        match self.occupied.get() {
            Some(occupied) => occupied.load(Ordering::Relaxed),
            None => !self.nodes.lock().is_empty(),
        }
    }

    /// `nodes` are its own, and have just been changed.
    #[inline]
    fn publish(&self, nodes: &List<Node>) {
        if let Some(occupied) = self.occupied.get() {
            occupied.store(!nodes.is_empty(), Ordering::Relaxed);
        }
    }

    /// Waits until `check` gives a value.
    #[cfg(feature = "async")]
    async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        use core::future::poll_fn;
        use core::task::Poll;

        if let Some(value) = check() {
            return value;
        }
        let waiter = pin!(Waiter::new(self));
        poll_fn(|cx| {
            waiter.as_ref().join(Some(cx.waker().clone()));
            check().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn pick(&self) -> Option<Waker> {
        while self.is_occupied() {
            if let Some(waker) = self.unlink_first(true) {
                return Some(waker);
            }
        }
        None
    }

    /// Wakes up to `count` waiters.
    #[cold]
    fn wake(&self, count: usize) {
        core::iter::from_fn(|| self.pick()).take(count).for_each(wake);
    }

    /// Wakes those that wait now, and not those that come back meanwhile.
    #[cold]
    fn wake_all(&self) {
        let end = pin!(Waiter::new(self));
        end.as_ref().join(None);
        while end.is_linked() {
            if let Some(waker) = self.unlink_first(false) {
                wake(waker);
            }
        }
    }

    fn unlink_first(&self, picked: bool) -> Option<Waker> {
        let mut nodes = self.nodes.lock();
        let node = nodes.pop_front()?;
        self.publish(&nodes);
        // SAFETY: its owner takes this lock before it lets the node go.
        let node = unsafe { node.as_ref() };
        let waker = node.waker.take();
        node.picked.set(picked && waker.is_some());
        waker
    }
}

#[cfg(all(feature = "host", not(loom)))]
impl WaitList {
    pub(crate) fn bare_lock(&self) -> crate::sync::lock::BareLock<'_> {
        self.nodes.bare()
    }

    /// Empties it, and neither calls nor drops a waker.
    pub(crate) fn forget_waiters(&self) {
        while self.is_occupied() {
            core::mem::forget(self.unlink_first(false));
        }
    }
}

/// A wait list that a feature may have left out. Then nobody waits in it.
impl<const ON: usize> Optional<WaitList, ON> {
    /// The list and the code for it, if anyone waits.
    #[inline(always)]
    fn occupied(&self) -> Option<(&WaitList, &'static Code)> {
        let (list, code) = (self.get()?, WAKING.get(&CODE)?);
        list.is_occupied().then_some((list, code))
    }

    #[inline]
    pub(crate) fn is_occupied(&self) -> bool {
        self.occupied().is_some()
    }

    /// Picks the longest waiter, for the caller to wake once it holds no lock.
    #[inline]
    pub(crate) fn pick(&self) -> Option<Waker> {
        self.occupied().and_then(|(list, code)| (code.pick)(list))
    }

    #[inline]
    pub(crate) fn wake(&self, count: usize) {
        if let Some((list, code)) = self.occupied() {
            (code.wake)(list, count);
        }
    }

    #[inline]
    pub(crate) fn wake_all(&self) {
        if let Some((list, code)) = self.occupied() {
            (code.wake_all)(list);
        }
    }

    /// How many free slots are for claimants only.
    #[inline(always)]
    pub(crate) fn claims(&self) -> Count {
        if HOST { self.claims.load(Ordering::Relaxed) } else { 0 }
    }

    /// Adds a claim or takes one away, under the lock on the slots.
    #[inline]
    pub(crate) fn change_claims(&self, by: i8) {
        self.claims.store(self.claims().saturating_add_signed(by.into()), Ordering::Relaxed);
    }

    /// Whether any claimant may be asleep. If one is, it is first in the list.
    #[cold]
    pub(crate) fn has_sleeping_claimant(&self) -> bool {
        let nodes = self.nodes.lock();
        // SAFETY: a node's owner takes this lock before it lets the node go.
        nodes.first().is_some_and(|node| Cell::get(&unsafe { node.as_ref() }.insists))
    }
}

#[cfg(feature = "async")]
impl Optional<WaitList, 1> {
    pub(crate) fn until<T>(&self, check: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
        WAKING.link(&CODE);
        self.0[0].until(check)
    }
}

struct Waiter<'a> {
    list: &'a WaitList,
    node: Node,
}

impl<'a> Waiter<'a> {
    fn new(list: &'a WaitList) -> Self {
        let node = Node {
            links: Links::new(),
            waker: Cell::new(None),
            picked: Cell::new(false),
            insists: optional!(HOST, Cell::new(false)),
            _pinned: PhantomPinned,
        };
        Self { list, node }
    }

    /// Returns whether it had been picked.
    fn join(self: Pin<&Self>, waker: Option<Waker>) -> bool {
        let mut nodes = self.list.nodes.lock();
        let previous = self.node.waker.replace(waker);
        // One that was picked keeps its place, in case someone else has got there first.
        let picked = self.node.picked.replace(false);
        let keeps_place = self.node.insists.get().map_or(picked, |insists| {
            insists.set(insists.get() || picked);
            insists.get()
        });
        let push = if keeps_place { List::push_front } else { List::push_back };
        if !self.node.links.is_linked() {
            // SAFETY: it is in no list, it is pinned, and `drop` unlinks it.
            unsafe { push(&mut nodes, NonNull::from(&self.node)) };
            self.list.publish(&nodes);
        }
        drop(nodes);
        discard(previous);
        picked
    }

    fn is_linked(&self) -> bool {
        let _nodes = self.list.nodes.lock();
        self.node.links.is_linked()
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut nodes = self.list.nodes.lock();
        if self.node.links.is_linked() {
            // SAFETY: this is the only list that it ever joins.
            unsafe { nodes.remove(NonNull::from(&self.node)) };
            self.list.publish(&nodes);
        }
        let unused = self.node.picked.get();
        drop(nodes);
        if CATCHES {
            discard(self.node.waker.take());
        }
        if unused {
            self.list.wake(1);
        }
    }
}

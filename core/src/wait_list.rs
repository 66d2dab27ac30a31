//! Any number of waiting futures, linked through their own memory.
//!
//! A waiter joins the list and then checks its condition under the lock that guards it. Whoever
//! changes the condition looks at the list after taking that same lock. So one sees the other.

use core::cell::Cell;
use core::marker::PhantomPinned;
use core::pin::{Pin, pin};
use core::ptr::NonNull;
use core::task::Waker;

use crate::features::Optional;
use crate::storage::hook::OnDemand;
use crate::storage::list::{Links, List};
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::lock::{Lock, MASKS_INTERRUPTS};

pub(crate) struct WaitList {
    nodes: Lock<List<Node>>,
    /// Spares those who look a spin lock. A critical section costs too little to be worth the room.
    occupied: Optional<AtomicBool, { !MASKS_INTERRUPTS as usize }>,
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
            Self { nodes: Lock::new(List::new()), occupied }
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
        core::iter::from_fn(|| self.pick()).take(count).for_each(Waker::wake);
    }

    /// Wakes those that wait now, and not those that come back meanwhile.
    #[cold]
    fn wake_all(&self) {
        let end = pin!(Waiter::new(self));
        end.as_ref().join(None);
        while end.is_linked() {
            if let Some(waker) = self.unlink_first(false) {
                waker.wake();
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
            _pinned: PhantomPinned,
        };
        Self { list, node }
    }

    fn join(self: Pin<&Self>, waker: Option<Waker>) {
        let mut nodes = self.list.nodes.lock();
        let previous = self.node.waker.replace(waker);
        // One that was picked keeps its place, in case someone else has got there first.
        let push = if self.node.picked.replace(false) { List::push_front } else { List::push_back };
        if !self.node.links.is_linked() {
            // SAFETY: it is in no list, it is pinned, and `drop` unlinks it.
            unsafe { push(&mut nodes, NonNull::from(&self.node)) };
            self.list.publish(&nodes);
        }
        drop(nodes);
        drop(previous);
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
        if unused {
            self.list.wake(1);
        }
    }
}

//! An intrusive, circular, doubly linked FIFO. Every operation is O(1), and empty is all zeros.

use core::cell::Cell;
use core::ptr::NonNull;

/// A node's place in one list. Whatever guards that list guards this too.
pub(crate) struct Links<T> {
    next: Cell<Option<NonNull<T>>>,
    previous: Cell<Option<NonNull<T>>>,
}

impl<T> Links<T> {
    pub(crate) const fn new() -> Self {
        Self { next: Cell::new(None), previous: Cell::new(None) }
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.next.get().is_some()
    }
}

/// Names which of a node's [`Links`] a list uses.
pub(crate) trait Link {
    type Node;

    fn links(node: &Self::Node) -> &Links<Self::Node>;
}

pub(crate) struct List<L: Link> {
    first: Option<NonNull<L::Node>>,
}

// SAFETY: the list is a set of shared references to its nodes.
unsafe impl<L: Link> Send for List<L> where L::Node: Sync {}

impl<L: Link> List<L> {
    pub(crate) const fn new() -> Self {
        Self { first: None }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub(crate) fn first(&self) -> Option<NonNull<L::Node>> {
        self.first
    }

    /// # Safety
    ///
    /// `node` is in this list.
    pub(crate) unsafe fn after(&self, node: NonNull<L::Node>) -> Option<NonNull<L::Node>> {
        // SAFETY: nodes are valid while they are in the list.
        let next = L::links(unsafe { node.as_ref() }).next.get();
        next.filter(|_| next != self.first)
    }

    /// # Safety
    ///
    /// `node` is in no list by these links, and stays valid and in place until it is unlinked.
    #[inline]
    pub(crate) unsafe fn push_back(&mut self, node: NonNull<L::Node>) {
        // SAFETY: the caller vouches for `node`; the others are in the list, where both links are
        // always set.
        unsafe {
            let (first, last) = match self.first {
                Some(first) => (first, L::links(first.as_ref()).previous.get().unwrap_unchecked()),
                None => (*self.first.insert(node), node),
            };
            Self::join(last, node);
            Self::join(node, first);
        }
    }

    /// # Safety
    ///
    /// As for [`push_back`](Self::push_back).
    pub(crate) unsafe fn push_front(&mut self, node: NonNull<L::Node>) {
        // SAFETY: the caller vouches for `node`.
        unsafe { self.push_back(node) };
        self.first = Some(node);
    }

    /// # Safety
    ///
    /// `node` is in this list.
    #[inline]
    pub(crate) unsafe fn remove(&mut self, node: NonNull<L::Node>) {
        // SAFETY: `node` and its neighbours are in the list, so they are valid and both their
        // links are set.
        unsafe {
            let links = L::links(node.as_ref());
            let next = links.next.take().unwrap_unchecked();
            if next == node {
                self.first = None;
                return;
            }
            Self::join(links.previous.get().unwrap_unchecked(), next);
            if self.first == Some(node) {
                self.first = Some(next);
            }
        }
    }

    #[inline]
    pub(crate) fn pop_front(&mut self) -> Option<NonNull<L::Node>> {
        let first = self.first?;
        // SAFETY: the first node is in this list.
        unsafe { self.remove(first) };
        Some(first)
    }

    /// # Safety
    ///
    /// Both nodes are valid.
    #[inline]
    unsafe fn join(earlier: NonNull<L::Node>, later: NonNull<L::Node>) {
        // SAFETY: the caller vouches for both.
        unsafe {
            L::links(earlier.as_ref()).next.set(Some(later));
            L::links(later.as_ref()).previous.set(Some(earlier));
        }
    }
}

//! An intrusive, circular, doubly linked list. Every operation is O(1), and empty is all zeros.
//!
//! Links point at links, so all lists share one copy of the code, whatever their nodes are.

use core::cell::Cell;
use core::marker::PhantomData;
use core::ptr::NonNull;

/// A node's place in one list. Whatever guards that list guards this too.
pub(crate) struct Links {
    next: Cell<Option<NonNull<Links>>>,
    previous: Cell<Option<NonNull<Links>>>,
}

impl Links {
    pub(crate) const fn new() -> Self {
        Self { next: Cell::new(None), previous: Cell::new(None) }
    }

    #[inline]
    pub(crate) fn is_linked(&self) -> bool {
        self.next.get().is_some()
    }
}

/// A list of `T`s, through the [`Links`] that are `OFFSET` bytes into each.
pub(crate) struct List<T, const OFFSET: usize = 0> {
    first: Option<NonNull<Links>>,
    nodes: PhantomData<*const T>,
}

// SAFETY: the list is a set of shared references to its nodes.
unsafe impl<T: Sync, const OFFSET: usize> Send for List<T, OFFSET> {}

impl<T, const OFFSET: usize> List<T, OFFSET> {
    pub(crate) const fn new() -> Self {
        Self { first: None, nodes: PhantomData }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// Whether both are empty, in one test.
    #[inline(always)]
    pub(crate) fn are_empty(&self, other: &Self) -> bool {
        let address = |list: &Self| list.first.map_or(0, |first| first.addr().get());
        address(self) | address(other) == 0
    }

    #[inline]
    pub(crate) fn first(&self) -> Option<NonNull<T>> {
        // SAFETY: these are the links of a node in the list.
        self.first.map(|links| unsafe { Self::node(links) })
    }

    #[inline]
    pub(crate) fn last(&self) -> Option<NonNull<T>> {
        // SAFETY: the first node is in the list.
        self.first().map(|first| unsafe { Self::previous(first) })
    }

    /// The node before `node`, or the last if that is the first.
    ///
    /// # Safety
    ///
    /// `node` is in a list of this type, which the caller has the use of.
    #[inline]
    pub(crate) unsafe fn previous(node: NonNull<T>) -> NonNull<T> {
        // SAFETY: nodes are valid while they are in the list, where both links are always set.
        unsafe { Self::node(Self::links(node).as_ref().previous.get().unwrap_unchecked()) }
    }

    /// # Safety
    ///
    /// `node` is in this list.
    #[inline]
    pub(crate) unsafe fn after(&self, node: NonNull<T>) -> Option<NonNull<T>> {
        // SAFETY: nodes are valid while they are in the list.
        unsafe {
            let next = Self::links(node).as_ref().next.get().unwrap_unchecked();
            (Some(next) != self.first).then(|| Self::node(next))
        }
    }

    /// # Safety
    ///
    /// `node` has [`Links`] at `OFFSET`, which are in no list. It stays valid and in place until it
    /// is removed.
    #[inline]
    pub(crate) unsafe fn push_back(&mut self, node: NonNull<T>) {
        // SAFETY: the caller vouches for `node`.
        unsafe { push_back(&mut self.first, Self::links(node)) }
    }

    /// # Safety
    ///
    /// As for [`push_back`](Self::push_back).
    #[inline]
    pub(crate) unsafe fn push_front(&mut self, node: NonNull<T>) {
        // SAFETY: the caller vouches for `node`. In a circle, the last place is before the first.
        unsafe {
            self.push_back(node);
            self.rotate_to(node);
        }
    }

    /// Makes `node` the first, and keeps the order of the circle.
    ///
    /// # Safety
    ///
    /// `node` is in this list.
    #[inline(always)]
    pub(crate) unsafe fn rotate_to(&mut self, node: NonNull<T>) {
        // SAFETY: the caller vouches for `node`.
        self.first = Some(unsafe { Self::links(node) });
    }

    /// Moves `node` to just before `later`.
    ///
    /// # Safety
    ///
    /// They are different nodes of this list, and neither is the first.
    #[cfg(not(feature = "host"))]
    #[inline]
    pub(crate) unsafe fn move_before(&mut self, node: NonNull<T>, later: NonNull<T>) {
        // SAFETY: `later` is in the circle, so the back of a list that began there is before it.
        unsafe {
            self.remove(node);
            push_back(&mut Some(Self::links(later)), Self::links(node));
        }
    }

    /// # Safety
    ///
    /// `node` is in this list.
    #[inline]
    pub(crate) unsafe fn remove(&mut self, node: NonNull<T>) {
        // SAFETY: the caller vouches for `node`.
        unsafe { remove(&mut self.first, Self::links(node)) }
    }

    #[inline]
    pub(crate) fn pop_front(&mut self) -> Option<NonNull<T>> {
        let first = self.first()?;
        // SAFETY: the first node is in this list.
        unsafe { self.remove(first) };
        Some(first)
    }

    /// # Safety
    ///
    /// `node` is valid, and has its links at `OFFSET`.
    #[inline(always)]
    unsafe fn links(node: NonNull<T>) -> NonNull<Links> {
        // SAFETY: the offset is within the node.
        unsafe { node.byte_add(OFFSET).cast() }
    }

    /// # Safety
    ///
    /// `links` came from [`links`](Self::links).
    #[inline(always)]
    unsafe fn node(links: NonNull<Links>) -> NonNull<T> {
        // SAFETY: this undoes the offset.
        unsafe { links.byte_sub(OFFSET).cast() }
    }
}

/// # Safety
///
/// As for [`List::push_back`].
#[cfg_attr(feature = "host", inline)]
#[cfg_attr(not(feature = "host"), inline(never))]
unsafe fn push_back(first: &mut Option<NonNull<Links>>, node: NonNull<Links>) {
    // SAFETY: the caller vouches for `node`; the others are in the list, where both links are set.
    unsafe {
        debug_assert!(!node.as_ref().is_linked());
        node.as_ref().previous.set(Some(node));
        let first = *first.get_or_insert(node);
        join(first.as_ref().previous.get().unwrap_unchecked(), node);
        join(node, first);
    }
}

/// # Safety
///
/// As for [`List::remove`].
#[cfg_attr(feature = "host", inline)]
#[cfg_attr(not(feature = "host"), inline(never))]
unsafe fn remove(first: &mut Option<NonNull<Links>>, node: NonNull<Links>) {
    // SAFETY: `node` and its neighbours are in the list, so they are valid and their links are set.
    unsafe {
        debug_assert!(node.as_ref().is_linked());
        let next = node.as_ref().next.get().unwrap_unchecked();
        join(node.as_ref().previous.get().unwrap_unchecked(), next);
        node.as_ref().next.set(None);
        if *first == Some(node) {
            *first = (next != node).then_some(next);
        }
    }
}

/// # Safety
///
/// Both are valid.
#[inline(always)]
unsafe fn join(earlier: NonNull<Links>, later: NonNull<Links>) {
    // SAFETY: the caller vouches for both.
    unsafe {
        earlier.as_ref().next.set(Some(later));
        later.as_ref().previous.set(Some(earlier));
    }
}

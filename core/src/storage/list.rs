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
        unsafe { Self::node(before(Self::links(node))) }
    }

    /// # Safety
    ///
    /// `node` is in this list.
    #[inline]
    pub(crate) unsafe fn after(&self, node: NonNull<T>) -> Option<NonNull<T>> {
        // SAFETY: nodes are valid while they are in the list.
        unsafe {
            let next = behind(Self::links(node));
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
        // SAFETY: both are in the list, and so are their neighbours.
        unsafe {
            let (node, later) = (Self::links(node), Self::links(later));
            join(before(node), behind(node));
            join(before(later), node);
            join(node, later);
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

    #[inline(always)]
    pub(crate) fn pop_front(&mut self) -> Option<NonNull<T>> {
        let first = self.first?;
        // SAFETY: the first node is in this list, and so are its neighbours.
        unsafe {
            let next = unlink(first);
            self.first = (next != first).then_some(next);
            Some(Self::node(first))
        }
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

/// Nodes that are in no list, last in, first out. Each starts with [`Links`], which still seem
/// free.
pub(crate) struct Stack<T>(Option<NonNull<T>>);

impl<T> Stack<T> {
    pub(crate) const fn new() -> Self {
        Self(None)
    }

    /// # Safety
    ///
    /// `node` starts with links that are free. It stays valid, and they unused, until it is popped.
    #[inline(always)]
    pub(crate) unsafe fn push(&mut self, node: NonNull<T>) {
        let below = self.0.replace(node).map(NonNull::cast);
        // SAFETY: the caller vouches for `node`.
        unsafe { node.cast::<Links>().as_ref() }.previous.set(below);
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<NonNull<T>> {
        let node = self.0?;
        // SAFETY: `push`'s caller vouched for it.
        self.0 = unsafe { node.cast::<Links>().as_ref() }.previous.get().map(NonNull::cast);
        Some(node)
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
        join(before(first), node);
        join(node, first);
    }
}

/// # Safety
///
/// As for [`List::remove`].
#[cfg_attr(feature = "host", inline)]
#[cfg_attr(not(feature = "host"), inline(never))]
unsafe fn remove(first: &mut Option<NonNull<Links>>, node: NonNull<Links>) {
    // SAFETY: the caller vouches for `node`.
    let next = unsafe { unlink(node) };
    if *first == Some(node) {
        *first = (next != node).then_some(next);
    }
}

/// Takes `node` out of its circle, and returns what came after it.
///
/// # Safety
///
/// It is in a list, which the caller has the use of.
#[inline(always)]
unsafe fn unlink(node: NonNull<Links>) -> NonNull<Links> {
    // SAFETY: so it and its neighbours are valid.
    unsafe {
        debug_assert!(node.as_ref().is_linked());
        let next = behind(node);
        join(before(node), next);
        node.as_ref().next.set(None);
        next
    }
}

/// # Safety
///
/// As for [`unlink`].
#[inline(always)]
unsafe fn before(node: NonNull<Links>) -> NonNull<Links> {
    // SAFETY: in a list, both links are always set.
    unsafe { node.as_ref().previous.get().unwrap_unchecked() }
}

/// # Safety
///
/// As for [`unlink`].
#[inline(always)]
unsafe fn behind(node: NonNull<Links>) -> NonNull<Links> {
    // SAFETY: as in `before`.
    unsafe { node.as_ref().next.get().unwrap_unchecked() }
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

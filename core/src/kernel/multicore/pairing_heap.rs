//! Deadlines in a heap that is linked through the deadlines themselves, and so is never full.
//!
//! Each has a list of children, none of which is earlier than it. Adding one takes constant time,
//! and removing one takes about the logarithm of their number, averaged over many.

use core::cell::Cell;
use core::ptr::NonNull;

use super::heap::StoreSlot;
use crate::kernel::deadline::Deadline;
use crate::storage::list::List;

type Node = NonNull<Deadline>;

/// A deadline's place in the heap. Its own links join it to its siblings.
pub(super) struct Family {
    parent: Cell<Option<Node>>,
    children: Cell<List<Deadline>>,
}

impl Family {
    pub(super) const fn new() -> Self {
        Self { parent: Cell::new(None), children: Cell::new(List::new()) }
    }

    fn with_children(&self, change: impl FnOnce(&mut List<Deadline>)) {
        let mut children = self.children.replace(List::new());
        change(&mut children);
        self.children.set(children);
    }
}

pub(super) struct PairingHeap {
    root: Option<Node>,
}

impl PairingHeap {
    pub(super) const fn new() -> Self {
        Self { root: None }
    }

    #[inline]
    pub(super) fn first(&self) -> Option<StoreSlot> {
        // SAFETY: deadlines are valid while they are in the heap.
        self.root.map(|root| unsafe { StoreSlot::of(root) })
    }

    /// # Safety
    ///
    /// `node` has free links, and stays valid until it is removed.
    pub(super) unsafe fn insert(&mut self, node: Node) {
        // SAFETY: the caller vouches for `node`, which is a heap by itself.
        self.root = Some(self.root.map_or(node, |root| unsafe { meld(root, node) }));
    }

    /// # Safety
    ///
    /// `node` is valid, and is in this heap or in none.
    #[inline]
    pub(super) unsafe fn remove(&mut self, node: Node) {
        // SAFETY: the caller vouches for `node`. Its parent and its children are in the heap, and
        // each child that leaves the list is the root of a heap of its own.
        unsafe {
            match family(node).parent.take() {
                Some(parent) => family(parent).with_children(|siblings| siblings.remove(node)),
                None if self.root == Some(node) => self.root = None,
                None => return,
            }
            let mut orphans = family(node).children.replace(List::new());
            while let Some(first) = orphans.pop_front() {
                family(first).parent.set(None);
                match orphans.pop_front() {
                    Some(second) => orphans.push_back(meld(first, second)),
                    None => self.insert(first),
                }
            }
        }
    }
}

/// # Safety
///
/// `node` is valid for as long as the result is used.
unsafe fn family<'a>(node: Node) -> &'a Family {
    // SAFETY: the caller vouches for it.
    unsafe { &node.as_ref().rank.family }
}

/// Makes the later of two roots a child of the earlier, which it returns.
///
/// # Safety
///
/// Both are valid, and have free links.
unsafe fn meld(one: Node, other: Node) -> Node {
    // SAFETY: the caller vouches for both.
    unsafe {
        let one_is_first = StoreSlot::of(one).precedes(&StoreSlot::of(other));
        let (parent, child) = if one_is_first { (one, other) } else { (other, one) };
        family(child).parent.set(Some(parent));
        family(parent).with_children(|children| children.push_front(child));
        parent
    }
}

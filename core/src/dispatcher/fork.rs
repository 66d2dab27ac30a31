//! The list of the process's dispatchers on the heap, and bringing them through a `fork`.
//!
//! A child has only the thread that forked, so a lock that any other held would stay held, over data
//! that is half changed. That thread therefore takes every lock of every listed dispatcher first.
//! The child then makes its copies [inert](crate::kernel::lifecycle::fork), by means that a post and
//! a turn look at anyway, so neither pays for this.
//!
//! Each kind of lock is taken for all dispatchers before the next kind. A mailbox can move between
//! two of them, so one thread may hold one's lock while it waits for the other's.

use core::cell::UnsafeCell;
use core::mem::{self, offset_of};
use core::ptr::NonNull;

use crate::kernel::lifecycle::fork::HeldMailboxes;
use crate::kernel::scheduler::Scheduler;
use crate::storage::counted::Borrowed;
use crate::storage::list::{Links, List};
use crate::sync::lock::{Guard, Lock, back_off};

/// How a dispatcher's block on the heap starts.
#[repr(C)]
pub(super) struct Listed {
    scheduler: Scheduler,
    links: Links,
    held: HeldMailboxes,
}

// SAFETY: any thread may use a scheduler, and the list's lock guards the rest.
unsafe impl Sync for Listed {}

type Dispatchers = List<Listed, { offset_of!(Listed, links) }>;
type ListGuard = Guard<'static, &'static Lock<Dispatchers>>;

/// It keeps none alive: each leaves before it is freed. Its lock comes before all others.
static DISPATCHERS: Lock<Dispatchers> = Lock::new(List::new());

/// Where the list's guard waits during a fork.
struct Parked(UnsafeCell<Option<ListGuard>>);

// SAFETY: only the thread that holds the list's lock touches it.
unsafe impl Sync for Parked {}

static PARKED: Parked = Parked(UnsafeCell::new(None));

impl Listed {
    pub(super) fn new(scheduler: Scheduler) -> Self {
        Self { scheduler, links: Links::new(), held: HeldMailboxes::none() }
    }

    /// # Safety
    ///
    /// The block starts with a `Listed` that is in no list, and is given to `remove` before it is
    /// freed.
    pub(super) unsafe fn add(block: Borrowed<'_, Scheduler>) {
        // SAFETY: the caller vouches that it is free to be linked, and valid while it is.
        unsafe { DISPATCHERS.lock().push_back(block.as_raw().cast()) }
    }

    /// # Safety
    ///
    /// The block was given to `add`, and not to this since.
    pub(super) unsafe fn remove(block: Borrowed<'_, Scheduler>) {
        // SAFETY: the caller vouches that it is in the list.
        unsafe { DISPATCHERS.lock().remove(block.as_raw().cast()) }
    }
}

fn nodes(list: &Dispatchers) -> impl Iterator<Item = NonNull<Listed>> {
    // SAFETY: each came from the list, which cannot change while it is borrowed.
    core::iter::successors(list.first(), |&node| unsafe { list.after(node) })
}

fn each(list: &Dispatchers) -> impl Iterator<Item = &Listed> {
    // SAFETY: a dispatcher is not freed while it is in the list.
    nodes(list).map(|node| unsafe { node.as_ref() })
}

/// Takes the locks of every dispatcher on the heap, and of their mailboxes, ahead of a `fork`. It
/// takes time in proportion to the number of handlers. `postlude-std` has the C library call it.
///
/// # Safety
///
/// The same thread calls [`after_fork`] before it uses this library again. It is not in a signal
/// handler that has interrupted this library.
#[doc(hidden)]
pub unsafe fn before_fork() {
    let list = DISPATCHERS.lock();
    each(&list).for_each(|it| it.scheduler.hold_deadlines());
    // Only a registry says which mailboxes there are, and its lock comes after theirs. So they are
    // only tried, and the registries are let go for whoever has one of them.
    for attempt in 0.. {
        each(&list).for_each(|it| it.scheduler.hold_registry());
        // SAFETY: the registries were just taken, and each `held` is its own scheduler's.
        if each(&list).all(|it| unsafe { it.scheduler.try_hold_mailboxes(&it.held) }) {
            break;
        }
        // SAFETY: they were just taken.
        each(&list).for_each(|it| unsafe { it.scheduler.release_registry() });
        back_off(attempt);
    }
    // SAFETY: the registries are held.
    each(&list).for_each(|it| unsafe { it.scheduler.hold_inner_locks() });
    // SAFETY: this thread holds the list's lock.
    unsafe { *PARKED.0.get() = Some(list) };
}

/// Lets go of what [`before_fork`] took. In the child it also stops every one of those dispatchers
/// for good, with no call to a handler, a destructor or a waker, and leaks them. Streams and
/// pools of packets refuse all work from then on.
///
/// # Safety
///
/// It is called once after each `before_fork`, by the same thread or by its copy in the child.
/// `in_child` is true only in that copy, before it has started any other thread.
#[doc(hidden)]
pub unsafe fn after_fork(in_child: bool) {
    // SAFETY: this thread has held the list's lock since `before_fork`.
    let Some(list) = (unsafe { (*PARKED.0.get()).take() }) else { return };
    // SAFETY: `before_fork` took them all.
    each(&list).for_each(|it| unsafe { it.scheduler.release_all(&it.held) });
    if in_child {
        crate::fork::note_fork();
        for node in nodes(&list) {
            // SAFETY: it is the pointer to the whole block, which is not freed while it is listed.
            let scheduler = unsafe { Borrowed::<Scheduler>::from_raw(node.cast()) };
            // Or the platform's destructor would run a second time. If the count was zero, the
            // thread that was about to free it has gone.
            mem::forget(scheduler.retain());
            scheduler.make_inert();
        }
    }
}

//! Freeing mailboxes one after another, and never one inside another.
//!
//! A mailbox that never had a handler drops its backlog when it is freed, and a message may hold the
//! last address of the next such mailbox. A long chain of those would overflow the stack.

extern crate std;

use core::cell::Cell;
use core::ptr::NonNull;

use super::header::Header;
use crate::storage::counted::free;

std::thread_local! {
    static IS_FREEING: Cell<bool> = const { Cell::new(false) };
    /// Those that wait for the one being freed, linked as a lane would link them.
    static WAITING: Cell<Option<NonNull<Header>>> = const { Cell::new(None) };
}

/// # Safety
///
/// The mailbox's last reference has gone, and this is done once.
#[cold]
#[inline(never)]
pub(super) unsafe fn free_in_turn(mailbox: NonNull<Header>) {
    // SAFETY: nobody else can reach the mailbox, which has no token, and so is in no lane.
    unsafe { mailbox.as_ref() }.lane_links.next.set(WAITING.replace(Some(mailbox)));
    if IS_FREEING.replace(true) {
        return;
    }
    while let Some(mailbox) = WAITING.get() {
        // SAFETY: it was given to this function, and leaves the list here. Freeing it catches any
        // panic, so the loop runs to its end.
        unsafe {
            WAITING.set(mailbox.as_ref().lane_links.next.get());
            free(mailbox);
        }
    }
    IS_FREEING.set(false);
}

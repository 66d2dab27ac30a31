//! Where the hook is kept.

use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use super::Event;

type Hook = fn(&Event);

static HOOK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Sends the events of every dispatcher in the program to `hook`, in place of any earlier one.
///
/// The hook runs where the event happened, in an interrupt too, and under no lock. Keep it short.
pub fn set_hook(hook: Hook) {
    HOOK.store(hook as *mut (), Ordering::Release);
}

#[inline]
pub(crate) fn emit(event: &Event) {
    let hook = HOOK.load(Ordering::Acquire);
    if !hook.is_null() {
        // SAFETY: the only other values that `HOOK` ever has are `Hook`s.
        let hook = unsafe { core::mem::transmute::<*mut (), Hook>(hook) };
        hook(event);
    }
}

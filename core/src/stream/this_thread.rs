//! What the calling thread is in the middle of. Only `std` can tell.

pub(super) use imp::{drop_in_turn, is_unwinding, may_be_waking, while_waking};

#[cfg(all(feature = "std", not(target_os = "none")))]
mod imp {
    extern crate std;

    use core::any::Any;
    use core::cell::Cell;
    use core::mem::ManuallyDrop;
    use std::boxed::Box;
    use std::vec::Vec;

    use crate::unwind::shield;

    /// It needs no destructor, so it can be used while the thread's others run.
    type Postponed = Option<ManuallyDrop<Vec<Box<dyn Any>>>>;

    std::thread_local! {
        static WAKING: Cell<bool> = const { Cell::new(false) };
        /// What the outermost `drop_in_turn` has yet to drop, while there is one.
        static POSTPONED: Cell<Postponed> = const { Cell::new(None) };
    }

    pub fn is_unwinding() -> bool {
        std::thread::panicking()
    }

    pub fn while_waking(wake: impl FnOnce()) {
        let outer = WAKING.replace(true);
        wake();
        WAKING.set(outer);
    }

    pub fn may_be_waking() -> bool {
        WAKING.get()
    }

    /// Drops a handle that a dying stream held. If that is its own stream's last, the handles
    /// which that one held are dropped after it and not inside it, so a chain takes no stack.
    pub fn drop_in_turn<T: 'static>(handle: T) {
        if let Some(mut postponed) = POSTPONED.replace(Some(ManuallyDrop::default())) {
            postponed.push(Box::new(handle));
            return POSTPONED.set(Some(postponed));
        }
        shield(|| drop(handle));
        while let Some(mut postponed) = POSTPONED.take() {
            let Some(next) = postponed.pop() else {
                return drop(ManuallyDrop::into_inner(postponed));
            };
            POSTPONED.set(Some(postponed));
            shield(|| drop(next));
        }
    }
}

#[cfg(not(all(feature = "std", not(target_os = "none"))))]
mod imp {
    pub fn is_unwinding() -> bool {
        false
    }

    pub fn while_waking(wake: impl FnOnce()) {
        wake();
    }

    pub fn may_be_waking() -> bool {
        true
    }

    /// With no heap, handles are references, and own nothing.
    pub fn drop_in_turn<T: 'static>(handle: T) {
        drop(handle);
    }
}

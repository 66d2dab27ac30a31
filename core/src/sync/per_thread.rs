//! Two pointers that each thread has to itself. Without `std` there is nowhere to keep them, and
//! they always read as null.

pub(crate) use storage::{get, replace};

pub(crate) type Pointers = (*const (), *const ());

const NULL: Pointers = (core::ptr::null(), core::ptr::null());

#[cfg(any(all(feature = "std", not(target_os = "none")), loom))]
mod storage {
    use core::cell::Cell;

    use super::{NULL, Pointers};

    extern crate std;

    #[cfg(not(loom))]
    std::thread_local!(static POINTERS: Cell<Pointers> = const { Cell::new(NULL) });
    #[cfg(loom)]
    loom::thread_local!(static POINTERS: Cell<Pointers> = Cell::new(NULL));

    #[inline(always)]
    pub(crate) fn get() -> Pointers {
        POINTERS.try_with(Cell::get).unwrap_or(NULL)
    }

    pub(crate) fn replace(pointers: Pointers) -> Pointers {
        POINTERS.try_with(|own| own.replace(pointers)).unwrap_or(NULL)
    }
}

#[cfg(not(any(all(feature = "std", not(target_os = "none")), loom)))]
mod storage {
    use super::{NULL, Pointers};

    #[inline(always)]
    pub(crate) fn get() -> Pointers {
        NULL
    }

    pub(crate) fn replace(_: Pointers) -> Pointers {
        NULL
    }
}

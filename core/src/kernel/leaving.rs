//! Whether any handler in the program has begun to leave.
//!
//! Until one has, every gate is open. In firmware that holds handlers, but never removes one or shuts
//! down, nothing sets the flag here. The optimiser then takes it for a constant, and leaves out the
//! whole way out: late outcomes, discards and destructors. The kernel states what the flag implies as
//! an assumption and not as a test, which costs the programs that do set it nothing.

use core::cell::Cell;
use core::hint::assert_unchecked;

use super::lifecycle::Life;
use crate::features::{HOST, LIFECYCLE, RECOVERY};
use crate::sync::lock::{MASKS_INTERRUPTS, Section};

/// Where every lock is the one critical section, any of them guards the flag. An atomic would not
/// do, since a load of one stays even if only an assumption uses it.
const IS_KEPT: bool = LIFECYCLE && MASKS_INTERRUPTS && !HOST && !RECOVERY;

struct Flag(Cell<bool>);

// SAFETY: it is reached only if `IS_KEPT`. It is written once, in the critical section, and is read
// in that, or by someone who has been in it since the write.
unsafe impl Sync for Flag {}

static HAS_BEGUN: Flag = Flag(Cell::new(false));

/// If not, every handler that was ever registered is still there.
#[inline(always)]
pub(crate) fn may_have_begun() -> bool {
    !IS_KEPT || {
        let _section = Section::enter();
        HAS_BEGUN.0.get()
    }
}

/// Has the optimiser leave out the caller, in a program where nothing leaves.
///
/// # Safety
///
/// The caller has seen, under a lock, that some handler has begun to leave.
#[inline(always)]
pub(super) unsafe fn assume_begun() {
    // SAFETY: no gate moves from open before the flag is set.
    unsafe { assert_unchecked(!IS_KEPT || HAS_BEGUN.0.get()) }
}

/// A life is reached only under its mailbox's lock, so each of these is in the critical section.
impl Life {
    /// Call it before a gate that may be open moves on.
    #[inline(always)]
    pub(super) fn note_leaving(&self) {
        if !self.may_any_have_left() {
            HAS_BEGUN.0.set(true);
        }
    }

    /// As [`may_have_begun`].
    #[inline(always)]
    pub(super) fn may_any_have_left(&self) -> bool {
        !IS_KEPT || HAS_BEGUN.0.get()
    }

    /// Has the optimiser take `is_so` for false, in a program where nothing leaves.
    ///
    /// # Safety
    ///
    /// It is so only once some handler has begun to leave.
    #[inline(always)]
    pub(super) unsafe fn only_after_leaving(&self, is_so: bool) {
        // SAFETY: as in `assume_begun`, and the caller vouches for the rest.
        unsafe { assert_unchecked(!is_so | self.may_any_have_left()) }
    }
}

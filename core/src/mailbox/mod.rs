//! The FIFO in front of one handler.
//!
//! Posters append under the mailbox's lock. There is one consumer *token*: it rests in the mailbox,
//! waits in a ready queue, or is held by a runner, who pops with no lock.
//!
//! ```text
//!            reconcile: there is work               Scheduler::pop
//!   resting ─────────────────────────▶ queued ───────────────────────▶ held by a turn
//!      ▲  ◀─────────────────────────                                        │
//!      │     reconcile: put on hold                                         │
//!      └──────────────────────────── Header::end_turn ──────────────────────┘
//! ```

mod address;
mod header;
#[cfg_attr(not(feature = "lifecycle"), path = "immortal.rs")]
mod life;
mod permit;
mod post;
#[cfg(feature = "figures")]
mod sampler;
mod state;
mod token;

use core::fmt;
use core::mem::MaybeUninit;

pub use address::Address;
#[cfg(feature = "lifecycle")]
pub(crate) use header::Enrolled;
pub(crate) use header::{HandlerRoom, Header, Ready, Seat, attention};
#[cfg(feature = "lifecycle")]
pub(crate) use life::Gate;
pub(crate) use life::Generation;
pub use permit::Permit;
pub(crate) use state::State;
pub(crate) use token::{Owner, Tally};

use crate::Refused;
use crate::storage::counted::{Ref, Tenure};
use crate::sync::{Count, MAX_CAPACITY, UnsafeCell};

pub(crate) type Slot<M> = UnsafeCell<MaybeUninit<M>>;

/// Static storage for up to `N` messages, waiting for one handler.
///
/// It exists before its handler does, so handlers can be wired in a cycle, and early posts wait
/// in it. `N` is from 1 to 32,767 on bare metal and to 2³¹ − 1 elsewhere; any other does not
/// compile.
///
/// ```
/// # use postlude_core::*;
/// static SAMPLES: Mailbox<u16, 16> = Mailbox::new();
///
/// fn adc_interrupt() {
///     let _ = SAMPLES.post(512); // a refusal is counted
/// }
/// # adc_interrupt();
/// # assert_eq!(SAMPLES.address().figures().depth, 1);
/// ```
#[repr(C)]
pub struct Mailbox<M, const N: usize> {
    header: Header,
    slots: [Slot<M>; N],
}

// SAFETY: each message is moved in by one poster and out by one token holder, never shared.
unsafe impl<M: Send, const N: usize> Sync for Mailbox<M, N> {}

impl<M: Send + 'static, const N: usize> Mailbox<M, N> {
    const_fn! {
        /// An empty mailbox.
        pub const fn new() -> Self {
            const { assert!(N >= 1 && N <= MAX_CAPACITY, "a Mailbox's capacity is zero or too large") };
            Self {
                header: Header::new(Tenure::forever(), 0),
                slots: array![UnsafeCell::new(MaybeUninit::uninit()); N],
            }
        }
    }

    /// Its address, which has no capacity in its type.
    #[inline]
    pub fn address(&'static self) -> Address<M> {
        // Set here and not in `new`, so that the static is all zeros and takes no flash.
        self.header.set_capacity(N as Count);
        // SAFETY: this is a static `repr(C)` block of a header and its `N` slots for `M`.
        unsafe { Address::from_header(Ref::from_static(self)) }
    }

    /// Short for [`address().post(message)`](Address::post).
    ///
    /// # Errors
    ///
    /// As for [`Address::post`].
    #[inline]
    pub fn post(&'static self, message: M) -> Result<(), Refused<M>> {
        self.address().post(message)
    }
}

impl<M: Send + 'static, const N: usize> Default for Mailbox<M, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M: Send + 'static, const N: usize> From<&'static Mailbox<M, N>> for Address<M> {
    #[inline]
    fn from(mailbox: &'static Mailbox<M, N>) -> Self {
        mailbox.address()
    }
}

impl<M, const N: usize> fmt::Debug for Mailbox<M, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mailbox").field("capacity", &N).finish_non_exhaustive()
    }
}

//! Sources in statics of their own. They are wired to a static mailbox at compile time, take no
//! entry in a table, and outlive its handlers.
//!
//! The wiring, and the call that relies on it, are all here, so that no [`Kind`] casts a pointer.

use core::ptr::{self, NonNull};

use super::due::SourcePtr;
use super::{Event, Firing, Source};
use crate::kernel::build::{Lent, Taken};
use crate::kernel::header::{Header, MailboxGuard};
use crate::kernel::slots::Block;
use crate::kernel::turn::Turn;
use crate::storage::counted::Borrowed;

/// A kind of static source. A value of it is whatever that kind keeps beside a [`Source`].
pub(super) trait Kind: Sized + 'static {
    const IS_TIMER: bool;

    /// Takes `source`, which is the mailbox's first due, and returns what it has to say. The turn
    /// makes no call but the one for that, and so must be left with its token.
    fn take<'a>(
        &self,
        turn: &mut Turn<'a>,
        mailbox: MailboxGuard<'a>,
        source: SourcePtr,
    ) -> Option<Firing>;
}

#[repr(C)]
pub(super) struct Standalone<K> {
    source: Source,
    pub(super) kind: K,
}

impl<K: Kind> Standalone<K> {
    const_fn! {
        pub(super) const fn new<M, const N: usize, E: Event, F: Fn(E) -> M + Copy + Sync>(
            kind: K,
            mailbox: &'static Block<M, N>,
            _constructor: F,
        ) -> Self {
            const {
                assert!(
                    size_of::<F>() == 0,
                    "a static source's constructor is a function's name, or a closure that \
                     captures nothing"
                );
            }
            // A block starts with its header.
            let header = NonNull::new(ptr::from_ref(mailbox).cast_mut().cast());
            Self { source: Source::new(header, Some(deliver::<K, E, M, F>), K::IS_TIMER), kind }
        }
    }

    #[inline(always)]
    pub(super) fn parts(&'static self) -> (SourcePtr, Borrowed<'static, Header>) {
        // SAFETY: it starts with its source, and both it and its mailbox are static.
        unsafe {
            let source = SourcePtr::new(NonNull::from(self).cast());
            (source, source.mailbox())
        }
    }

    #[inline(always)]
    pub(super) fn lock(&'static self) -> (SourcePtr, MailboxGuard<'static>) {
        let (source, header) = self.parts();
        (source, header.lock())
    }

    pub(super) fn is_pending(&'static self) -> bool {
        let (source, mailbox) = self.lock();
        source.is_pending() && mailbox.hears_sources()
    }
}

unsafe fn deliver<'a, K: Kind, E: Event, M, F: Fn(E) -> M>(
    mailbox: MailboxGuard<'a>,
    turn: Lent<'_, 'a>,
) -> Taken {
    // SAFETY: `Standalone::new` gave the first due source this function. It was given this mailbox
    // of `M`s, and an `F`, which has no size, so that any aligned address holds one.
    unsafe { deliver_with::<K, E, M>(mailbox, turn, |it| NonNull::<F>::dangling().as_ref()(it)) }
}

/// One copy serves all the sources of a kind that make `M`s.
///
/// # Safety
///
/// A source is due, and the first is a `Standalone<K>`. The mailbox's messages are `M`s.
unsafe fn deliver_with<'a, K: Kind, E: Event, M>(
    mailbox: MailboxGuard<'a>,
    turn: Lent<'_, 'a>,
    construct: fn(E) -> M,
) -> Taken {
    // SAFETY: the caller vouches for both types. It was queued by a pointer from `parts`, which
    // reaches all of it. None of the kinds, which are this folder's, takes the turn's token.
    turn.with(mailbox, |turn, mailbox| unsafe {
        let source = mailbox.first_due().unwrap_unchecked();
        let kind = &source.as_raw().cast::<Standalone<K>>().as_ref().kind;
        if let Some(firing) = kind.take(turn, mailbox, source) {
            turn.call_with(construct(E::new(firing)));
        }
    })
}

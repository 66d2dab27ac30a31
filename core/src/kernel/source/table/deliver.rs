//! Making the message of a source in the table, and calling the handler with it.
//!
//! Each `deliver_` function is the [`Deliver`](crate::kernel::source::Deliver) of one kind of
//! source.

use core::mem::transmute;

use super::Recipe;
use crate::kernel::build::{Lent, Taken};
use crate::kernel::header::{Locked, MailboxGuard};
use crate::kernel::source::due::SourcePtr;
use crate::kernel::source::timer::timeout_of;
use crate::kernel::source::{Event, Firing};
use crate::kernel::turn::Turn;
use crate::sync::lock::Guard;

impl<'a> Turn<'a> {
    /// # Safety
    ///
    /// The recipe's constructor is a `fn(E) -> M`, and the mailbox's messages are `M`s.
    #[inline(always)]
    unsafe fn build_and_call<R: Event, E: From<R>, M>(&mut self, recipe: Recipe, firing: Firing) {
        // SAFETY: the caller vouches for both types.
        unsafe {
            let constructor = transmute::<*const (), fn(E) -> M>(recipe.constructor);
            self.call_with(constructor(R::new(Firing { key: recipe.key.get(), ..firing }).into()));
        }
    }

    /// # Safety
    ///
    /// The first due source is a one-shot timer in the table.
    #[inline]
    unsafe fn take_last(&mut self, mut mailbox: MailboxGuard<'a>) -> (Recipe, Firing) {
        // SAFETY: the caller vouches for the source.
        let (source, recipe) = unsafe { first_entry(&mailbox) };
        mailbox.pop_due(source);
        self.count_delivery(&mut mailbox);
        let firing = timeout_of(source);
        mailbox.disown(source);
        // SAFETY: it has left every list, and its handle will not touch one that is delivered.
        unsafe { Guard::within(self.scheduler, mailbox.into_section()).table.release(source) };
        (recipe, firing)
    }
}

/// # Safety
///
/// A source is due, and the first is in the table.
#[inline(always)]
unsafe fn first_entry(mailbox: &Locked<'_>) -> (SourcePtr, Recipe) {
    // SAFETY: the caller vouches for both.
    unsafe {
        let source = mailbox.first_due().unwrap_unchecked();
        (source, source.entry().recipe.get())
    }
}

pub(super) unsafe fn deliver_timeout<'a, E: Event, M>(
    mailbox: MailboxGuard<'a>,
    turn: Lent<'_, 'a>,
) -> Taken {
    // SAFETY: `add_timer` gave the first due source this function, with a `fn(E) -> M`.
    turn.with(mailbox, |turn, mailbox| unsafe {
        let (recipe, firing) = turn.take_last(mailbox);
        turn.build_and_call::<E, E, M>(recipe, firing);
    })
}

pub(super) unsafe fn deliver_tick<'a, E: Event, M>(
    mailbox: MailboxGuard<'a>,
    turn: Lent<'_, 'a>,
) -> Taken {
    // SAFETY: `add_timer` gave the first due source this function, with a `fn(E) -> M`.
    turn.with(mailbox, |turn, mailbox| unsafe {
        let (source, recipe) = first_entry(&mailbox);
        let firing = turn.take_tick(mailbox, source);
        turn.build_and_call::<E, E, M>(recipe, firing);
    })
}

pub(super) unsafe fn deliver_flags<'a, R: Event, E: From<R>, M>(
    mailbox: MailboxGuard<'a>,
    turn: Lent<'_, 'a>,
) -> Taken {
    // SAFETY: `add_flags` gave the first due source this function, with a `fn(E) -> M`.
    turn.with(mailbox, |turn, mut mailbox| unsafe {
        let (source, recipe) = first_entry(&mailbox);
        let firing = turn.take_flags(&mut mailbox, source);
        drop(mailbox);
        turn.build_and_call::<R, E, M>(recipe, firing);
    })
}

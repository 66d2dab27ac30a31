//! Flags: a source that is due exactly while it has bits.

use super::due::SourcePtr;
use super::standalone::{Kind, Standalone};
use super::{Event, Firing, Stage};
use crate::error::SourceError;
use crate::features::HOST;
use crate::kernel::header::{Locked, MailboxGuard};
use crate::kernel::sleep::Rouse;
use crate::kernel::slots::Block;
use crate::kernel::turn::Turn;
use crate::time::Instant;

/// What to do to flags, with which bits.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Raise(u32),
    Lower(u32),
    /// Lowers them, and keeps them down until others are muted instead.
    #[cfg(feature = "host")]
    Mute(u32),
}

impl Locked<'_> {
    /// Returns the bits that were waiting.
    #[inline(always)]
    pub(super) fn change_flags(&mut self, flags: SourcePtr, change: Change) -> u32 {
        let (before, muted) = (flags.value() as u32, (flags.value() >> 32) as u32);
        let (bits, muted) = match change {
            Change::Raise(bits) => (before | bits, muted),
            Change::Lower(bits) => (before & !bits, muted),
            #[cfg(feature = "host")]
            Change::Mute(bits) => (before, bits),
        };
        let muted = if HOST { muted } else { 0 };
        flags.set_value(u64::from(muted) << 32 | u64::from(bits & !muted));
        if bits & !muted == 0 {
            self.unqueue(flags);
        } else if before == 0 {
            self.queue(flags, Stage::Due);
        }
        before
    }
}

impl MailboxGuard<'_> {
    #[inline(always)]
    pub(super) fn update_flags(
        mut self,
        flags: SourcePtr,
        change: Change,
    ) -> Result<u32, SourceError> {
        self.admit_source()?;
        self.adopt(flags);
        let before = self.change_flags(flags, change);
        // Only a static mailbox is sure to outlive its lock.
        if !HOST {
            self.allow_interrupts();
        }
        self.settle_and_unlock(Rouse::Sleeper);
        Ok(before)
    }
}

impl Turn<'_> {
    #[inline]
    pub(super) fn take_flags(&mut self, mailbox: &mut Locked<'_>, flags: SourcePtr) -> Firing {
        let value = flags.value();
        flags.set_value(value >> 32 << 32);
        mailbox.pop_due(flags);
        self.count_delivery(mailbox);
        self.begin_delivery(flags);
        Firing { key: 0, deadline: Instant::ZERO, value: value as u32 }
    }
}

/// Flags in a static of their own.
pub(crate) struct StandaloneFlags(Standalone<Bits>);

struct Bits;

impl StandaloneFlags {
    const_fn! {
        pub(crate) const fn new<M, const N: usize, E: Event>(
            mailbox: &'static Block<M, N>,
            constructor: impl Fn(E) -> M + Copy + Sync,
        ) -> Self {
            Self(Standalone::new(Bits, mailbox, constructor))
        }
    }

    #[inline(always)]
    pub(crate) fn update(&'static self, change: Change) -> Result<u32, SourceError> {
        let (flags, mailbox) = self.0.lock();
        mailbox.update_flags(flags, change)
    }
}

impl Kind for Bits {
    const IS_TIMER: bool = false;

    #[inline(always)]
    fn take<'a>(
        &self,
        turn: &mut Turn<'a>,
        mut mailbox: MailboxGuard<'a>,
        flags: SourcePtr,
    ) -> Option<Firing> {
        Some(turn.take_flags(&mut mailbox, flags))
    }
}

//! Holds, removal and shutdown, and a handler's own start and stop.
//!
//! `life`, `notice` and `shutdown` are the state machines, as plain data. `control`, `drain`,
//! `start_stop` and `stop` apply them to mailboxes and dispatchers. `registry` lists a dispatcher's
//! mailboxes, and `group` ties dispatchers together. `requests` and `report` are a scheduler's public
//! calls.
//!
//! A program pays for these only if it calls them. The rest of the kernel reaches their code
//! through [`Hooks`], and through `Reporter`, which only their entry points set.

pub(crate) mod control;
#[allow(unsafe_code)]
mod drain;
#[cfg(all(feature = "host", not(loom)))]
#[allow(unsafe_code)]
pub(crate) mod fork;
pub(crate) mod group;
#[cfg_attr(not(feature = "host"), path = "no_last_figures.rs")]
mod last_figures;
mod life;
mod notice;
#[allow(unsafe_code)]
pub(crate) mod registry;
#[cfg(feature = "lifecycle")]
pub(crate) mod report;
#[cfg(feature = "lifecycle")]
mod requests;
pub(super) mod shutdown;
pub(super) mod start_stop;
mod stop;

pub(crate) use life::Generation;
pub(super) use life::{Gate, Life};

use super::header::{Locked, MailboxGuard};
use super::sleep::{Rouse, Wake};
use super::turn::Turn;
use crate::error::{Refusal, SourceError};
use crate::features::LIFECYCLE;

/// What a mailbox does in place of the usual while its handler is held, leaving or gone.
pub(crate) struct Hooks {
    /// Passes the lock back if a post or a reservation may go on.
    pub(super) admit: for<'a> fn(MailboxGuard<'a>) -> Result<MailboxGuard<'a>, Refusal>,
    /// Puts the token where it belongs, and unlocks.
    pub(super) settle: fn(MailboxGuard<'_>, Rouse) -> Wake,
    pub(super) end_turn: for<'a> fn(&mut Turn<'a>, MailboxGuard<'a>),
    /// Forgets the last handler, as the next is registered.
    pub(super) reopen: fn(&mut Locked<'_>),
}

/// What the rest of the kernel asks of a handler's life. Without the feature, it is open for ever.
impl Locked<'_> {
    #[inline(always)]
    pub(super) fn hooks(&self) -> Option<&'static Hooks> {
        self.hooks.or(None)
    }

    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        !LIFECYCLE || self.life.gate() == Gate::Open
    }

    /// Why posts are refused, if they are.
    #[inline(always)]
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        (!self.is_open()).then(|| self.life.cause())
    }

    /// Whether the handler of `generation` has gone, or is being removed. During a shutdown it has
    /// not, since other handlers can still post to it.
    #[inline]
    pub(crate) fn is_lost(&self, generation: Generation) -> bool {
        self.is_late(generation)
            || matches!(self.refusal(), Some(Refusal::Removed | Refusal::Panicked))
    }

    /// Whether its timers and flags may be made, set and delivered.
    #[inline(always)]
    pub(super) fn hears_sources(&self) -> bool {
        !LIFECYCLE || (self.is_open() || self.is_kept_alive()) && !self.is_second()
    }

    /// Why they may not, if so.
    #[inline(always)]
    pub(super) fn source_refusal(&self) -> Option<Refusal> {
        (!self.hears_sources()).then(|| self.life.cause())
    }

    /// The same, as the error for whoever sets a source.
    #[inline(always)]
    pub(super) fn admit_source(&self) -> Result<(), SourceError> {
        if self.is_second() {
            return Err(SourceError::Unregistered);
        }
        self.source_refusal().map_or(Ok(()), |reason| Err(SourceError::Closed(reason)))
    }

    /// Whether a turn may deliver a message.
    #[inline(always)]
    pub(super) fn may_call(&self) -> bool {
        self.hooks().is_none() || self.life.may_call() && !self.notice().stops_messages()
    }

    /// Whether a reservation is out whose outcome the handler is to get.
    #[inline(always)]
    pub(super) fn expects_outcome(&self) -> bool {
        LIFECYCLE && self.room.reserved() > self.life.stale_reservations()
    }

    /// Whether a reservation from `generation` has lost its receiver.
    #[inline(always)]
    pub(crate) fn is_late(&self, generation: Generation) -> bool {
        LIFECYCLE && self.life.is_late(generation, self.generation())
    }
}

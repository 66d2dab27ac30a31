//! What a handler is owed of its own start and stop. It is plain data, in its [`Life`](super::Life).
//!
//! ```text
//!  register           a turn             the call              it begins            what was queued
//!  ────────▶ Start ──────────▶ Starting ─────────▶ Started ─────────────▶ Backlog ─────────────────┐
//!              ▲                           ends                to leave               was taken     │
//!              │ replaced                                                                           ▼
//!           Restart ◀─── a panic, at any stage            None ◀─────────── Stopping ◀─────────── Stop
//!                                                               the call ends           a turn
//! ```
//!
//! A handler that does not ask to be told stays at `None`, and comes back to it from `Restart`. Every
//! other stage keeps the handler alive, as a guard does.

use crate::life_event::LifeEvent;

/// From `Stopping` on, no message is delivered. From `Start` on, the next turn is for this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Notice {
    None,
    Started,
    Backlog,
    Stopping,
    Starting,
    Start,
    Stop,
    Restart,
}

impl Notice {
    /// Whether an open mailbox needs nothing for it.
    #[inline(always)]
    pub(super) fn is_at_rest(self) -> bool {
        self <= Self::Started
    }

    #[inline(always)]
    pub(super) fn stops_messages(self) -> bool {
        self >= Self::Stopping
    }

    #[inline(always)]
    pub(super) fn wants_turn(self) -> bool {
        self >= Self::Start
    }

    /// What to tell the handler now, if anything.
    pub(super) fn begin_call(&mut self) -> Option<LifeEvent> {
        let event;
        (*self, event) = match self {
            Self::Start => (Self::Starting, LifeEvent::Start),
            Self::Stop => (Self::Stopping, LifeEvent::Stop),
            _ => return None,
        };
        Some(event)
    }

    pub(super) fn end_call(&mut self) {
        match self {
            Self::Starting => *self = Self::Started,
            Self::Stopping => *self = Self::None,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_event_is_told_once_and_keeps_messages_out_meanwhile() {
        for (mut notice, event, after) in [
            (Notice::Start, LifeEvent::Start, Notice::Started),
            (Notice::Stop, LifeEvent::Stop, Notice::None),
        ] {
            assert!(notice.wants_turn() && notice.stops_messages());
            assert_eq!((notice.begin_call(), notice.begin_call()), (Some(event), None));
            assert!(!notice.wants_turn() && !notice.is_at_rest());
            assert!(notice.stops_messages());
            notice.end_call();
            assert!(notice == after && notice.is_at_rest());
        }
    }
}

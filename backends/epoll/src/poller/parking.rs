//! Watches whose handler cannot hear them for now. They are *parked*, and later given back to
//! epoll, which then reports whatever is ready. So they neither spin nor lose readiness.
//!
//! | The handler is | Parked are | Until |
//! |---|---|---|
//! | held | level-triggered watches that repeat what it has yet to hear | that has been delivered |
//! | closed, by shutdown or a drain | all watches whose report it refused | it accepts flags again |

use std::io;

use postlude_core::SourceError;
use postlude_core::backend::Ticket;

use super::{Poller, Slot, Table, find};

impl Slot {
    /// Whether what parked it still holds, or `None` if it has ended.
    fn is_held_up(&self) -> Option<bool> {
        match self.flags.raise(0) {
            // Unless it is silenced, new bits may be waiting every time that it is asked.
            Ok(waiting) => Some(waiting != 0 && self.silenced),
            Err(SourceError::Closed(_)) => Some(true),
            Err(_) => None,
        }
    }
}

impl Table {
    pub(super) fn park(&mut self, ticket: Ticket) {
        let Self { slots, parked, .. } = self;
        let Some(slot) = find(slots, ticket).filter(|slot| !slot.parked) else { return };
        slot.parked = true;
        let mailbox = slot.mailbox;
        // There is room for every watch, once those that have ended are left out.
        if parked.len() == parked.capacity() {
            parked.retain(|&(_, other)| find(slots, other).is_some());
        }
        let end = parked.partition_point(|&(other, _)| other <= mailbox);
        parked.insert(end, (mailbox, ticket));
    }
}

impl Poller {
    /// Gives epoll back the parked watches of each handler that hears them again.
    pub(super) fn unpark(&self, Table { slots, parked, .. }: &mut Table) -> io::Result<()> {
        let (mut start, mut outcome) = (0, Ok(()));
        while let Some(&(mailbox, _)) = parked.get(start) {
            let end = parked.partition_point(|&(other, _)| other <= mailbox);
            // The first that has not ended speaks for the rest.
            let first = (start..end).find_map(|at| {
                find(slots, parked[at].1)?.is_held_up().map(|is_held_up| (at, is_held_up))
            });
            let (live, is_held_up) = first.unwrap_or((end, false));
            let stays = if is_held_up { live } else { end };
            for (at, (_, ticket)) in (start..).zip(parked.drain(start..stays)) {
                let Some(slot) = find(slots, ticket) else { continue };
                slot.parked = false;
                if at >= live {
                    outcome = outcome.and(self.restore(slot));
                }
            }
            start += end - stays;
        }
        outcome
    }
}

//! The list of a dispatcher's mailboxes. It keeps each alive while it has a handler.

use core::ptr::NonNull;

use super::Queue;
use crate::mailbox::{Enrolled, Header};
use crate::storage::counted::{Borrowed, Ref};
use crate::storage::list::List;
use crate::{Figures, Priority, Scheduler, SetupError};

pub(crate) struct Roster {
    /// In order of their serials.
    members: List<Enrolled>,
    arrivals: u64,
    departures: u64,
    /// The figures of the mailboxes that have left.
    pub(crate) retired: Figures,
}

impl Roster {
    pub(super) const fn new() -> Self {
        Self { members: List::new(), arrivals: 0, departures: 0, retired: Figures::ZERO }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Takes a mailbox off, and returns the roster's reference to it.
    ///
    /// # Safety
    ///
    /// It is on this roster.
    pub(crate) unsafe fn retire(
        &mut self,
        header: Borrowed<'_, Header>,
        figures: &Figures,
    ) -> Ref<Header> {
        self.departures += 1;
        self.retired.absorb(figures);
        // SAFETY: it is a member, and `enrol` left a reference with it.
        unsafe {
            self.members.remove(header.as_raw());
            Ref::from_raw(header.as_raw())
        }
    }
}

impl Queue {
    /// # Safety
    ///
    /// The mailbox is on no roster.
    pub(crate) unsafe fn enrol(&mut self, header: Borrowed<'_, Header>) -> Result<(), SetupError> {
        if self.shutdown.has_begun() {
            return Err(SetupError::ShuttingDown);
        }
        self.roster.arrivals += 1;
        header.notices.serial.set(self.roster.arrivals);
        // SAFETY: it is in no list, and the reference left with it keeps it valid.
        unsafe { self.roster.members.push_back(header.retain().into_raw()) };
        Ok(())
    }
}

/// One line of a dispatcher's [list of handlers](Scheduler::handlers).
///
/// ```
/// # use postlude_core::*;
/// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// DISPATCHER.register_with(&INBOX, "logger", |_: u8| {})?;
/// assert!(DISPATCHER.handlers().map(|handler| handler.name).eq(["logger"]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct HandlerInfo {
    /// The name it was registered under, or else that of its type.
    pub name: &'static str,
    /// Its mailbox's [`id`](crate::Address::id).
    pub mailbox: usize,
    /// The priority it was registered with.
    pub priority: Priority,
    /// Whether it is on hold.
    pub held: bool,
    /// Its mailbox's load.
    pub figures: Figures,
}

/// How far a walk along the roster has got.
struct Bookmark {
    header: NonNull<Header>,
    serial: u64,
    departures: u64,
}

impl Scheduler {
    /// Its handlers, in the order of their registration.
    pub fn handlers(&self) -> impl Iterator<Item = HandlerInfo> {
        self.members().filter_map(|header| {
            let figures = header.figures();
            let state = header.lock();
            state.is_served_by(self).then(|| HandlerInfo {
                name: state.name.unwrap_or_default(),
                mailbox: header.id(),
                priority: state.priority,
                held: state.life.holds > 0,
                figures,
            })
        })
    }

    /// The load on all its mailboxes, and the totals of those it has had. After shutdown,
    /// `reserved` counts the completions that were leaked.
    ///
    /// It takes time in proportion to the number of handlers. One that is removed meanwhile may
    /// be left out of this reading.
    pub fn figures(&self) -> Figures {
        let mut figures = self.queue().lock().roster.retired;
        self.handlers().for_each(|handler| figures.absorb(&handler.figures));
        figures
    }

    /// Walks the roster, holding the lock for one step at a time. A mailbox may have left by the
    /// time that the caller locks it.
    pub(super) fn members(&self) -> impl Iterator<Item = Ref<Header>> {
        let mut bookmark = None::<Bookmark>;
        core::iter::from_fn(move || {
            let queue = self.queue().lock();
            let Roster { members, departures, .. } = &queue.roster;
            // SAFETY: members are alive, and the lock guards their links and serials. If nobody
            // has left, the bookmarked mailbox is still a member.
            unsafe {
                let serial = |header: NonNull<Header>| header.as_ref().notices.serial.get();
                let header = match &bookmark {
                    None => members.first(),
                    Some(last) if last.departures == *departures => members.after(last.header),
                    Some(last) => core::iter::successors(members.first(), |&at| members.after(at))
                        .find(|&header| serial(header) > last.serial),
                }?;
                bookmark =
                    Some(Bookmark { header, serial: serial(header), departures: *departures });
                Some(Borrowed::from_raw(header).retain())
            }
        })
    }
}

//! The epoll instance, and the watches in it.
//!
//! A watch is a set of the core's flags, and epoll carries their ticket. So an event that outlives
//! its watch reaches nobody, whatever has become of the descriptor's number.
//!
//! A level-triggered watch whose handler is held would be reported without end. It is *parked*:
//! epoll leaves it alone until what it has raised has been delivered.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use postlude_core::backend::{Remote, Ticket};
use postlude_core::{Address, Flags, Raised, SetupError, SourceError};
use rustix::event::epoll::{self, CreateFlags, Event, EventData};

use crate::{BuildError, Interest, WatchError};

pub(crate) struct Poller {
    epoll: OwnedFd,
    scheduler: Remote,
    table: Mutex<Table>,
}

struct Table {
    /// Indexed as the dispatcher's sources are.
    slots: Vec<Option<Slot>>,
    /// Sorted by mailbox, so that one look tells whether a handler's watches are still held up.
    parked: Vec<(usize, Ticket)>,
}

struct Slot {
    fd: RawFd,
    ticket: Ticket,
    flags: Flags,
    mailbox: usize,
    interest: Interest,
    /// epoll was told to pause it, whatever its interest.
    silenced: bool,
}

impl Slot {
    fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the caller of `add` keeps it open until `remove`, which takes the slot away.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }

    fn data(&self) -> EventData {
        EventData::new_u64(self.ticket.to_bits())
    }

    fn is_waiting(&self) -> bool {
        self.flags.raise(0).is_ok_and(|waiting| waiting != 0)
    }
}

impl Table {
    fn unlist(&mut self, slot: &Slot) {
        if slot.silenced {
            self.parked.retain(|&(_, parked)| parked != slot.ticket);
        }
    }
}

fn find(slots: &mut [Option<Slot>], ticket: Ticket) -> Option<&mut Slot> {
    slots.get_mut(ticket.index())?.as_mut().filter(|slot| slot.ticket == ticket)
}

impl Poller {
    pub(crate) fn new(scheduler: Remote, sources: usize) -> Result<Self, BuildError> {
        let (mut slots, mut parked) = (Vec::new(), Vec::new());
        slots
            .try_reserve_exact(sources)
            .and_then(|()| parked.try_reserve_exact(sources))
            .map_err(|_| BuildError::Setup(SetupError::OutOfMemory))?;
        slots.resize_with(sources, || None);
        let epoll = epoll::create(CreateFlags::CLOEXEC).map_err(io::Error::from)?;
        Ok(Self { epoll, scheduler, table: Mutex::new(Table { slots, parked }) })
    }

    /// # Safety
    ///
    /// `fd` stays open until the ticket is given to [`remove`](Self::remove).
    pub(crate) unsafe fn add<M, E: From<Raised>>(
        &self,
        address: &Address<M>,
        fd: BorrowedFd<'_>,
        interest: Interest,
        key: u64,
        constructor: fn(E) -> M,
    ) -> Result<Ticket, WatchError> {
        // Taken first, so that slots are filled in the order in which their tickets were issued.
        let mut table = self.lock();
        let flags = address.flags_as(key, constructor)?;
        let added = self.scheduler.ticket(&flags).ok_or(WatchError::OtherDispatcher);
        let added = added.and_then(|ticket| {
            let (fd, flags, mailbox) = (fd.as_raw_fd(), flags.clone(), address.id());
            let slot = Slot { fd, ticket, flags, mailbox, interest, silenced: false };
            self.insert(&mut table, slot).map(|()| ticket)
        });
        added.inspect_err(|_| _ = flags.cancel())
    }

    fn insert(&self, table: &mut Table, slot: Slot) -> Result<(), WatchError> {
        let index = slot.ticket.index();
        // A watch can outlive its handler, and with that its place among the sources.
        if let Some(ended) = table.slots[index].take() {
            self.forget(table, &ended);
        }
        slot.flags.mute(slot.interest.unwanted())?;
        epoll::add(&self.epoll, slot.fd(), slot.data(), slot.interest.events())
            .map_err(WatchError::of_epoll)?;
        table.slots[index] = Some(slot);
        Ok(())
    }

    pub(crate) fn change(&self, ticket: Ticket, interest: Interest) -> Result<(), WatchError> {
        let table = &mut *self.lock();
        let slot = find(&mut table.slots, ticket).ok_or(SourceError::Cancelled)?;
        slot.flags.mute(interest.unwanted())?;
        if interest == slot.interest && interest.is_level_triggered() {
            return Ok(());
        }
        if slot.silenced {
            table.parked.retain(|&(_, parked)| parked != ticket);
        }
        slot.interest = interest;
        self.silence(slot, false).map_err(WatchError::Os)
    }

    pub(crate) fn remove(&self, ticket: Ticket) {
        let mut table = self.lock();
        if let Some(slot) = table.slots[ticket.index()].take_if(|slot| slot.ticket == ticket) {
            self.forget(&mut table, &slot);
        }
    }

    fn forget(&self, table: &mut Table, slot: &Slot) {
        slot.flags.cancel();
        table.unlist(slot);
        // It is open and was added, so there is no way left for this to fail.
        let _ = epoll::delete(&self.epoll, slot.fd());
    }

    /// Hands `events` to their watches. `was_idle` says that no handler had anything to do before
    /// they came, so that whatever still waits is held up.
    pub(crate) fn raise(&self, events: &[Event], was_idle: bool) -> io::Result<()> {
        let table = &mut *self.lock();
        let mut outcome = Ok(());
        for &Event { flags, data, .. } in events {
            let Some(slot) = find(&mut table.slots, Ticket::from_bits(data.u64())) else {
                continue;
            };
            let raised = slot.flags.raise(flags.bits());
            let held = was_idle && raised.is_ok_and(|waiting| waiting != 0);
            let repeats = !slot.silenced && slot.interest.is_level_triggered();
            if repeats && (held || raised.is_err()) {
                outcome = outcome.and(self.silence(slot, true));
                if held {
                    let end = table.parked.partition_point(|&(other, _)| other <= slot.mailbox);
                    table.parked.insert(end, (slot.mailbox, slot.ticket));
                }
            }
        }
        outcome
    }

    /// Gives epoll back the parked watches of each handler that runs again.
    pub(crate) fn unpark(&self) -> io::Result<()> {
        let Table { slots, parked } = &mut *self.lock();
        let (mut start, mut outcome) = (0, Ok(()));
        while let Some(&(mailbox, first)) = parked.get(start) {
            let end = parked.partition_point(|&(other, _)| other <= mailbox);
            if find(slots, first).is_some_and(|slot| slot.is_waiting()) {
                start = end;
                continue;
            }
            for (_, ticket) in parked.drain(start..end) {
                if let Some(slot) = find(slots, ticket) {
                    outcome = outcome.and(self.silence(slot, false));
                }
            }
        }
        outcome
    }

    fn silence(&self, slot: &mut Slot, silenced: bool) -> io::Result<()> {
        slot.silenced = silenced;
        let interest = if silenced { Interest::NONE } else { slot.interest };
        Ok(epoll::modify(&self.epoll, slot.fd(), slot.data(), interest.events())?)
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsFd for Poller {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

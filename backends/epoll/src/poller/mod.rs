//! The epoll instance, and the watches in it.
//!
//! A watch is a set of the core's flags, and epoll carries their ticket. So an event that outlives
//! its watch reaches nobody, whatever has become of the descriptor's number.
//!
//! A watch whose handler cannot hear it for now is [parked](parking). One that is a signal's bell
//! is also among the [listeners].
//!
//! Events are taken by the driver's wait, and by a *look*, which any runner may make between calls.
//! A look takes the bell's and the alarm's events too, which come only once. So it leaves a note
//! for the end of the driver's pass, and if none is under way it has the bell rung again.
//!
//! No handler is called under the table's lock, so a look can always wait for it. A forked child
//! may find that lock held for good, and shares the epoll instance, so its copy touches neither.

mod listeners;
mod parking;

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, mem};

use postlude_core::backend::{Remote, Ticket};
use postlude_core::{Address, Flags, Raised, SetupError, SourceError};
use postlude_std::backend::Process;
use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};

use crate::disposition::Disposition;
use crate::simulated::SimulatedSignals;
use crate::{BuildError, Interest, WatchError};

// No source has either for a ticket.
pub(crate) const BELL: u64 = 0;
pub(crate) const ALARM: u64 = u64::MAX;

/// Linux refuses a wait with room for more.
const MOST_EVENTS: usize = i32::MAX as usize / size_of::<Event>();

pub(crate) struct Poller {
    epoll: OwnedFd,
    owner: Process,
    scheduler: Remote,
    table: Mutex<Table>,
    /// What stands in for the process's signals, in a simulator.
    pub(crate) simulated: Option<SimulatedSignals>,
}

struct Table {
    /// Indexed as the dispatcher's sources are.
    slots: Vec<Option<Slot>>,
    /// Sorted by mailbox, so that one check tells whether a handler's watches are still held up.
    /// A watch that has ended stays here until it is in the way.
    parked: Vec<(usize, Ticket)>,
    listeners: Vec<Ticket>,
    batch: Batch,
    /// The driver is in a pass, and will check for work and set the alarm before it sleeps.
    in_pass: bool,
    /// This and the next wait for the end of the driver's pass.
    alarm_went_off: bool,
    failure: Option<io::Error>,
}

/// Empty between looks, with room for all that epoll can hold, so that a look is one system call.
#[derive(Default)]
struct Batch(Vec<Event>);

// SAFETY: an event is not `Send` only because its data can be a pointer. Here it is always a number.
unsafe impl Send for Batch {}

struct Slot {
    fd: RawFd,
    ticket: Ticket,
    flags: Flags,
    mailbox: usize,
    interest: Interest,
    /// epoll was told not to repeat it, whatever its interest.
    silenced: bool,
    parked: bool,
    /// The signal that it is a listener of.
    signal: Option<Disposition>,
}

impl Slot {
    fn fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the caller of `add` keeps it open until `remove`, which takes the slot away.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }

    fn data(&self) -> EventData {
        EventData::new_u64(self.ticket.to_bits())
    }
}

impl Table {
    fn note(&mut self, outcome: io::Result<()>) {
        self.failure = self.failure.take().or(outcome.err());
    }
}

fn find(slots: &mut [Option<Slot>], ticket: Ticket) -> Option<&mut Slot> {
    slots.get_mut(ticket.index())?.as_mut().filter(|slot| slot.ticket == ticket)
}

impl Poller {
    pub(crate) fn new(scheduler: Remote, sources: usize) -> Result<Self, BuildError> {
        let (mut slots, mut parked, mut events) = (Vec::new(), Vec::new(), Vec::new());
        slots
            .try_reserve_exact(sources)
            .and_then(|()| parked.try_reserve_exact(sources))
            .and_then(|()| {
                events.try_reserve_exact((sources + [BELL, ALARM].len()).min(MOST_EVENTS))
            })
            .map_err(|_| BuildError::Setup(SetupError::OutOfMemory))?;
        slots.resize_with(sources, || None);
        let epoll = epoll::create(CreateFlags::CLOEXEC).map_err(io::Error::from)?;
        let table = Table {
            slots,
            parked,
            listeners: Vec::new(),
            batch: Batch(events),
            in_pass: false,
            alarm_went_off: false,
            failure: None,
        };
        Ok(Self {
            epoll,
            owner: Process::current(),
            scheduler,
            table: Mutex::new(table),
            simulated: None,
        })
    }

    pub(crate) fn check_owner(&self) -> Result<(), WatchError> {
        if self.owner.is_current() { Ok(()) } else { Err(WatchError::Forked) }
    }

    /// # Safety
    ///
    /// `fd` stays open until the ticket is given to [`remove`](Self::remove).
    pub(crate) unsafe fn add<M, E: From<Raised>>(
        &self,
        address: &Address<M>,
        fd: BorrowedFd<'_>,
        interest: Interest,
        signal: Option<Disposition>,
        key: u64,
        constructor: fn(E) -> M,
    ) -> Result<Ticket, WatchError> {
        self.check_owner()?;
        // Taken first, so that slots are filled in the order in which their tickets were issued.
        let mut table = self.lock();
        let flags = address.flags_as(key, constructor)?;
        let added = self.scheduler.ticket(&flags).ok_or(WatchError::OtherDispatcher);
        let added = added.and_then(|ticket| {
            let (fd, flags, mailbox) = (fd.as_raw_fd(), flags.clone(), address.id());
            let slot = Slot {
                fd,
                ticket,
                flags,
                mailbox,
                interest,
                silenced: false,
                parked: false,
                signal,
            };
            self.insert(&mut table, slot).map(|()| ticket)
        });
        added.inspect_err(|_| _ = flags.cancel())
    }

    fn insert(&self, table: &mut Table, slot: Slot) -> Result<(), WatchError> {
        let index = slot.ticket.index();
        // A watch can outlive its handler, and with that its place among the sources.
        if let Some(ended) = table.slots[index].take() {
            self.forget(ended);
        }
        let muted =
            if slot.signal.is_some() { !listeners::CAUGHT } else { slot.interest.unwanted() };
        slot.flags.mute(muted)?;
        epoll::add(&self.epoll, slot.fd(), slot.data(), slot.interest.events())
            .map_err(WatchError::of_epoll)?;
        if let Some(signal) = &slot.signal {
            self.check_listeners(table);
            table.listeners.push(slot.ticket);
            signal.join();
        }
        table.slots[index] = Some(slot);
        Ok(())
    }

    pub(crate) fn change(&self, ticket: Ticket, interest: Interest) -> Result<(), WatchError> {
        self.check_owner()?;
        let table = &mut *self.lock();
        let slot = find(&mut table.slots, ticket).ok_or(SourceError::Cancelled)?;
        slot.flags.mute(interest.unwanted())?;
        if interest == slot.interest && interest.is_level_triggered() {
            return Ok(());
        }
        if mem::take(&mut slot.parked) {
            table.parked.retain(|&(_, parked)| parked != ticket);
        }
        slot.interest = interest;
        self.restore(slot).map_err(WatchError::Os)
    }

    pub(crate) fn remove(&self, ticket: Ticket) {
        if !self.owner.is_current() {
            return;
        }
        let mut table = self.lock();
        if let Some(slot) = table.slots[ticket.index()].take_if(|slot| slot.ticket == ticket) {
            self.forget(slot);
        }
    }

    fn forget(&self, mut slot: Slot) {
        self.remove_listener(&mut slot);
        slot.flags.cancel();
        // It is open and was added, so there is no way left for this to fail.
        let _ = epoll::delete(&self.epoll, slot.fd());
    }

    /// Hands the driver's `events` to their watches. `was_idle` says that no handler had anything
    /// to do before they came, so that whatever still waits is held up.
    pub(crate) fn begin_pass(&self, events: &[Event], was_idle: bool) {
        let table = &mut *self.lock();
        table.in_pass = true;
        self.raise(table, events, was_idle);
    }

    /// The driver must next prepare to sleep, since a look may have taken its wake-up.
    pub(crate) fn end_pass(&self, alarm_went_off: impl FnOnce()) -> io::Result<()> {
        let table = &mut *self.lock();
        table.in_pass = false;
        if mem::take(&mut table.alarm_went_off) {
            alarm_went_off();
        }
        self.check_listeners(table);
        let unparked = self.unpark(table);
        table.failure.take().map_or(unparked, Err)
    }

    /// Raises the flags of every descriptor that is ready, and never sleeps. Returns whether the
    /// caller must wake the driver.
    pub(crate) fn look(&self) -> bool {
        if !self.owner.is_current() {
            return false;
        }
        let table = &mut *self.lock();
        let unparked = self.unpark(table);
        table.note(unparked);
        let Batch(mut events) = mem::take(&mut table.batch);
        // If this fails, so does the driver's next wait, which reports it.
        let _ = epoll::wait(&self.epoll, spare_capacity(&mut events), Some(&Timespec::default()));
        self.raise(table, &events, false);
        let took_wake_up =
            events.drain(..).any(|Event { data, .. }| matches!(data.u64(), BELL | ALARM));
        table.batch = Batch(events);
        !table.in_pass && (took_wake_up || table.failure.is_some())
    }

    fn raise(&self, table: &mut Table, events: &[Event], was_idle: bool) {
        let mut outcome = Ok(());
        for &Event { flags, data, .. } in events {
            table.alarm_went_off |= data.u64() == ALARM;
            let Some(slot) = find(&mut table.slots, Ticket::from_bits(data.u64())) else {
                continue;
            };
            let (ticket, repeats) =
                (slot.ticket, !slot.silenced && slot.interest.is_level_triggered());
            let bits = if slot.signal.is_some() { listeners::CAUGHT } else { flags.bits() };
            let parks = match slot.flags.raise(bits) {
                Ok(waiting) => {
                    slot.signal.as_ref().inspect(|signal| signal.note_heard());
                    let (parks, heard) = (repeats && was_idle && waiting != 0, waiting | bits);
                    // Each report to a silenced watch is its last, unless it is asked for the rest.
                    if parks || slot.silenced && heard != waiting {
                        outcome =
                            outcome.and(self.silence(slot, slot.interest.events_besides(heard)));
                    }
                    parks
                }
                Err(cause) => {
                    self.check_listener(slot);
                    if repeats {
                        outcome = outcome.and(self.silence(slot, Interest::NONE.events()));
                    }
                    matches!(cause, SourceError::Closed(_))
                }
            };
            if parks {
                table.park(ticket);
            }
        }
        table.note(outcome);
    }

    fn silence(&self, slot: &mut Slot, except: EventFlags) -> io::Result<()> {
        slot.silenced = true;
        Ok(epoll::modify(&self.epoll, slot.fd(), slot.data(), except)?)
    }

    fn restore(&self, slot: &mut Slot) -> io::Result<()> {
        slot.silenced = false;
        Ok(epoll::modify(&self.epoll, slot.fd(), slot.data(), slot.interest.events())?)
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

//! One publisher's round of a topic's subscribers.
//!
//! Clones and constructors are other people's code, so no lock is held across them. A round takes
//! the topic's lock once to list the subscribers, and once to say how it went. In between, its count
//! in each keeps that one's address in the table, so its own copy needs no reference count.

use core::mem::{ManuallyDrop, take};
use core::ptr;

use heapless::Vec;

use super::table::{Table, To};
use super::{Published, Reach, WhenFull};
use crate::error::Refusal;
use crate::kernel::lifecycle::Generation;
use crate::mailbox::AdaptedPermit;
use crate::sync::lock::Lock;

pub(super) struct Round<'a, T: 'static, const N: usize> {
    table: &'a Lock<Table<T, N>>,
    visits: Vec<Visit<T>, N>,
}

struct Visit<T: 'static> {
    to: ManuallyDrop<To<T>>,
    generation: Generation,
    /// For one that would refuse, the slot that it has been found to have.
    permit: Option<AdaptedPermit<Published<T>>>,
    /// What it has yet to be told of.
    missed: u32,
    index: u16,
    when_full: WhenFull,
    has_gone: bool,
}

impl<'a, T, const N: usize> Round<'a, T, N> {
    /// It is not `new`, since it is too large to be moved.
    #[inline(always)]
    pub(super) fn begin(table: &'a Lock<Table<T, N>>) -> Self {
        let mut round = Self { table, visits: Vec::new() };
        round.list_subscribers();
        round
    }

    #[inline]
    fn list_subscribers(&mut self) {
        let mut table = self.table.lock();
        for index in 0..table.end.min(N) {
            table.allow_interrupts();
            let Some(it) = table.places[index].as_mut().filter(|it| !it.has_ended) else {
                continue;
            };
            it.rounds += 1;
            let visit = Visit {
                // SAFETY: the copy is never dropped, and the count keeps the original until this
                // round has ended.
                to: ManuallyDrop::new(unsafe { ptr::read(&it.to) }),
                generation: it.generation,
                permit: None,
                missed: take(&mut it.missed),
                index: index as u16,
                when_full: it.when_full,
                has_gone: false,
            };
            // SAFETY: there is at most one for each index below `N`.
            unsafe { self.visits.push_unchecked(visit) };
        }
    }

    /// Takes a slot from each subscriber that would refuse.
    #[inline]
    pub(super) fn take_permits(&mut self) -> Result<(), Refusal> {
        for visit in self.visits.iter_mut().filter(|it| it.when_full == WhenFull::Refuse) {
            match visit.to.permit_for(visit.generation) {
                Ok(permit) => visit.permit = Some(permit),
                Err(reason) if visit.drops_out(reason) => {}
                Err(reason) => return Err(reason),
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn post(&mut self, value: &T) -> Reach
    where
        T: Clone,
    {
        let mut reach = Reach { reached: 0, missed: 0 };
        for visit in self.visits.iter_mut().filter(|it| !it.has_gone) {
            let published = Published { value: value.clone(), missed: visit.missed };
            let posted = match visit.permit.take() {
                Some(permit) => {
                    permit.post(published);
                    Ok(())
                }
                None => visit.to.post_to(visit.generation, published),
            };
            match posted {
                Ok(()) => (visit.missed, reach.reached) = (0, reach.reached + 1),
                Err(reason) if visit.drops_out(reason) => {}
                Err(_) => {
                    (visit.missed, reach.missed) =
                        (visit.missed.saturating_add(1), reach.missed + 1)
                }
            }
        }
        reach
    }

    pub(super) fn drop_the_gone(&mut self) {
        self.visits.iter_mut().for_each(|it| it.has_gone = it.to.has_lost(it.generation));
    }
}

impl<T> Visit<T> {
    /// Whether a refusal means that it will never take another.
    #[cold]
    fn drops_out(&mut self, reason: Refusal) -> bool {
        self.has_gone = matches!(reason, Refusal::Removed | Refusal::Panicked)
            || self.to.has_lost(self.generation);
        self.has_gone
    }
}

impl<T, const N: usize> Drop for Round<'_, T, N> {
    #[inline]
    fn drop(&mut self) {
        let mut table = self.table.lock();
        for visit in &self.visits {
            table.allow_interrupts();
            let index = usize::from(visit.index);
            let Some(Some(subscriber)) = table.places.get_mut(index) else { continue };
            subscriber.rounds -= 1;
            subscriber.missed = subscriber.missed.saturating_add(visit.missed);
            subscriber.has_ended |= visit.has_gone;
            if let Some(last) = table.free_if_unused(index) {
                // It may free its mailbox, and drop what is in that.
                drop((table, last));
                table = self.table.lock();
            }
        }
    }
}

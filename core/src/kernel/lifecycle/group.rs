//! Dispatchers that shut down as one.
//!
//! They form a ring, in which each holds a reference to the next until all have stopped. A request
//! goes all the way round, each takes posts from the handlers of all, and none leaves `Closing`
//! before its limit unless all are quiet.
//!
//! No two ready queues are ever locked together, so quiet is found by looking twice. A dispatcher
//! that is closing and quiet gets work only from a post that it admits, and counts those. If the
//! counts stand still throughout, the first look has outlasted every post that was under way, and
//! what the second sees is final.

use core::ptr;

use super::shutdown::Phase;
use crate::error::SetupError;
use crate::features::LIFECYCLE;
use crate::kernel::scheduler::Scheduler;
use crate::storage::counted::Ref;
use crate::storage::hook::Rare;
use crate::sync::Count;
use crate::sync::lock::Guard;

/// Until there is a group, the code that looks for one is left out.
static IN_USE: Rare<()> = Rare::new();

#[inline(always)]
fn is_linked() -> bool {
    LIFECYCLE && IN_USE.get(&()).is_some()
}

/// Puts two dispatchers in one group. At most one of them may be in a group already.
pub(crate) fn join(one: &Ref<Scheduler>, other: &Ref<Scheduler>) -> Result<(), SetupError> {
    if ptr::eq::<Scheduler>(&**one, &**other) {
        return Err(SetupError::Occupied);
    }
    IN_USE.link(&());
    let (mut first, mut second) = (one, other);
    loop {
        let mut of_first = first.registry.lock();
        // Registries have no order, so it never waits for one while it holds the other.
        let Some(mut of_second) = Guard::try_new(&second.registry) else {
            (first, second) = (second, first);
            continue;
        };
        if [one, other].iter().any(|it| of_second.nest(&it.ready).activity.shutdown.has_begun()) {
            return Err(SetupError::ShuttingDown);
        }
        if of_first.next_in_group.is_some() && of_second.next_in_group.is_some() {
            return Err(SetupError::Occupied);
        }
        // Two rings become one when two members swap their successors.
        let after_first = of_first.next_in_group.take().unwrap_or_else(|| first.clone());
        let after_second = of_second.next_in_group.take().unwrap_or_else(|| second.clone());
        (of_first.next_in_group, of_second.next_in_group) = (Some(after_second), Some(after_first));
        return Ok(());
    }
}

impl Scheduler {
    #[inline(always)]
    fn next_in_group(&self) -> Option<Ref<Self>> {
        is_linked().then(|| self.registry.lock().next_in_group.clone()).flatten()
    }

    /// Asks `test` of this dispatcher and then of the others in its group, until one passes. Each
    /// is asked before its successor is read, so a request misses none that joins meanwhile.
    #[inline(always)]
    pub(super) fn any_in_group(&self, mut test: impl FnMut(&Self) -> bool) -> bool {
        let mut other = None::<Ref<Self>>;
        loop {
            let member = other.as_deref().unwrap_or(self);
            if test(member) {
                return true;
            }
            other = member.next_in_group().filter(|next| !ptr::eq(&**next, self));
            if other.is_none() {
                return false;
            }
        }
    }

    #[inline(always)]
    pub(super) fn for_each_in_group(&self, mut act: impl FnMut(&Self)) {
        self.any_in_group(|member| {
            act(member);
            false
        });
    }

    /// For a post from a handler, which a closing dispatcher is about to take.
    #[inline(always)]
    pub(super) fn count_admission(&self) {
        if is_linked() {
            let admissions = &mut self.ready.lock().activity.admissions;
            *admissions = admissions.wrapping_add(1);
        }
    }

    /// Moves its group on from `Closing`, if all are quiet or past that. Returns whether that is the
    /// only way for its own phase to end.
    #[inline(always)]
    pub(super) fn closes_with_group(&self) -> bool {
        if self.next_in_group().is_none() {
            return false;
        }
        let phase = self.ready.lock().activity.shutdown.phase();
        if self.group_is_quiet() {
            self.for_each_in_group(Self::end_closing);
        }
        phase <= Phase::Closing
    }

    fn group_is_quiet(&self) -> bool {
        let admissions = || {
            let mut sum: Count = 0;
            self.for_each_in_group(|it| {
                sum = sum.wrapping_add(it.ready.lock().activity.admissions)
            });
            sum
        };
        let look = || !self.any_in_group(Self::holds_up_group);
        let before = admissions();
        look() && look() && admissions() == before
    }

    fn holds_up_group(&self) -> bool {
        let ready = self.ready.lock();
        match ready.activity.shutdown.phase() {
            Phase::Running | Phase::Sealing => true,
            Phase::Closing => ready.expecting_if_quiet() != Some(0),
            Phase::Failing | Phase::Dropping | Phase::Stopped => false,
        }
    }

    fn end_closing(&self) {
        let deadlines = Guard::new(self);
        let ready = deadlines.nest(&self.ready);
        if ready.activity.shutdown.phase() == Phase::Closing {
            self.next_phase(deadlines, ready);
            self.ask_for_pass();
        }
    }

    /// For one that has stopped. The last breaks the ring, so that those on the heap can be freed.
    #[inline(always)]
    pub(super) fn leave_group(&self) {
        if is_linked() && !self.any_in_group(|it| !it.ready.lock().activity.shutdown.has_stopped())
        {
            let unlink = |member: &Self| member.registry.lock().next_in_group.take();
            let mut next = unlink(self);
            while let Some(member) = next {
                next = unlink(&member);
            }
        }
    }
}

//! What a stream holds for one operation, and what becomes of it at the end.

use core::mem::{self, ManuallyDrop};

use super::contain::finally;
use super::{Buffer, Engine, MAX_INPUTS, MAX_OUTPUTS, Work};
use crate::completion::Completion;
use crate::failure::Failure;
use crate::pool::{Owned, Shared};
use crate::task::Task;
use crate::unwind::{Panic, catch};

/// A packet that a device may be using.
#[expect(dead_code, reason = "it is held only to be dropped at the right time")]
pub(super) enum Hold {
    Read(Shared<Buffer>),
    Written(Owned<Buffer>),
}

/// One operation's packets. Unless they are released, they never return to their pools, so that
/// no early exit or unwinding can hand a busy buffer to someone else.
#[derive(Default)]
pub(super) struct Holds(ManuallyDrop<[Option<Hold>; MAX_INPUTS + MAX_OUTPUTS]>);

impl Holds {
    /// There is room for each operand once.
    pub fn add(&mut self, hold: Hold) {
        match self.0.iter_mut().find(|place| place.is_none()) {
            Some(place) => *place = Some(hold),
            None => mem::forget(hold),
        }
    }

    /// Returns the first panic that was caught.
    fn release(self) -> Option<Panic> {
        let holds = ManuallyDrop::into_inner(self.0).into_iter().flatten();
        holds.fold(None, |first, hold| first.or(catch(|| drop(hold)).err()))
    }
}

/// Whom to tell when the stream has passed an operation.
pub(super) enum Listener {
    Nobody,
    Notify(Completion<()>),
    Deliver(ManuallyDrop<Owned<Buffer>>, Completion<Owned<Buffer>>),
    Run(Task, Completion<Task>),
}

pub(super) struct Entry {
    pub holds: Holds,
    pub listener: Listener,
}

impl Entry {
    pub fn holding(holds: Holds) -> Self {
        Self { holds, listener: Listener::Nobody }
    }

    pub fn telling(listener: Listener) -> Self {
        Self { holds: Holds::default(), listener }
    }

    pub fn packets(&self) -> u64 {
        let delivered = matches!(self.listener, Listener::Deliver(..));
        self.holds.0.iter().flatten().count() as u64 + u64::from(delivered)
    }

    /// Releases the packets, or after a fault leaves them in quarantine, and tells the listener.
    /// A panic in one step does not stop the next. Returns the first that was caught.
    pub fn finish<E: Engine>(self, work: Work<E>, status: Result<(), Failure>) -> Option<Panic> {
        let Self { holds, listener } = self;
        // A kernel that failed may still be running, so its code must stay loaded.
        let work = match (work, status) {
            (work @ Work::Launch { .. }, Err(_)) => {
                mem::forget(work);
                None
            }
            (work, _) => Some(work),
        };
        let (mut listener, mut told) = (Some(listener), None);
        let released = finally(
            &mut listener,
            |_| status.ok().and_then(|()| holds.release()),
            |listener| told = listener.take().and_then(|it| catch(|| it.tell(status)).err()),
        );
        released.or(told).or(catch(|| drop(work)).err())
    }
}

impl Listener {
    fn tell(self, status: Result<(), Failure>) {
        match (self, status) {
            (Self::Nobody, _) => {}
            (Self::Notify(done), Ok(())) => done.pass_on(Ok(())),
            (Self::Notify(done), Err(failure)) => done.fail(failure),
            (Self::Deliver(packet, done), Ok(())) => {
                done.pass_on(Ok(ManuallyDrop::into_inner(packet)))
            }
            (Self::Deliver(_, done), Err(failure)) => done.fail(failure),
            // The task looks its status up when it runs.
            (Self::Run(task, done), _) => done.pass_on(Ok(task)),
        }
    }
}

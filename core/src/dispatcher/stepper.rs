//! Running a dispatcher one step at a time, in any order that its guarantees allow.

use core::cell::Cell;
use core::fmt;

use super::runner::Runner;
use crate::kernel::build::Choice;
use crate::time::Instant;

/// Makes one call at a time, for a simulator. Its dispatcher must have been made for one
/// [runner](crate::backend::Settings::runners).
///
/// Left alone, it takes turns as [`poll`](Runner::poll) does. It can be made to pass over a
/// mailbox, but priorities stay strict and no mailbox gets more than a turn while another waits.
///
/// ```
/// # use postlude_core::{backend::*, *};
/// # static FIRST: Mailbox<(), 1> = Mailbox::new();
/// # static SECOND: Mailbox<(), 1> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// let first = DISPATCHER.register(&FIRST, |()| {})?;
/// let second = DISPATCHER.register(&SECOND, |()| {})?;
/// first.post(()).and(second.post(()))?;
///
/// let stepper = Stepper::new(DISPATCHER.runner());
/// assert!(matches!(stepper.upcoming(Instant::ZERO, &[first.id()]), Upcoming::Call { .. }));
/// stepper.call();
/// assert_eq!((first.figures().handled, second.figures().handled), (0, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[cfg_attr(postlude_docs, doc(cfg(feature = "sim")))]
pub struct Stepper<K> {
    runner: Runner<K>,
    chosen: Cell<Option<Choice>>,
    /// The mailbox that is in the middle of its turn.
    running: Cell<Option<usize>>,
}

/// What a [`Stepper`] has to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(postlude_docs, doc(cfg(feature = "sim")))]
pub enum Upcoming {
    /// [Serve](Stepper::serve) deadlines or a shutdown.
    Service,
    /// [Call](Stepper::call) a handler, or drop a part of one that is leaving.
    #[non_exhaustive]
    Call {
        /// Its mailbox's [id](crate::Address::id).
        mailbox: usize,
        /// Its name.
        handler: &'static str,
        /// A timer may be due. A real runner serves that first, or else within seven calls.
        is_timer_due: bool,
    },
    /// Nothing, until someone posts or until this time.
    Sleep(Instant),
}

impl<K> Stepper<K> {
    /// One that runs the handlers of `runner`.
    pub fn new(runner: Runner<K>) -> Self {
        Self { runner, chosen: Cell::new(None), running: Cell::new(None) }
    }

    /// Chooses the next step, at the time `now`. The mailboxes whose ids are `passed_over` let
    /// others of their priority go first, for as long as that is fair. Among themselves they go in
    /// the order given.
    pub fn upcoming(&self, now: Instant, passed_over: &[usize]) -> Upcoming {
        let runner = &self.runner;
        if runner.must_serve(now) {
            return Upcoming::Service;
        }
        let running = self.running.get().filter(|running| !passed_over.contains(running));
        self.chosen.set(runner.has_work().then(|| runner.choose(running, passed_over)).flatten());
        match self.chosen.get() {
            Some(Choice { mailbox, name, .. }) => {
                Upcoming::Call { mailbox, handler: name, is_timer_due: runner.may_serve(now) }
            }
            None => Upcoming::Sleep(runner.earliest_deadline()),
        }
    }

    /// Serves the deadlines that have come, and moves a shutdown on. It calls no handler.
    pub fn serve(&self) {
        self.runner.runnable().serve_only();
    }

    /// Makes the call that [`upcoming`](Self::upcoming) has just chosen.
    pub fn call(&self) {
        if let Some(choice) = self.chosen.take() {
            self.running.set(None);
            self.running.set(self.runner.runnable().give_turn(choice).then_some(choice.mailbox));
        }
    }
}

impl<K> fmt::Debug for Stepper<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stepper").field(&self.runner).finish()
    }
}

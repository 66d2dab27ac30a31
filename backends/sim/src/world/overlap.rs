//! What happens in the middle of a call: other threads' steps, and faults.
//!
//! There is only one real thread, so a call that is paused has the others' steps run inside it.
//!
//! - A call that is paused at a post goes on when those steps have ended.
//! - One whose message has been taken, but that has yet to start, is a [`Taken`] player. It can be
//!   made from deeper in the stack, so calls that were taken in one order can be made in any other.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::rc::Rc;
use std::thread;

use postlude_core::backend::{Callee, Director, Origin};
use postlude_core::trace::Event;
use postlude_core::{Failure, Instant};
use postlude_std::backend::Caller;

use super::hold::Hold;
use super::{Activity, Lag, Outcome, Player, Role, World};
use crate::Fault;
use crate::schedule::{Call, Delay, Site};

/// The payload of a panic that is no failure of the test.
pub(super) struct Injected;

/// A call whose message has been taken.
struct Taken {
    lag: Lag,
    activity: Activity,
    caller: Caller,
    noted: Call,
    /// It is there until the call is made, or `World::put_off` ends.
    call: Cell<Option<NonNull<dyn FnMut()>>>,
    result: Cell<Option<thread::Result<()>>>,
}

impl Player for Taken {
    fn lag(&self) -> &Lag {
        &self.lag
    }

    fn step(&self, world: &World) -> Outcome {
        let Some(mut call) = self.call.take() else { return Outcome::Waits(Instant::MAX) };
        // SAFETY: the pointer is there only while `put_off`, further up this thread's stack, has
        // the closure borrowed and does not use it. It has just been taken, so this is its one use.
        let call = unsafe { call.as_mut() };
        let make = || self.caller.run(|| world.make_call(call, self.noted));
        self.result.set(Some(world.play(self.activity, make)));
        Outcome::Stepped
    }
}

impl World {
    /// Makes the call that the current activity is a turn for.
    fn make_call(&self, call: &mut dyn FnMut(), noted: Call) -> thread::Result<()> {
        let turn = self.activity.get();
        self.activity.set(Activity { role: Role::Call, ..turn });
        self.tell_call(noted);
        let result = catch_unwind(AssertUnwindSafe(call)).inspect_err(|_| self.tell_panic());
        self.activity.set(turn);
        result
    }

    /// Lets others go on until the call has been made, which is after `delay`.
    fn put_off(&self, call: &mut dyn FnMut(), delay: Delay, mut noted: Call) -> thread::Result<()> {
        struct Listed<'a>(&'a World, Rc<Taken>);

        impl Drop for Listed<'_> {
            fn drop(&mut self) {
                self.1.call.set(None);
                self.0.remove(&*self.1);
            }
        }

        // A limit must not pass between the taking and the call.
        let has_limit = self.runtimes.borrow().iter().any(|it| it.is_shutting_down());
        let hold =
            if has_limit { Hold::new(self, delay, self.now()) } else { self.hold_call(delay) };
        let (activity, handler) = (self.activity.get(), || self.actor());
        let text = || format!("call {} of {} is taken, and waits {hold}", noted.number, handler());
        noted.delayed_by = self.tell_departure(Some(&handler), text);
        // SAFETY: only the lifetime changes, and `Listed` takes the pointer back before that ends.
        let call = unsafe {
            std::mem::transmute::<NonNull<dyn FnMut() + '_>, NonNull<dyn FnMut()>>(call.into())
        };
        let (lag, caller, call) = (Lag::default(), Caller::current(), Cell::new(Some(call)));
        let taken = Taken { lag, activity, caller, noted, call, result: Cell::new(None) };
        let Listed(_, taken) = &Listed(self, Rc::new(taken));
        self.add(taken.clone());
        taken.lag.keep(hold);
        self.let_others_go_on(hold, || {
            loop {
                match taken.result.take() {
                    Some(result) => return result,
                    None => self.step(u64::MAX).unwrap_or_else(|next| self.pass_time(next, hold)),
                }
            }
        })
    }

    /// A paused call's thread is lost to those further up the stack, so it keeps to their limit too.
    fn hold_call(&self, delay: Delay) -> Hold {
        Hold::new(self, delay, self.activity.get().latest.min(self.pause_limit.get()))
    }

    fn let_others_go_on<R>(&self, hold: Hold, steps: impl FnOnce() -> R) -> R {
        let outer = self.pause_limit.replace(hold.until.unwrap_or(self.now()));
        let result = Caller::OUTSIDE.run(steps);
        self.pause_limit.set(outer);
        result
    }

    fn pass_time(&self, next: Instant, hold: Hold) {
        self.clock.move_to(next.min(hold.until.unwrap_or(Instant::ZERO)));
    }

    pub(super) fn is_pump(&self, mailbox: usize) -> bool {
        self.pumps.borrow().contains_key(&mailbox)
    }

    /// The current activity, if it is the program's own code and so can be given faults.
    fn program(&self) -> Option<Activity> {
        Some(self.activity.get()).filter(|it| matches!(it.role, Role::Call | Role::Outside))
    }
}

impl Director for World {
    fn call(&self, mailbox: usize, callee: Callee, call: &mut dyn FnMut()) {
        let turn = self.activity.get();
        // Any other is of a dispatcher that the test or a handler polls itself.
        if turn.role != Role::Turn || turn.mailbox != mailbox {
            return call();
        }
        self.calls.set(self.calls.get() + 1);
        if self.is_pump(mailbox) {
            return call();
        }
        let noted = self.tell_taken();
        if callee == Callee::Handler && self.fault(turn.subject, Site::Panic).is_some() {
            let handler = || self.actor();
            self.tell_departure(Some(&handler), || format!("{} is made to panic", handler()));
            resume_unwind(Box::new(Injected));
        }
        let result = match self.has_several_players().then(|| self.delay(turn.subject, Site::Start))
        {
            Some(Some(delay)) => self.put_off(call, delay, noted),
            _ => self.make_call(call, noted),
        };
        result.unwrap_or_else(|payload| resume_unwind(payload));
    }

    fn pause(&self) {
        let Activity { role, subject, name, .. } = self.activity.get();
        if !(matches!(role, Role::Call | Role::Test) && self.has_several_players()) {
            return;
        }
        let delay = self.ask(|plan| {
            (plan.rules().splits_calls && !thread::panicking())
                .then(|| plan.delay(subject, Site::Post))?
        });
        let (Some(delay), Some(exploration)) = (delay, &self.exploration) else { return };
        let (hold, actor) = (self.hold_call(delay), || self.actor());
        let text = || format!("{} pauses at a post {hold}", actor());
        let departure = self.tell_departure(Some(&actor), text);
        let outer = exploration.pulse.set_paused(Some(name));
        self.let_others_go_on(hold, || {
            while hold.lasts(self) {
                match self.step(hold.until.map_or(hold.last_step, |_| u64::MAX)) {
                    Ok(()) => {}
                    Err(next) if hold.until.is_some() => self.pass_time(next, hold),
                    Err(_) => return,
                }
            }
        });
        exploration.pulse.set_paused(outer);
        exploration.pulse.beat(name);
        departure.inspect(|&departure| self.tell_end_of_pause(departure));
    }

    fn finds_full(&self, mailbox: usize, name: &dyn Fn() -> Option<&'static str>) -> bool {
        let name = self.ask(|plan| {
            let may_be = plan.may_inject(Site::Full) && !self.is_pump(mailbox);
            let name = may_be.then(|| self.program())?.and_then(|_| name())?;
            let subject = plan.subject(name);
            plan.fault(subject, Site::Full).map(|_| name)
        });
        let Some(name) = name else { return false };
        let text = || format!("the mailbox of {} is made full", self.handler(mailbox, name));
        self.tell_departure(Some(&|| self.actor()), text);
        true
    }

    fn failure(&self) -> Option<Failure> {
        let Fault::Failure(failure) = self.fault(self.program()?.subject, Site::Failure)? else {
            return None;
        };
        let text = || format!("a completion of {} is made to say: {failure}", self.actor());
        self.tell_departure(Some(&|| self.actor()), text);
        Some(failure)
    }

    fn observes(&self) -> bool {
        self.exploration.as_ref().is_some_and(|it| it.log.is_some())
    }

    fn observe(&self, event: &Event) {
        self.tell_event(event);
    }

    fn note_removed(&self, mailbox: usize) {
        self.tell(|log| log.labels.note_removed(mailbox));
    }

    fn note_origin(&self, origin: Origin) {
        // Any other is of a dispatcher that the test or a handler polls itself.
        if self.activity.get().role == Role::Turn {
            self.tell(|log| log.note_origin(origin));
        }
    }
}

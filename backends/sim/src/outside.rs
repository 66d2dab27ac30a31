//! Threads and interrupts that post from outside any runtime.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use postlude_core::Instant;

use crate::Sim;
use crate::schedule::{Site, Subject, Thread};
use crate::world::{Activity, Lag, Outcome, Player, Role, World};

impl Sim {
    /// Adds a thread or an interrupt, which takes a `step` as soon as the simulator runs. Each step
    /// returns the time until the next, or `None` after the last.
    ///
    /// An [`Explorer`](crate::Explorer) lands steps between calls and in the middle of them, and may
    /// make them late. Nothing else runs during a step, so it must not block, and a thread that posts
    /// twice takes two. Its posts are an outsider's: a shutdown refuses them.
    ///
    /// ```
    /// # use postlude_sim::Sim;
    /// # use std::time::Duration;
    /// let sim = Sim::new();
    /// let bytes = sim.register(8, |_: u8| {})?;
    /// let (mut line, to) = (b"hello".iter(), bytes.address());
    /// sim.outside("uart", move || {
    ///     let _ = to.post(*line.next()?);
    ///     Some(Duration::from_millis(1))
    /// });
    /// sim.advance(Duration::from_millis(2));
    /// assert_eq!(bytes.figures().handled, 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn outside(
        &self,
        name: &'static str,
        step: impl FnMut() -> Option<Duration> + Send + 'static,
    ) {
        let world = self.enter_world();
        world.add(Rc::new(Outsider {
            name,
            subject: world.subject(name),
            step: RefCell::new(Some(step)),
            due: Cell::new(world.now()),
            is_decided: Cell::new(false),
            lag: Lag::default(),
        }));
    }
}

struct Outsider<F> {
    name: &'static str,
    subject: Subject,
    /// It is dropped with its last step, as a thread's state would be.
    step: RefCell<Option<F>>,
    due: Cell<Instant>,
    is_decided: Cell<bool>,
    lag: Lag,
}

impl<F: FnMut() -> Option<Duration>> Player for Outsider<F> {
    fn lag(&self) -> &Lag {
        &self.lag
    }

    fn step(&self, world: &World) -> Outcome {
        let Self { name, subject, .. } = *self;
        let mut step = match self.step.try_borrow_mut() {
            Ok(step) if step.is_none() => return Outcome::Gone,
            Ok(step) if world.now() >= self.due.get() => step,
            Ok(_) => return Outcome::Waits(self.due.get()),
            Err(_) => return Outcome::Waits(Instant::MAX),
        };
        if !self.is_decided.replace(true) {
            if world.injects_shutdown(subject) {
                return Outcome::Stepped;
            } else if let Some(delay) = world.delay(subject, Site::Step) {
                let hold = self.lag.hold_once(world, delay);
                let actor = || format!("{name:?}");
                world.tell_departure(Some(&actor), || format!("{name:?} waits {hold}"));
                return Outcome::Held;
            }
        }
        let (role, thread) = (Role::Outside, Thread::Outside(name));
        world.play_outside(Activity { role, name, subject, thread, ..Activity::TEST }, || {
            let mut own = step.take()?;
            self.due.set(world.now() + own()?);
            step.replace(own)
        });
        self.is_decided.set(false);
        Outcome::Stepped
    }
}

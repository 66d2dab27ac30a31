//! The run loop, and what it does when there is no work.

use postlude_core::{Runner, Scheduler, Status};

/// What a run loop does when its dispatcher has no work.
///
/// Any `FnMut()` is one, such as `cortex_m::asm::wfi`. It is called inside the critical section,
/// just after a last check for work, so it must return when an interrupt is *pending*, as `wfi`
/// does. It sets no alarm: for timers, wrap it in `Clock::idle`.
///
/// That does not suit a critical section that masks in the interrupt controller, as
/// `nrf-softdevice`'s does: a masked interrupt never ends the sleep. Use [`Unmasked`] there.
///
/// Where the critical section also locks other cores out, sleeping in it would stop them all.
/// Implement this trait there, and mask only the one core:
///
/// ```
/// # use postlude_core::*;
/// # use postlude_bare_metal::Idle;
/// # fn with_this_core_masked(run: impl FnOnce()) { run() }
/// # fn wfi() {}
/// # struct Clock; impl Clock { fn wake_by(&self, _: Instant) {} }
/// # static CLOCK: Clock = Clock;
/// struct OneOfSeveralCores;
///
/// impl Idle for OneOfSeveralCores {
///     fn idle(&mut self, scheduler: &Scheduler) {
///         with_this_core_masked(|| {
///             // From here on, a post calls `Platform::wake`, which interrupts this core.
///             match scheduler.prepare_to_sleep() {
///                 Status::Busy | Status::Stopped => return,
///                 Status::IdleUntil(deadline) => CLOCK.wake_by(deadline),
///                 Status::Idle => {}
///             }
///             wfi();
///         });
///     }
/// }
/// ```
pub trait Idle {
    /// Returns once `scheduler` may have work. Returning early is harmless.
    ///
    /// Work can arrive at any moment, so the check for it and the sleep must be one step.
    fn idle(&mut self, scheduler: &Scheduler);
}

impl<F: FnMut()> Idle for F {
    #[inline]
    fn idle(&mut self, scheduler: &Scheduler) {
        critical_section::with(|_| {
            if !scheduler.has_work() {
                self();
            }
        });
    }
}

/// An idle step that calls its closure outside the critical section, just after a last check for
/// work.
///
/// An interrupt can post between the two, so the closure must return at once if any has run since
/// it last did. `cortex_m::asm::wfe` does, and `wfi` does not. It sets no alarm: for timers, see
/// `Clock::idle_unmasked`.
///
/// ```no_run
/// # use postlude_core::*;
/// # use postlude_bare_metal::{self as bare_metal, Unmasked};
/// # fn wfe() {}
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// bare_metal::run(&DISPATCHER.runner(), Unmasked(wfe));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Unmasked<F>(pub F);

impl<F: FnMut()> Idle for Unmasked<F> {
    #[inline]
    fn idle(&mut self, scheduler: &Scheduler) {
        if !scheduler.has_work() {
            (self.0)();
        }
    }
}

/// Runs a dispatcher until it has shut down, which without the `lifecycle` feature is never.
///
/// A program with a main loop of its own calls [`Runner::poll`] from that, and [`Idle::idle`] if
/// it has nothing else to do.
///
/// # Interrupts
///
/// Call it with interrupts enabled, and not from one.
#[inline]
pub fn run<K>(runner: &Runner<K>, mut idle: impl Idle) {
    loop {
        match runner.poll() {
            Status::Busy => {}
            Status::Idle | Status::IdleUntil(_) => idle.idle(runner),
            Status::Stopped => return,
        }
    }
}

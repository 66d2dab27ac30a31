//! What a backend's run loop calls between passes: the platform, and the steps of going to sleep.

use critical_section::CriticalSection;

use super::pass::Status;
use super::ready::bits;
use super::scheduler::{CONTAINING, Scheduler};
use crate::error::SetupError;
use crate::features::LIFECYCLE;
use crate::platform::Platform;
use crate::sync::lock::Held;
use crate::time::Instant;

#[cfg_attr(postlude_docs, doc(cfg(feature = "platform")))]
impl Scheduler {
    /// The time. With no platform attached, it stands at [`Instant::ZERO`].
    #[inline]
    pub fn now(&self) -> Instant {
        self.read_clock()
    }
}

/// # For backends
#[cfg_attr(postlude_docs, doc(cfg(feature = "platform")))]
impl Scheduler {
    /// Gives the dispatcher its clock and its way to wake a runner.
    ///
    /// # Errors
    ///
    /// [`SetupError::Occupied`] if it has a platform already.
    #[inline]
    pub fn attach(&self, platform: &'static dyn Platform) -> Result<(), SetupError> {
        let contains = LIFECYCLE && platform.wraps_calls();
        super::sampler::link();
        if !(*self.platform).set(platform) {
            return Err(SetupError::Occupied);
        }
        if contains {
            CONTAINING.link(&());
            self.ready.lock().activity.is_contained = true;
        }
        Ok(())
    }

    /// Spins until there is work, at most `spins` times, and returns whether there is. Meanwhile
    /// posters leave sleeping runners asleep, so the caller must next poll or prepare to sleep.
    #[cfg(feature = "host")]
    #[cfg_attr(postlude_docs, doc(cfg(feature = "std")))]
    #[inline]
    pub fn spin(&self, spins: u32) -> bool {
        self.spin_for_work(spins)
    }

    /// Checks for work and, if there is none, arranges for [`Platform::wake`] to be called when
    /// some comes, in one step.
    ///
    /// After [`Status::Idle`] or [`Status::IdleUntil`] the caller sleeps until it is woken, or
    /// until that time. After the others it must not.
    pub fn prepare_to_sleep(&self) -> Status {
        let deadlines = self.lock_deadlines_to_sleep();
        let mut ready = deadlines.nest(&self.ready);
        if ready.prevents_sleep() {
            return Status::Busy;
        }
        if LIFECYCLE && ready.activity.shutdown.has_stopped() {
            return Status::Stopped;
        }
        ready.add_sleeper();
        Status::idle_until(deadlines.tell_earliest())
    }

    #[inline]
    fn hand_deadline_to_alarm(&self, summary: u8, masked: CriticalSection<'_>) -> Status {
        let deadlines = Held::masked(self, masked);
        // An alarm that has never reached this dispatcher may not be wired to it.
        const { assert!(bits::NUDGED >> 1 == bits::UNWATCHED) };
        let trusted = (summary & bits::NUDGED) >> 1;
        deadlines.nest(&self.ready).lower(bits::UNTOLD | trusted);
        Status::IdleUntil(deadlines.tell_earliest())
    }

    /// For a runner that prepared to sleep, and is up again without having been woken. Returns
    /// `false` if a wake-up is on its way all the same.
    ///
    /// A lone runner may leave this out, at the cost of one needless wake-up. Among several, it
    /// is also how the watch for the next deadline is handed on.
    pub fn cancel_sleep(&self) -> bool {
        let mut ready = self.ready.lock();
        ready.note_deadline_unwatched();
        ready.claim_sleeper()
    }

    /// Ends the running turns after their current calls, and has a runner look at the clock. An
    /// alarm interrupt calls this.
    #[inline]
    pub fn nudge(&self) {
        self.alert(bits::SERVICE | bits::NUDGED);
    }
}

/// What a lone runner does next, if any interrupt ends its sleep and it has an alarm that can
/// interrupt its handlers. That spares it reading the clock between calls. No wake-up is
/// arranged, so it asks and sleeps within one critical section, which is `masked`.
///
/// After [`Status::Idle`] it may sleep. After [`Status::IdleUntil`] it must first see that
/// [`nudge`](Scheduler::nudge) is called by that time, which may be [`Instant::MAX`], whatever
/// happens meanwhile.
#[inline]
#[cfg_attr(postlude_docs, doc(cfg(feature = "platform")))]
pub fn status_with_alarm(scheduler: &Scheduler, masked: CriticalSection<'_>) -> Status {
    let stopped =
        || LIFECYCLE && Held::masked(&scheduler.ready, masked).activity.shutdown.has_stopped();
    match scheduler.ready.summary() {
        summary if summary & bits::SURE_WORK != 0 => Status::Busy,
        _ if scheduler.ready.shards.have_tokens() => Status::Busy,
        _ if stopped() => Status::Stopped,
        summary if summary & bits::UNTOLD != 0 => scheduler.hand_deadline_to_alarm(summary, masked),
        _ => Status::Idle,
    }
}

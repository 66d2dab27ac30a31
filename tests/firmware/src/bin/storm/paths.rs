//! The calls whose unmasked instructions the runner wants to see interrupted. It finds them by
//! this module's name.

use postlude::{Address, Completion, Owned, Refused, Shared};

use crate::work::{Message, Tracked};

#[inline(never)]
pub fn post(address: &Address<Message>, message: Message) -> Result<(), Refused<Message>> {
    address.post(message)
}

#[inline(never)]
pub fn complete(completion: Completion<u32>, value: u32) {
    completion.complete(value);
}

#[inline(never)]
pub fn take(pool: &postlude::PoolHandle<Tracked>, value: Tracked) -> Option<Owned<Tracked>> {
    pool.take(value).ok()
}

#[inline(never)]
pub fn release(packet: Shared<Tracked>) {
    drop(packet);
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn remove(registration: &postlude::Registration<Tracked>, how: postlude::Removal) -> bool {
    registration.remove(how).is_ok()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn arm(address: &Address<postlude::Tick>, delay: core::time::Duration) -> postlude::Timer {
    address.after(delay, 0, |tick| tick).unwrap()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn reset(timer: &postlude::Timer, delay: core::time::Duration) -> postlude::Race {
    timer.reset(delay)
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn cancel(timer: &postlude::Timer) -> postlude::Race {
    timer.cancel()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn arm_static<C: postlude::TimerClock>(
    timer: &'static postlude::StaticTimer<C>,
    delay: core::time::Duration,
) {
    _ = timer.after(delay);
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn cancel_static<C: postlude::TimerClock>(
    timer: &'static postlude::StaticTimer<C>,
) -> postlude::Race {
    timer.cancel()
}

#[inline(never)]
pub fn dispatch(runner: &postlude::Runner) -> postlude::Status {
    runner.poll()
}

//! The calls whose unmasked instructions the runner wants to see interrupted. It finds them by
//! this module's name.

use postlude::{Address, Completion, Owned, Refused, Shared};

use crate::work::{Message, Tracked};
#[cfg(feature = "full")]
use crate::{futures::Spawner, second::Numbered, tally::Tally, topics::News};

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

#[cfg(feature = "full")]
#[inline(never)]
pub fn request(
    asker: &Address<Tally>,
    limit: core::time::Duration,
    key: u32,
) -> Result<(Completion<u32>, postlude::Request), postlude::RequestError> {
    asker.request(limit, key.into(), crate::requests::hear)
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn withdraw(request: &postlude::Request) -> postlude::Race {
    request.cancel()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn is_wanted(completion: &Completion<u32>) -> bool {
    completion.is_wanted()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn part(scatter: &postlude::Scatter<u32, 2>) -> Completion<u32> {
    scatter.part().unwrap()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn end_scatter(scatter: postlude::Scatter<u32, 2>) {
    drop(scatter);
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn publish(news: &News, value: u32) -> Option<postlude::Fanout> {
    news.publish(value).ok()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn post_second(second: &Address<Numbered>, message: Numbered) -> bool {
    second.post(message).is_ok()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn hold(second: &postlude::Registration<Numbered>) -> postlude::Hold {
    second.hold().unwrap()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn resume(hold: postlude::Hold) {
    hold.resume();
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn spawn(
    spawner: &Spawner,
    future: impl Future<Output = ()> + Send + 'static,
    completion: Completion<()>,
) -> postlude::Spawned {
    spawner.spawn(future, completion).unwrap()
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn wake(waker: core::task::Waker) {
    waker.wake();
}

#[cfg(feature = "full")]
#[inline(never)]
pub fn cancel_future(spawned: &postlude::Spawned) -> postlude::Race {
    spawned.cancel()
}

#[inline(never)]
pub fn dispatch(runner: &postlude::Runner) -> postlude::Status {
    runner.poll()
}

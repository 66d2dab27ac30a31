//! The timers of postlude's event loop, of tokio and of calloop.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::Duration;

use calloop::timer::TimeoutAction;
use calloop::{Dispatcher, LoopHandle, RegistrationToken};
use postlude::{Address, Race};
use tokio::time::{Instant, Sleep, sleep};

use crate::Result;
use crate::case::{Entries, Sample};
use crate::scenarios::timers::{self, Timers};

pub fn postlude_entries() -> Entries {
    timers::entries::<Postlude>()
}

pub fn tokio_entries() -> Entries {
    timers::entries::<Tokio>()
}

/// calloop searches all its sources to add one, so arming 100,000 would take seconds a sample.
pub fn calloop_entries() -> Entries {
    timers::small_entries::<Calloop>()
}

struct Postlude {
    handler: Address<()>,
    armed: Vec<postlude::Timer>,
}

impl Timers for Postlude {
    fn arm(
        delays: Vec<Duration>,
        then: impl FnOnce(&mut Self) -> Result<Sample>,
    ) -> Result<Sample> {
        let event_loop = postlude::EventLoop::builder().sources(delays.len()).build()?;
        let handler = event_loop.register(1, |()| {})?.address();
        let armed = delays.into_iter().map(|delay| handler.after(delay, 0, |_| ()));
        let armed = armed.collect::<Result<_, _>>()?;
        then(&mut Self { handler, armed })
    }

    #[inline]
    fn replace(&mut self, index: usize, delay: Duration) -> Result<bool> {
        let cancelled = self.armed[index].cancel();
        self.armed[index] = self.handler.after(delay, 0, |_| ())?;
        Ok(cancelled == Race::Won)
    }

    #[inline]
    fn reset(&mut self, index: usize, delay: Duration) -> Result<bool> {
        Ok(self.armed[index].reset(delay) == Race::Won)
    }
}

/// Each box is used again, so nothing is allocated.
struct Tokio(Vec<Pin<Box<Sleep>>>);

/// A new `Sleep` enters the wheel when it is first polled.
#[inline]
fn register(timer: &mut Pin<Box<Sleep>>) -> bool {
    timer.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

impl Timers for Tokio {
    fn arm(
        delays: Vec<Duration>,
        then: impl FnOnce(&mut Self) -> Result<Sample>,
    ) -> Result<Sample> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        // Not in a task, where a poll does nothing once the task's budget is spent.
        let _inside = runtime.enter();
        let mut armed: Vec<_> = delays.into_iter().map(|delay| Box::pin(sleep(delay))).collect();
        if !armed.iter_mut().all(register) {
            return Err("a timer fired early".into());
        }
        // Until the driver has once slept towards a deadline, every change would try to wake it.
        runtime.block_on(tokio::task::yield_now());
        then(&mut Self(armed))
    }

    #[inline]
    fn replace(&mut self, index: usize, delay: Duration) -> Result<bool> {
        self.0[index].set(sleep(delay));
        Ok(register(&mut self.0[index]))
    }

    /// The timer stays registered and keeps its waker, so it needs no second poll.
    #[inline]
    fn reset(&mut self, index: usize, delay: Duration) -> Result<bool> {
        let was_waiting = !self.0[index].is_elapsed();
        self.0[index].as_mut().reset(Instant::now() + delay);
        Ok(was_waiting)
    }
}

type CalloopTimer = (Dispatcher<'static, calloop::timer::Timer, ()>, RegistrationToken);

struct Calloop {
    handle: LoopHandle<'static, ()>,
    armed: Vec<CalloopTimer>,
}

fn insert(handle: &LoopHandle<'static, ()>, delay: Duration) -> Result<CalloopTimer> {
    let timer = calloop::timer::Timer::from_duration(delay);
    let timer = Dispatcher::new(timer, |_, _: &mut (), _: &mut ()| TimeoutAction::Drop);
    let token = handle.register_dispatcher(timer.clone())?;
    Ok((timer, token))
}

impl Timers for Calloop {
    fn arm(
        delays: Vec<Duration>,
        then: impl FnOnce(&mut Self) -> Result<Sample>,
    ) -> Result<Sample> {
        let event_loop = calloop::EventLoop::try_new()?;
        let handle = event_loop.handle();
        let armed = delays.into_iter().map(|delay| insert(&handle, delay));
        let armed = armed.collect::<Result<_>>()?;
        then(&mut Self { handle, armed })
    }

    fn replace(&mut self, index: usize, delay: Duration) -> Result<bool> {
        self.handle.remove(self.armed[index].1);
        self.armed[index] = insert(&self.handle, delay)?;
        Ok(true)
    }

    /// `update` fails for a timer that has gone.
    fn reset(&mut self, index: usize, delay: Duration) -> Result<bool> {
        let (timer, token) = &self.armed[index];
        timer.as_source_mut().set_duration(delay);
        Ok(self.handle.update(token).is_ok())
    }
}

//! A dispatcher's run loop as a future, for any executor.

use core::future::poll_fn;
use core::pin::pin;
use core::task::Poll;
use core::time::Duration;

use super::runner::Runner;
use crate::kernel::Status;
use crate::kernel::scheduler::Scheduler;

#[cfg_attr(postlude_docs, doc(cfg(feature = "async")))]
impl<K> Runner<K> {
    /// Runs handlers until shutdown has finished, and lets the executor's other tasks run after
    /// every pass. A post wakes it, from any thread or interrupt. It does not allocate.
    ///
    /// `sleep` is the executor's own delay, such as `tokio::time::sleep`. It is called only while a
    /// timer or a shutdown has a deadline, and must keep time with the dispatcher's
    /// [`Platform`](crate::Platform). With no use for either, pass `|_| pending::<()>()`.
    ///
    /// Dropping the future loses nothing: it stops between passes, and messages wait in their
    /// mailboxes for whoever runs the dispatcher next.
    ///
    /// ```
    /// # use postlude_core::*;
    /// # use core::{future::pending, pin::pin, task};
    /// static KEYS: Mailbox<char, 8> = Mailbox::new();
    /// static DISPATCHER: Dispatcher = Dispatcher::new();
    ///
    /// DISPATCHER.register(&KEYS, |key: char| print!("{key}"))?;
    /// let task = DISPATCHER.runner().run(|_| pending::<()>()); // spawn this
    /// KEYS.post('k')?;
    /// # assert!(pin!(task).poll(&mut task::Context::from_waker(task::Waker::noop())).is_pending());
    /// # assert!(!DISPATCHER.has_work());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub async fn run<F: Future>(self, mut sleep: impl FnMut(Duration) -> F) {
        let _hand_over = HandOver(&self);
        loop {
            let status = self.poll();
            let mut alarm = pin!(match status {
                Status::Stopped => return,
                Status::IdleUntil(deadline) => Some(sleep(deadline.duration_since(self.now()))),
                Status::Busy | Status::Idle => None,
            });
            let mut news = pin!(self.sleeping_tasks.until(|| {
                (status == Status::Busy || self.prepare_to_sleep() != status).then_some(())
            }));
            let (mut due, mut yielded) = (false, false);
            poll_fn(|cx| {
                due = due
                    || news.as_mut().poll(cx).is_ready()
                    || alarm.as_mut().as_pin_mut().is_some_and(|alarm| alarm.poll(cx).is_ready());
                // Whatever is due, the other tasks go first once.
                match (due, core::mem::replace(&mut yielded, true)) {
                    (true, true) => return Poll::Ready(()),
                    (true, false) => cx.waker().wake_by_ref(),
                    (false, _) => {}
                }
                Poll::Pending
            })
            .await;
        }
    }
}

/// Has any runner that sleeps look again when this one goes, since it may leave work behind.
struct HandOver<'a>(&'a Scheduler);

impl Drop for HandOver<'_> {
    fn drop(&mut self) {
        if self.0.cancel_sleep() {
            self.0.wake();
        }
    }
}

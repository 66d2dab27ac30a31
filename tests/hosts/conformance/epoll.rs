//! The event loop skips no case, on either kind of thread.

use std::future::poll_fn;
use std::task::Poll;

use postlude::epoll::LoopThread;
use postlude::*;
use postlude_conformance::Rig;

struct OnTheCallersThread(EventLoop);

impl OnTheCallersThread {
    fn new() -> Self {
        Self(EventLoop::builder().sources(Self::SOURCES).build().unwrap())
    }
}

impl Rig for OnTheCallersThread {
    runtime_rig!();

    fn local_runner(&self) -> Option<&Runner<backend::Local>> {
        Some(self.0.runner())
    }

    fn run_until(&self, done: &mut dyn FnMut() -> bool) {
        let done = poll_fn(|_| if done() { Poll::Ready(()) } else { Poll::Pending });
        self.0.wait(done, crate::PATIENCE).unwrap();
    }
}

struct OnItsOwnThread(LoopThread);

impl OnItsOwnThread {
    fn new() -> Self {
        Self(EventLoop::builder().sources(Self::SOURCES).spawn("loop").unwrap())
    }
}

impl Rig for OnItsOwnThread {
    runtime_rig!();

    fn send_runner(&self) -> Option<&Runner> {
        Some(self.0.runner())
    }

    fn run_until(&self, done: &mut dyn FnMut() -> bool) {
        super::watch_until(done);
    }
}

mod callers_thread {
    postlude_conformance::tests!(super::OnTheCallersThread::new());
}

mod own_thread {
    postlude_conformance::tests!(super::OnItsOwnThread::new());
}

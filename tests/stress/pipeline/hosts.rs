//! What differs between the two kinds of event loop.

use std::ops::Deref;
use std::time::Duration;

use postlude::backend::{Admits, Anywhere, Local, Member};
use postlude::epoll::LoopThread;
use postlude::{EventLoop, Runtime};

use crate::plan::LONG;
use crate::stage::{Concurrent, Stage, Stopper};

/// A kind of runner that can serve the test's handlers.
pub trait Kind: Admits<Stage> + Admits<Concurrent> + Admits<Stopper> {}

impl<K: Admits<Stage> + Admits<Concurrent> + Admits<Stopper>> Kind for K {}

pub trait Loop: Member + Deref<Target = Runtime<Self::Kind>> {
    type Kind: Kind;

    /// `limit` is for dropping it, or its group.
    fn start(limit: Duration) -> Self;

    /// Waits for `future`, while its handlers run.
    fn serve_until<F: Future>(&self, future: F) -> F::Output;
}

impl Loop for EventLoop {
    type Kind = Local;

    fn start(limit: Duration) -> Self {
        Self::builder().shutdown_limit(limit).build().unwrap()
    }

    fn serve_until<F: Future>(&self, future: F) -> F::Output {
        self.wait(future, LONG).unwrap()
    }
}

impl Loop for LoopThread {
    type Kind = Anywhere;

    fn start(limit: Duration) -> Self {
        EventLoop::builder().shutdown_limit(limit).spawn("loop").unwrap()
    }

    fn serve_until<F: Future>(&self, future: F) -> F::Output {
        self.wait(future, LONG).unwrap()
    }
}

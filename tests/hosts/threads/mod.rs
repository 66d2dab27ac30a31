//! What can only go wrong with real threads.

mod blocking;
mod control;
#[cfg(target_os = "linux")]
mod one_cpu;
mod shutdown;
mod workers;

use std::sync::mpsc::{self, Receiver, Sender};

use postlude::ThreadPool;

use crate::PATIENCE;

fn workers(count: usize) -> ThreadPool {
    ThreadPool::builder().workers(count).build().unwrap()
}

/// Keeps a handler inside its call until the test lets it go.
struct Trap {
    entered: Receiver<()>,
    release: Sender<()>,
}

impl Trap {
    /// The trap, and the handler that is caught in it.
    fn new() -> (Self, impl FnMut(()) + Send) {
        let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
        let handler = move |()| {
            let _ = enter.send(());
            let _ = released.recv();
        };
        (Self { entered, release }, handler)
    }

    fn await_call(&self) {
        self.entered.recv_timeout(PATIENCE).unwrap();
    }

    fn release_one(&self) {
        self.release.send(()).unwrap();
    }
}

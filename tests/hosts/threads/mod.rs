//! What can only go wrong with real threads.

mod blocking;
mod control;
#[cfg(target_os = "linux")]
mod idle;
mod liveness;
#[cfg(target_os = "linux")]
mod one_cpu;
mod requests;
mod second_mailboxes;
mod sharing;
mod shutdown;
mod topics;
mod workers;

use std::sync::mpsc::{self, Receiver, Sender};

use postlude::{Address, ThreadPool, mailbox};

use crate::PATIENCE;

fn workers(count: usize) -> ThreadPool {
    ThreadPool::builder().workers(count).build().unwrap()
}

/// Two handlers that count a message down by posting it to each other, and call `last` at zero.
fn rally(pool: &ThreadPool, last: impl Fn() + Clone + Send + 'static) -> Address<u32> {
    let ends = [(); 2].map(|()| mailbox::<u32>(1).unwrap());
    for (own, other) in [(0, 1), (1, 0)] {
        let (other, last) = (ends[other].clone(), last.clone());
        let hop = move |left| if left == 0 { last() } else { other.post(left - 1).unwrap() };
        pool.register(ends[own].clone(), hop).unwrap();
    }
    ends[0].clone()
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

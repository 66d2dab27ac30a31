//! The event loop: descriptors, time, signals and wake-ups.

mod forks;
mod holds;
mod life;
mod order;
mod os;
mod scheduling;
mod second_signal;
mod signals;
mod tcp;
mod time;
mod unheard;
pub mod unix;
mod watches;

use std::cell::RefCell;
use std::fs;
use std::future::poll_fn;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::task::Poll;

use postlude::epoll::{Interest, Ready, Watch};
use postlude::{EventLoop, Registration};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::PATIENCE;

fn new_loop() -> EventLoop {
    EventLoop::builder().build().unwrap()
}

fn pair() -> (UnixStream, UnixStream) {
    UnixStream::pair().unwrap()
}

fn send(mut peer: &UnixStream) {
    peer.write_all(b"x").unwrap();
}

fn until(event_loop: &EventLoop, mut done: impl FnMut() -> bool) {
    let done = poll_fn(|_| if done() { Poll::Ready(()) } else { Poll::Pending });
    event_loop.wait(done, PATIENCE).unwrap();
}

fn is_readable_within(event_loop: &EventLoop, limit: Timespec) -> bool {
    let fds = &mut [PollFd::new(event_loop, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(fds, Some(&limit))).unwrap() == 1
}

/// Dispatches until the loop would sleep, and fails if it would spin.
#[track_caller]
fn settle(event_loop: &EventLoop) {
    let rested = (0..100).any(|_| {
        event_loop.dispatch().unwrap();
        !is_readable_within(event_loop, Timespec::default())
    });
    assert!(rested, "the loop spins");
}

/// The value of each line of a descriptor's `fdinfo` that starts with `field`.
fn fdinfo(fd: &str, field: &str) -> Vec<String> {
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).unwrap();
    let values = info.lines().filter_map(|line| line.strip_prefix(field));
    values.map(|value| value.split_whitespace().next().unwrap().into()).collect()
}

/// The numbers of the epoll descriptor and of all that it watches.
fn descriptors(event_loop: &EventLoop) -> Vec<String> {
    let epoll = event_loop.as_fd().as_raw_fd().to_string();
    fdinfo(&epoll, "tfd:").into_iter().chain([epoll]).collect()
}

/// A handler that only notes what it hears, so a level-triggered descriptor stays ready.
struct Listener<'a> {
    event_loop: &'a EventLoop,
    handler: Registration<Ready>,
    heard: Rc<RefCell<Vec<Ready>>>,
}

impl<'a> Listener<'a> {
    fn new(event_loop: &'a EventLoop) -> Self {
        let heard = Rc::new(RefCell::new(Vec::new()));
        let log = heard.clone();
        let handler = event_loop.register(1, move |ready| log.borrow_mut().push(ready)).unwrap();
        Self { event_loop, handler, heard }
    }

    fn watch<T: AsFd + 'static>(&self, io: T, interest: Interest, key: u64) -> Watch<T> {
        self.event_loop.watcher().watch(&self.handler, io, interest, key, |ready| ready).unwrap()
    }

    /// What it has heard by the end of one more pass.
    fn after_a_pass(&self) -> Vec<Ready> {
        self.event_loop.dispatch().unwrap();
        self.heard.take()
    }

    /// What it has heard by the time the loop sleeps.
    #[track_caller]
    fn when_settled(&self) -> Vec<Ready> {
        settle(self.event_loop);
        self.heard.take()
    }

    fn next(&self) -> Ready {
        until(self.event_loop, || !self.heard.borrow().is_empty());
        self.heard.take()[0]
    }
}

fn keys(heard: Vec<Ready>) -> Vec<u64> {
    heard.iter().map(|ready| ready.key).collect()
}

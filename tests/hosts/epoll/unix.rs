//! The calls into the C library that rustix leaves out, and ways to see how a process ends.
#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;

use rustix::process::{Pid, WaitOptions, waitpid};

use crate::{PATIENCE, process};

mod c {
    unsafe extern "C" {
        pub unsafe fn fork() -> i32;
        pub unsafe fn signal(number: i32, handler: usize) -> usize;
        pub safe fn _exit(status: i32) -> !;
        pub safe fn alarm(seconds: u32) -> u32;
        pub safe fn raise(number: i32) -> i32;
        pub safe fn sighold(number: i32) -> i32;
    }
}

/// Sends the calling thread a signal, whose action has run by the time this returns.
pub fn raise(number: i32) {
    assert_eq!(c::raise(number), 0);
}

/// Blocks a signal in the calling thread, and in the threads and processes that it starts.
pub fn block(number: i32) {
    assert_eq!(c::sighold(number), 0);
}

pub fn ignore(number: i32) {
    const SIG_IGN: usize = 1;
    // SAFETY: it installs no function.
    unsafe { c::signal(number, SIG_IGN) };
}

/// Has SIGALRM end this process if it hangs.
fn limit_life() {
    c::alarm(PATIENCE.as_secs() as u32);
}

/// Runs `child` in a forked copy of this process, which then exits and drops nothing else.
pub fn fork(child: impl FnOnce()) -> Pid {
    // SAFETY: the child never returns into the harness, and the C library keeps its heap usable.
    let pid = unsafe { c::fork() };
    assert!(pid >= 0);
    Pid::from_raw(pid).unwrap_or_else(|| {
        limit_life();
        c::_exit(catch_unwind(AssertUnwindSafe(child)).is_err().into())
    })
}

pub fn status_of(child: Pid) -> ExitStatus {
    let waited = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()));
    ExitStatus::from_raw(waited.unwrap().unwrap().1.as_raw())
}

const SURVIVED: &str = "alive so far";

/// Marks the point up to which a test that [`is_ended_by`] a signal must live.
pub fn alive_so_far() {
    rustix::io::write(std::io::stdout(), SURVIVED.as_bytes()).unwrap();
}

/// Runs `test` with a process to itself, which signal `number` must end after [`alive_so_far`].
pub fn is_ended_by(number: i32, test: impl FnOnce()) {
    if process::role().is_some() {
        limit_life();
        return test();
    }
    let output = process::spawn(0).wait_with_output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.signal(), Some(number), "{said}");
    assert!(said.contains(SURVIVED), "it was ended too soon");
}

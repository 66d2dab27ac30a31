//! Running the current test again in another process.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

const ROLE: &str = "POSTLUDE_TEST_ROLE";

/// What [`spawn`] was given, if it started this process.
pub fn role() -> Option<usize> {
    Some(env::var(ROLE).ok()?.parse().unwrap())
}

pub fn spawn(role: usize) -> Child {
    let mut command = Command::new(env::current_exe().unwrap());
    // The harness names each test's thread after it.
    command.args(["--exact", thread::current().name().unwrap()]).env(ROLE, role.to_string());
    // Many panic on purpose, and each process would read the symbols anew.
    command.env("RUST_BACKTRACE", "0").stdout(Stdio::piped()).spawn().unwrap()
}

pub fn join(child: Child) {
    let said = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(said.contains("ok. 1 passed"), "{said}");
}

/// Runs `test` with a process to itself.
pub fn alone(test: impl FnOnce()) {
    if role().is_some() { test() } else { join(spawn(0)) }
}

/// Like [`alone`], for a test that may never end: its process is killed after `limit`.
pub fn alone_within(limit: Duration, test: impl FnOnce()) {
    if role().is_some() {
        return test();
    }
    let (mut child, start) = (spawn(0), Instant::now());
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > limit {
            child.kill().unwrap();
            child.wait().unwrap();
            panic!("it had not finished after {limit:?}");
        }
        thread::sleep(Duration::from_millis(10));
    }
    join(child);
}

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, OwnedFd};

use postlude::epoll::{BuildError, SIGUSR1, WatchError};
use postlude::{SetupError, WaitError};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::*;
use crate::process::alone;

fn open_descriptors() -> Vec<(i32, String)> {
    let open = fs::read_dir("/proc/self/fd").unwrap().map(|entry| {
        let entry = entry.unwrap();
        let target = fs::read_link(entry.path()).unwrap().display().to_string();
        (entry.file_name().to_str().unwrap().parse().unwrap(), target)
    });
    open.collect()
}

/// Puts something else behind the process's one epoll descriptor.
#[allow(unsafe_code)]
fn break_epoll() {
    let (fd, _) = open_descriptors().into_iter().find(|(_, to)| to.contains("eventpoll")).unwrap();
    // SAFETY: the descriptor is open, and stays so: it is replaced in one step, and not dropped.
    let mut epoll = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(fd) });
    rustix::io::dup2(File::open("/dev/null").unwrap(), &mut epoll).unwrap();
}

#[test]
fn its_descriptors_are_close_on_exec_and_closed_with_it() {
    alone(|| {
        let before = open_descriptors();
        let event_loop = new_loop();
        let handler = event_loop.register(1, |()| {}).unwrap();
        let signal = event_loop.watcher().signal(&handler, SIGUSR1, 0, |_| ()).unwrap();
        let own = descriptors(&event_loop);
        assert_eq!((own.len(), open_descriptors().len()), (4, before.len() + 4));
        for fd in own {
            let flags = u32::from_str_radix(&fdinfo(&fd, "flags:")[0], 8).unwrap();
            assert_ne!(flags & rustix::fs::OFlags::CLOEXEC.bits(), 0);
        }
        drop((event_loop, handler, signal));
        assert_eq!(open_descriptors(), before);
    });
}

#[test]
fn running_out_of_descriptors_is_an_error_with_its_cause() {
    alone(|| {
        let event_loop = new_loop();
        let handler = event_loop.register(1, |()| {}).unwrap();
        let limit = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: Some(0), ..limit }).unwrap();
        let built = EventLoop::builder().build();
        let caught = event_loop.watcher().signal(&handler, SIGUSR1, 0, |_| ());
        setrlimit(Resource::Nofile, limit).unwrap();

        let (Err(BuildError::Os(built)), Err(WatchError::Os(caught))) = (built, caught) else {
            panic!("not the OS's errors");
        };
        assert_eq!([&built, &caught].map(Errno::from_io_error), [Some(Errno::MFILE); 2]);
    });
}

#[test]
fn a_failed_wait_reaches_the_caller_and_shutdown_still_finishes() {
    alone(|| {
        let event_loop = new_loop();
        let handler = event_loop.register(1, |()| {}).unwrap();
        break_epoll();
        assert_eq!(Errno::from_io_error(&event_loop.run().unwrap_err()), Some(Errno::INVAL));
        let waited = event_loop.wait(handler.removed(), PATIENCE);
        assert_eq!(waited, Err(WaitError::Os(Errno::INVAL.raw_os_error())));
        assert!(event_loop.shutdown(PATIENCE).stuck.is_empty() && handler.is_removed());

        let network = EventLoop::builder().spawn("network").unwrap();
        network.register(1, |()| break_epoll()).unwrap().post(()).unwrap();
        network.wait(network.stopped(), PATIENCE).unwrap();
        assert_eq!(network.error().and_then(Errno::from_io_error), Some(Errno::INVAL));
    });
}

#[test]
fn a_bad_name_or_limit_is_an_error() {
    assert!(matches!(EventLoop::builder().spawn("a\0b"), Err(BuildError::BadName)));
    let huge = EventLoop::builder().sources(usize::MAX).build();
    assert!(matches!(huge, Err(BuildError::Setup(SetupError::BadCapacity))));
}

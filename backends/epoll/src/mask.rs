//! Hearing a signal that every thread blocks, as they do when the process inherited that mask.
//!
//! The masks of the program's threads are its own business, so the signal gets a thread to land on.
//! That lasts as long as the process, as the signal's action does.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::{fs, io, mem, process, ptr, thread};

use crate::disposition::LAST_SIGNAL;

/// For each signal, the id of the process that has started a thread for it.
static HAS_THREAD: [AtomicU32; LAST_SIGNAL + 1] = [const { AtomicU32::new(0) }; LAST_SIGNAL + 1];

/// Sees that some thread can take the signal, which is one that can be caught.
pub(crate) fn ensure_deliverable(number: i32) -> io::Result<()> {
    let has_thread = &HAS_THREAD[number as usize];
    if !is_blocked_here(number) || has_thread.load(Relaxed) == process::id() {
        return Ok(());
    }
    if !some_thread_takes(number) {
        start_thread(number)?;
        has_thread.store(process::id(), Relaxed);
    }
    Ok(())
}

fn start_thread(number: i32) -> io::Result<()> {
    let (starting, started) = mpsc::channel::<()>();
    thread::Builder::new().name(format!("signal-{number}")).spawn(move || {
        block_all();
        unblock(number);
        drop(starting);
        loop {
            // SAFETY: it takes no arguments, and only sleeps.
            unsafe { libc::pause() };
        }
    })?;
    // Starting a thread allocates, and that belongs to start-up.
    started.iter().for_each(drop);
    Ok(())
}

/// Without `/proc` the answer is no, which costs a needless thread at worst.
fn some_thread_takes(number: i32) -> bool {
    let blocked_by = |thread: fs::DirEntry| {
        let status = fs::read_to_string(thread.path().join("status")).ok()?;
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:"))?;
        u128::from_str_radix(mask.trim(), 16).ok()
    };
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    threads.filter_map(blocked_by).any(|blocked| blocked >> (number - 1) & 1 == 0)
}

fn is_blocked_here(number: i32) -> bool {
    // SAFETY: all zeros is a valid set, and with no new mask the call only fills it in.
    unsafe {
        let mut blocked = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        libc::sigismember(&blocked, number) == 1
    }
}

fn block_all() {
    // SAFETY: all zeros is a valid set, and the calls keep no pointer to it.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
    }
}

/// For the calling thread. It is async-signal-safe.
pub(crate) fn unblock(number: i32) {
    // SAFETY: all zeros is the empty set on Linux, and the calls keep no pointer to it.
    unsafe {
        let mut one = mem::zeroed();
        libc::sigaddset(&mut one, number);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &one, ptr::null_mut());
    }
}

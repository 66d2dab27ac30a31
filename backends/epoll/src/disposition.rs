//! What a Unix signal does to this process, besides ringing the bells of those who catch it.
//!
//! `signal-hook` never gives a signal back to the OS. So each number that has been caught keeps one
//! action for good, which takes the default action when nobody is left to hear the signal, or when
//! it is a second request to stop. That needs no loop and no lock: it reads one word per number.
//!
//! The word names its process, so a forked child starts with nothing caught. It goes by the process
//! id, because a signal can reach a child before the handlers that `Process` relies on have run.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::{mem, process, ptr};

use signal_hook::consts::signal::*;
use signal_hook::low_level;

use crate::mask;

/// No architecture of Linux has a higher signal.
pub(crate) const LAST_SIGNAL: usize = 128;

/// The thread that causes one of these cannot go on, so a handler that runs later never would.
const FAULTS: [i32; 7] = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];

// A state's low bits count the signal's listeners, and its high half is the id of their process.
const LISTENERS: u64 = (1 << 29) - 1;
/// The last listener left in an orderly way.
const IGNORED: u64 = 1 << 29;
/// The signal has come, and has not been raised at any listener.
const PENDING: u64 = 1 << 30;
const SECOND_IS_FATAL: u64 = 1 << 31;

static STATES: [AtomicU64; LAST_SIGNAL + 1] = [const { AtomicU64::new(0) }; _];
/// Set with a number's action: whether the signal was neither ignored nor handled until then.
static WAS_DEFAULT: [OnceLock<bool>; LAST_SIGNAL + 1] = [const { OnceLock::new() }; _];
/// The id of the process, once it has had one of the signals whose second is fatal.
static ASKED_TO_STOP: AtomicU32 = AtomicU32::new(0);

/// One signal that can be caught.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Disposition {
    number: i32,
    state: &'static AtomicU64,
    was_default: bool,
}

/// How a listener stopped hearing its signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Departure {
    /// Its `Signal` was dropped, its handler was removed, or its loop shut down.
    Orderly,
    /// Its handler panicked, or a panic dropped it.
    Abandoned,
}

impl Disposition {
    /// Gives the signal its action, the first time. Until it has a listener, it does what it did.
    pub(crate) fn of(number: i32) -> Option<Self> {
        if FAULTS.contains(&number) || signal_hook::consts::FORBIDDEN.contains(&number) {
            return None;
        }
        let index = usize::try_from(number).ok()?;
        let this = Self { number, state: STATES.get(index)?, was_default: is_default(number)? };
        let was_default = *WAS_DEFAULT[index].get_or_init(|| {
            // SAFETY: the action uses only atomics and async-signal-safe calls, and cannot panic.
            // Whatever makes this fail does the same to the bell's action, which reports it.
            let _ = unsafe { low_level::register(number, move || this.on_signal()) };
            this.was_default
        });
        Some(Self { was_default, ..this })
    }

    /// Adds a listener. If it is the only one, the choices of earlier ones are forgotten.
    pub(crate) fn join(self) {
        let here = u64::from(process::id()) << 32;
        self.state.update(SeqCst, SeqCst, |state| match has_listeners(state) {
            true => (state + 1) & !PENDING,
            false => here + 1,
        });
    }

    /// Takes a listener away. The last to leave decides what the signal does from then on.
    pub(crate) fn leave(self, departure: Departure) {
        let ignored = if departure == Departure::Orderly { IGNORED } else { 0 };
        let before = self.state.update(SeqCst, SeqCst, |state| (state - 1) & !IGNORED | ignored);
        let nobody_will_hear = before & LISTENERS == 1 && before & PENDING != 0;
        if nobody_will_hear && departure == Departure::Abandoned {
            self.act_as_if_never_caught();
        }
    }

    pub(crate) fn note_heard(self) {
        self.state.fetch_and(!PENDING, SeqCst);
    }

    pub(crate) fn make_second_fatal(self) {
        ASKED_TO_STOP.store(0, SeqCst);
        self.state.fetch_or(SECOND_IS_FATAL, SeqCst);
    }

    /// It runs in the signal's handler, before any bell is rung.
    fn on_signal(self) {
        let (state, pid) = (self.state.fetch_or(PENDING, SeqCst), process::id());
        if !is_ours(state) {
            self.act_as_if_never_caught();
        } else if state & SECOND_IS_FATAL != 0 && ASKED_TO_STOP.swap(pid, SeqCst) == pid {
            take_default_action(self.number);
        } else if state & (LISTENERS | IGNORED) == 0 {
            self.act_as_if_never_caught();
        }
    }

    /// A signal that was ignored stays so, and `signal-hook` has called any earlier handler.
    fn act_as_if_never_caught(self) {
        if self.was_default {
            take_default_action(self.number);
        }
    }
}

fn is_ours(state: u64) -> bool {
    state >> 32 == u64::from(process::id())
}

fn has_listeners(state: u64) -> bool {
    is_ours(state) && state & LISTENERS != 0
}

/// `None` if there is no such signal, or the C library keeps it for itself.
fn is_default(number: i32) -> Option<bool> {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        let known = libc::sigaction(number, ptr::null(), &mut action) == 0;
        known.then_some(action.sa_sigaction == libc::SIG_DFL)
    }
}

/// It is async-signal-safe.
fn take_default_action(number: i32) {
    if let SIGCHLD | SIGCONT | SIGURG | SIGWINCH | SIGTSTP | SIGTTIN | SIGTTOU = number {
        let _ = low_level::emulate_default_handler(number);
        return;
    }
    // The rest end the process. `signal-hook` would let it survive SIGIO and real-time signals, and
    // would abort the first process of a container, which Linux spares any default action.
    // SAFETY: it installs no function.
    unsafe { libc::signal(number, libc::SIG_DFL) };
    mask::unblock(number);
    let _ = low_level::raise(number);
    low_level::exit(128 + number);
}

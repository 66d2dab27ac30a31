//! What a Unix signal does to this process, besides ringing the bells of those who catch it.
//!
//! `signal-hook` never gives a signal back to the OS. So each number that has been caught keeps one
//! action for good, which takes the default action when nobody is left to hear the signal, or when
//! it is a second request to stop. That needs no loop and no lock: it reads one word per number.
//!
//! The word names its process, so a forked child starts with nothing caught. It goes by the process
//! id, because a signal can reach a child before the handlers that `Process` relies on have run.
//!
//! A simulated process has words of its own, and only notes that a signal would have ended it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::{fmt, mem, process, ptr};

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

static THIS_PROCESS: Dispositions = Dispositions::new();
/// Set with a number's action: whether the signal was neither ignored nor handled until then.
static WAS_DEFAULT: [OnceLock<bool>; LAST_SIGNAL + 1] =
    [const { OnceLock::new() }; LAST_SIGNAL + 1];

/// Those of one process.
pub(crate) struct Dispositions {
    states: [AtomicU64; LAST_SIGNAL + 1],
    /// The id of the process, once it has had one of the signals whose second is fatal.
    asked_to_stop: AtomicU32,
    /// A signal has ended it, which is therefore simulated.
    has_ended: AtomicBool,
}

impl Dispositions {
    pub(crate) const fn new() -> Self {
        let states = [const { AtomicU64::new(0) }; LAST_SIGNAL + 1];
        Self { states, asked_to_stop: AtomicU32::new(0), has_ended: AtomicBool::new(false) }
    }

    /// Does to a simulated process what the signal would, and returns whether that lives on.
    pub(crate) fn simulate(self: &Arc<Self>, number: i32) -> bool {
        match Disposition::simulated(number, self) {
            Some(disposition) => disposition.on_signal(),
            None if is_default(number).is_some() && number != SIGSTOP => {
                self.has_ended.store(true, SeqCst);
            }
            None => {}
        }
        !self.has_ended.load(SeqCst)
    }
}

/// One signal that can be caught.
#[derive(Clone)]
pub(crate) struct Disposition {
    number: i32,
    simulated: Option<Arc<Dispositions>>,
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
        let this = Self::if_catchable(number)?;
        let was_default = *WAS_DEFAULT[number as usize].get_or_init(|| {
            let own = this.clone();
            // SAFETY: the action uses only atomics and async-signal-safe calls, and cannot panic.
            // Whatever makes this fail does the same to the bell's action, which reports it.
            let _ = unsafe { low_level::register(number, move || own.on_signal()) };
            this.was_default
        });
        Some(Self { was_default, ..this })
    }

    pub(crate) fn simulated(number: i32, process: &Arc<Dispositions>) -> Option<Self> {
        let simulated = Some(process.clone());
        Some(Self { simulated, was_default: true, ..Self::if_catchable(number)? })
    }

    fn if_catchable(number: i32) -> Option<Self> {
        let is_catchable = usize::try_from(number).is_ok_and(|index| index <= LAST_SIGNAL)
            && !(FAULTS.contains(&number) || signal_hook::consts::FORBIDDEN.contains(&number));
        let was_default = is_catchable.then(|| is_default(number))??;
        Some(Self { number, simulated: None, was_default })
    }

    fn process(&self) -> &Dispositions {
        self.simulated.as_deref().unwrap_or(&THIS_PROCESS)
    }

    fn state(&self) -> &AtomicU64 {
        &self.process().states[self.number as usize]
    }

    /// Changes the state, and returns what it was.
    fn update(&self, change: impl Fn(u64) -> u64) -> u64 {
        let (Ok(before) | Err(before)) =
            self.state().fetch_update(SeqCst, SeqCst, |state| Some(change(state)));
        before
    }

    /// Adds a listener. If it is the only one, the choices of earlier ones are forgotten.
    pub(crate) fn join(&self) {
        let here = u64::from(process::id()) << 32;
        self.update(|state| match has_listeners(state) {
            true => (state + 1) & !PENDING,
            false => here + 1,
        });
    }

    /// Takes a listener away. The last to leave decides what the signal does from then on.
    pub(crate) fn leave(&self, departure: Departure) {
        let ignored = if departure == Departure::Orderly { IGNORED } else { 0 };
        let before = self.update(|state| (state - 1) & !IGNORED | ignored);
        let nobody_will_hear = before & LISTENERS == 1 && before & PENDING != 0;
        if nobody_will_hear && departure == Departure::Abandoned {
            self.act_as_if_never_caught();
        }
    }

    pub(crate) fn note_heard(&self) {
        self.state().fetch_and(!PENDING, SeqCst);
    }

    pub(crate) fn make_second_fatal(&self) {
        self.process().asked_to_stop.store(0, SeqCst);
        self.state().fetch_or(SECOND_IS_FATAL, SeqCst);
    }

    /// It runs in the signal's handler, before any bell is rung.
    fn on_signal(&self) {
        let (state, pid) = (self.state().fetch_or(PENDING, SeqCst), process::id());
        if !is_ours(state) {
            self.act_as_if_never_caught();
        } else if state & SECOND_IS_FATAL != 0
            && self.process().asked_to_stop.swap(pid, SeqCst) == pid
        {
            self.take_default_action();
        } else if state & (LISTENERS | IGNORED) == 0 {
            self.act_as_if_never_caught();
        }
    }

    /// A signal that was ignored stays so, and `signal-hook` has called any earlier handler.
    fn act_as_if_never_caught(&self) {
        if self.was_default {
            self.take_default_action();
        }
    }

    fn take_default_action(&self) {
        match &self.simulated {
            Some(process) => _ = process.has_ended.fetch_or(ends_process(self.number), SeqCst),
            None => take_default_action(self.number),
        }
    }
}

impl fmt::Debug for Disposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Disposition").field(&self.number).finish()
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

/// Whether its default action does.
fn ends_process(number: i32) -> bool {
    !matches!(number, SIGCHLD | SIGCONT | SIGURG | SIGWINCH | SIGTSTP | SIGTTIN | SIGTTOU)
}

/// It is async-signal-safe.
fn take_default_action(number: i32) {
    if !ends_process(number) {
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

//! Every kind of place where the library calls code that it did not write, and panics planted there.
//!
//! Much of that code is plain functions, so the dice are the thread's own.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use crate::books::{self, Column};

macro_rules! sites {
    ($($(#[$doc:meta])* $group:ident: [$($site:ident),* $(,)?],)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Site { $($($site,)*)* }

        $($(#[$doc])* pub const $group: &[Site] = &[$(Site::$site),*];)*

        const SITES: usize = 0 $(+ $group.len())*;
    };
}

sites! {
    /// Those that only a runner calls.
    IN_TURNS: [
        Message, Start, Stop, LifeEvents, RestartFactory, HandlerDrop,
        LifeConstructor, TimerConstructor, FlagsConstructor, MonitorConstructor,
        SecondConstructor, FuturePoll, FutureDrop, Kernel, EngineCheck,
    ],
    /// Those that anyone may end up calling, and so any thread that is unwinding.
    ANYWHERE: [
        CompletionConstructor, LoanConstructor, PoolConstructor, AdapterConstructor,
        ValueClone, Build,
        MessageDrop, OutcomeDrop, PoolValueDrop, KeptValueDrop,
        WakerWake, WakerClone, WakerDrop,
        EngineClone, EngineQueue, EngineLocation, EngineCanCopy, EnginePrepare, EngineSubmit,
        EngineWake, KernelLength,
    ],
    PLATFORM: [Now, Resolution, Wake, PollEvents, NoteOrphaned, NoteOverdue],
    BOARD: [Contain, IsInside, WakeBy],
    TRACE: [TraceHook],
}

/// How often each has panicked: on a thread that was not unwinding, and on one that was.
static HITS: [[AtomicU64; 2]; SITES] = [const { [const { AtomicU64::new(0) }; 2] }; SITES];

/// The library gives a method up at the next.
const MOST_IN_A_ROW: u8 = 7;
/// Enough for whatever is tried again to get through, with all the methods that it calls in turn.
const CALM_CALLS: u8 = 16;

thread_local! {
    /// The calls that are left of a run of panics, and of the calm after it.
    static LEFT: Cell<u8> = const { Cell::new(0) };
}

impl Site {
    pub fn hits(self, while_unwinding: bool) -> u64 {
        HITS[self as usize][usize::from(while_unwinding)].load(Relaxed)
    }

    /// Panics silently, where the library is to count that in no figure of the round's.
    pub fn panic_uncounted(self) -> ! {
        HITS[self as usize][usize::from(thread::panicking())].fetch_add(1, Relaxed);
        panic::resume_unwind(Box::new(self))
    }

    /// Panics silently, where it is to be counted. Any other panic there fails the round.
    pub fn panic(self) -> ! {
        books::count(Column::Panics);
        self.panic_uncounted()
    }

    pub fn maybe_panic(self, one_in: u32) {
        if strikes(one_in) {
            self.panic();
        }
    }

    pub fn maybe_panic_uncounted(self, one_in: u32) {
        if strikes(one_in) {
            self.panic_uncounted();
        }
    }

    /// For code that runs in a call's name just ahead of the handler, which is then not reached.
    pub fn maybe_panic_as_call(self, one_in: u32) {
        if strikes(one_in) {
            books::count(Column::Calls);
            self.panic();
        }
    }

    /// For a method that the library tries again. It panics in runs, as long as can be borne.
    pub fn stumble(self, one_in: u32) {
        let left = match LEFT.get() {
            0 if strikes(one_in) => CALM_CALLS + fastrand::u8(1..=MOST_IN_A_ROW),
            left => left,
        };
        LEFT.set(left.saturating_sub(1));
        if left > CALM_CALLS {
            self.panic_uncounted();
        }
    }
}

fn strikes(one_in: u32) -> bool {
    fastrand::u32(..one_in) == 0
}

/// Makes this thread's faults depend on nothing but `seed`.
pub fn seed(seed: u64) {
    fastrand::seed(seed);
    LEFT.set(0);
}

pub fn forget_hits() {
    HITS.as_flattened().iter().for_each(|hits| hits.store(0, Relaxed));
}

/// Catches the panic of `site`, which the library is to leave to its caller, and no other.
pub fn expecting<T>(site: Site, work: impl FnOnce() -> T) -> Option<T> {
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Err(payload) if payload.downcast_ref() != Some(&site) => panic::resume_unwind(payload),
        outcome => outcome.ok(),
    }
}

/// Now and then does `work` in a destructor, on a thread that is unwinding.
///
/// A panic that came out of it would abort a program. Here it fails the round, which names its seed.
pub fn maybe_unwinding<T>(one_in: u32, work: impl FnOnce() -> T) -> T {
    struct OnDrop<F: FnMut()>(F);

    impl<F: FnMut()> Drop for OnDrop<F> {
        fn drop(&mut self) {
            (self.0)();
        }
    }

    if !strikes(one_in) {
        return work();
    }
    let (mut work, mut outcome) = (Some(AssertUnwindSafe(work)), None);
    let _ = panic::catch_unwind(AssertUnwindSafe(|| {
        let _on_drop = OnDrop(|| outcome = work.take().map(panic::catch_unwind));
        panic::resume_unwind(Box::new(()))
    }));
    outcome.expect("the destructor has run").unwrap_or_else(|payload| panic::resume_unwind(payload))
}

/// Panics in whoever drops it.
pub struct Bomb {
    site: Site,
    is_counted: bool,
}

impl Bomb {
    /// For a handler to drop, or the dispatcher that discards it.
    pub fn counted(site: Site) -> Self {
        Self { site, is_counted: true }
    }

    /// For where no handler is to blame, and the library swallows the panic.
    pub fn uncounted(site: Site) -> Self {
        Self { site, is_counted: false }
    }
}

impl Drop for Bomb {
    fn drop(&mut self) {
        if self.is_counted { self.site.panic() } else { self.site.panic_uncounted() }
    }
}

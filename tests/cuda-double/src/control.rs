//! A test's handle on the double.

use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::Thread;
use crate::machine::Machine;

/// The state inside the loaded library. This crate's own copy of it is never used.
static LOADED: LazyLock<&'static Mutex<Machine>> = LazyLock::new(|| {
    // SAFETY: the library is this crate, made by the same run of the compiler, so the function has
    // this type and `Machine` this layout. It is never unloaded.
    unsafe {
        let library = libloading::Library::new(library_path()).expect("the double loads");
        let library = Box::leak(Box::new(library));
        let machine = library.get::<extern "C" fn() -> &'static Mutex<Machine>>(b"cuda_double");
        machine.expect("the double exports its state")()
    }
});

/// The double's file, which Cargo builds beside each test. Name it in a child's `LD_PRELOAD`.
pub fn library_path() -> PathBuf {
    let test = std::env::current_exe().expect("the test knows its own path");
    test.with_file_name("libcuda_double.so")
}

/// The double, loaded in the driver's place and held by one test at a time.
///
/// # Panics
/// When dropped, if a rule was broken and [`take_violations`](Self::take_violations) did not
/// collect it.
pub struct Double {
    _turn: MutexGuard<'static, ()>,
}

impl Double {
    /// Waits for its turn, and starts afresh with two devices that cannot reach each other.
    pub fn start(seed: u64) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let double = Self { _turn };
        double.machine().restart(seed);
        double
    }

    fn machine(&self) -> MutexGuard<'static, Machine> {
        LOADED.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Pretends that the driver is installed on a machine with no GPU.
    pub fn remove_devices(&self) {
        self.machine().devices = 0;
    }

    /// Lets each device be given access to the other.
    pub fn allow_peer_access(&self) {
        self.machine().peers = true;
    }

    /// Lets `skipped` calls pass, and fails the next with `code`. A sticky code ruins the context.
    pub fn fail_call(&self, skipped: u64, code: u32) {
        let mut machine = self.machine();
        (machine.injection, machine.injected_into) = (Some((skipped, code)), None);
    }

    /// Fails the next call of this entry point with `code`.
    pub fn fail_next(&self, name: &'static str, code: u32) {
        let mut machine = self.machine();
        (machine.injection, machine.injected_into) = (Some((0, code)), Some(name));
    }

    /// Answers "not ready" to every query by a thread whose name starts with `prefix`, until
    /// another or none is named.
    pub fn blind_threads(&self, prefix: Option<&'static str>) {
        self.machine().blinded = prefix;
    }

    /// The thread whose query last found a recorded event complete.
    pub fn last_finder(&self) -> Option<Thread> {
        self.machine().last_finder
    }

    /// Withdraws the failure, and says whether it had already struck.
    pub fn stop_failing(&self) -> bool {
        self.machine().injection.take().is_none()
    }

    /// Keeps calls to this entry point waiting, once counted, until another or none is named.
    pub fn hold_calls(&self, name: Option<&'static str>) {
        self.machine().held = name;
    }

    /// How often the entry points whose names start with `prefix` were called.
    pub fn calls(&self, prefix: &str) -> u64 {
        let machine = self.machine();
        let named = machine.calls.iter().filter(|(name, _)| name.starts_with(prefix));
        named.map(|(_, count)| count).sum()
    }

    /// How many contexts, streams, events, modules and allocations have not been given back.
    pub fn live_objects(&self) -> usize {
        self.machine().live_objects()
    }

    /// The rules broken so far, which no longer fail the test.
    pub fn take_violations(&self) -> Vec<String> {
        std::mem::take(&mut self.machine().violations)
    }
}

impl Drop for Double {
    fn drop(&mut self) {
        let violations = self.take_violations();
        if !std::thread::panicking() {
            assert!(violations.is_empty(), "the driver's rules were broken: {violations:#?}");
        }
    }
}

//! How the cases see what handlers did.

use portable_atomic::Ordering::SeqCst;
use portable_atomic::{AtomicU8, AtomicUsize};
use postlude_core::{Done, Failure, Refusal};

const ROOM: usize = 96;

/// Numbers, in the order in which they were pushed from anywhere.
pub(crate) struct Log {
    claimed: AtomicUsize,
    written: AtomicUsize,
    entries: [AtomicU8; ROOM],
}

impl Log {
    pub(crate) const fn new() -> Self {
        Self {
            claimed: AtomicUsize::new(0),
            written: AtomicUsize::new(0),
            entries: [const { AtomicU8::new(0) }; ROOM],
        }
    }

    /// Beyond its room, it only counts.
    pub(crate) fn push(&self, entry: u8) {
        if let Some(place) = self.entries.get(self.claimed.fetch_add(1, SeqCst)) {
            place.store(entry, SeqCst);
        }
        self.written.fetch_add(1, SeqCst);
    }

    pub(crate) fn len(&self) -> usize {
        self.written.load(SeqCst)
    }

    pub(crate) fn count(&self, entry: u8) -> usize {
        self.entries.iter().take(self.len()).filter(|logged| logged.load(SeqCst) == entry).count()
    }

    /// Where `entry` first comes.
    pub(crate) fn position(&self, entry: u8) -> Option<usize> {
        self.entries.iter().take(self.len()).position(|logged| logged.load(SeqCst) == entry)
    }

    #[track_caller]
    pub(crate) fn assert(&self, expected: &[u8]) {
        let entries: [u8; ROOM] = core::array::from_fn(|index| self.entries[index].load(SeqCst));
        assert_eq!(&entries[..self.len().min(ROOM)], expected);
    }

    /// A handler that logs its messages.
    pub(crate) fn recorder(&'static self) -> impl Fn(u8) + Send + Sync {
        |entry| self.push(entry)
    }

    /// Something that logs `entry` when it is dropped.
    pub(crate) fn token(&'static self, entry: u8) -> Token {
        Token(self, entry)
    }
}

pub(crate) struct Token(&'static Log, u8);

impl Token {
    pub(crate) fn log(&self) -> &'static Log {
        self.0
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.push(self.1);
    }
}

pub(crate) struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("a destructor that is meant to panic");
    }
}

/// What a dropped handler logs.
pub(crate) const DROPPED: u8 = 200;

/// A handler that logs its messages, and then its own end.
pub(crate) fn mortal(log: &'static Log) -> impl Fn(u8) + Send + Sync {
    let token = log.token(DROPPED);
    move |entry| token.log().push(entry)
}

/// An outcome as a number that a [`Log`] can hold.
pub(crate) fn code(result: Result<u8, Failure>) -> u8 {
    match result {
        Ok(value) => value,
        Err(Failure::Abandoned) => ABANDONED,
        Err(Failure::Discarded) => DISCARDED,
        Err(Failure::Panicked) => PANICKED,
        Err(Failure::Cancelled) => CANCELLED,
        Err(Failure::TimedOut) => TIMED_OUT,
        Err(Failure::ShuttingDown) => SHUTTING_DOWN,
        Err(Failure::Refused(Refusal::Full)) => FULL,
        Err(Failure::Code(code)) => code as u8,
        Err(_) => u8::MAX,
    }
}

/// A constructor for a handler that logs its messages.
pub(crate) fn outcome(done: Done<u8>) -> u8 {
    code(done.result)
}

pub(crate) const ABANDONED: u8 = 201;
pub(crate) const DISCARDED: u8 = 202;
pub(crate) const PANICKED: u8 = 203;
pub(crate) const CANCELLED: u8 = 204;
pub(crate) const TIMED_OUT: u8 = 205;
pub(crate) const SHUTTING_DOWN: u8 = 206;
pub(crate) const FULL: u8 = 207;

//! The test's own count of everything, to set against the library's.
//!
//! The books are static because constructors are plain functions.

use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone, Copy, Debug)]
pub enum Column {
    Accepted,
    Refused,
    Calls,
    Panics,
    /// Handlers made, less those dropped.
    Handlers,
    /// Tokens issued, less those settled.
    Tokens,
    /// The same, with each token scrambled, so that a loss cannot hide behind a duplicate.
    Checksum,
}

const COLUMNS: usize = Column::Checksum as usize + 1;

static TOTALS: [AtomicU64; COLUMNS] = [const { AtomicU64::new(0) }; COLUMNS];
static NEXT_BLOCK: AtomicU64 = AtomicU64::new(0);
/// The one-shot timers and monitors that were delivered, or cancelled in time.
static DECIDED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

pub fn open() {
    TOTALS.iter().chain([&NEXT_BLOCK]).for_each(|total| total.store(0, Relaxed));
    lock(&DECIDED).clear();
}

pub fn total(column: Column) -> u64 {
    TOTALS[column as usize].load(Relaxed)
}

pub fn count(column: Column) {
    TOTALS[column as usize].fetch_add(1, Relaxed);
}

pub fn decide(key: u64) {
    assert!(lock(&DECIDED).insert(key), "a one-shot timer or a monitor ended twice");
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One party's entries. They reach the books when it is dropped, so that counting shares no memory
/// between threads, and orders nothing.
#[derive(Default)]
pub struct Sheet([u64; COLUMNS]);

impl Sheet {
    pub fn add(&mut self, column: Column, amount: i64) {
        let entry = &mut self.0[column as usize];
        *entry = entry.wrapping_add_signed(amount);
    }

    pub fn settle(&mut self, token: Token) {
        self.move_token(token.into_id(), -1);
    }

    fn move_token(&mut self, id: u64, direction: i64) {
        self.add(Column::Tokens, direction);
        self.add(Column::Checksum, fastrand::Rng::with_seed(id).i64(..).wrapping_mul(direction));
    }
}

impl Drop for Sheet {
    fn drop(&mut self) {
        for (total, &entry) in TOTALS.iter().zip(&self.0).filter(|(_, entry)| **entry != 0) {
            total.fetch_add(entry, Relaxed);
        }
    }
}

/// Gives out ids that rise, and that are above those of every earlier mint.
pub struct Mint(u64);

impl Mint {
    pub fn new() -> Self {
        Self(NEXT_BLOCK.fetch_add(1 << 32, Relaxed))
    }

    pub fn id(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }

    pub fn token(&mut self, sheet: &mut Sheet) -> Token {
        let id = self.id();
        sheet.move_token(id, 1);
        Token(id)
    }
}

/// A payload that must be settled or dropped exactly once.
pub struct Token(pub u64);

impl Token {
    /// Whoever gets the id must make a token of it again.
    pub fn into_id(self) -> u64 {
        ManuallyDrop::new(self).0
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        Sheet::default().move_token(self.0, -1);
    }
}

//! Atomic operations on words that others share, addressed by a region's key and an offset.

use core::fmt;

/// Words that threads, cores or processes change with atomic operations. Each operation takes an
/// offset in bytes, is sequentially consistent, and returns the value from before it.
///
/// A region has words of one width, since atomics of two widths may not race on the same bytes.
///
/// # Errors
///
/// Every operation refuses an offset that is misaligned or out of range.
///
/// # Interrupts
///
/// Every operation may be used in one, in an NMI, and in a Unix signal handler.
///
/// ```
/// # use postlude_core::*;
/// # use core::sync::atomic::AtomicU32;
/// static COUNTERS: [AtomicU32; 4] = [const { AtomicU32::new(0) }; 4];
/// let regions = [Region::<u32>::new(7, &COUNTERS)];
///
/// let counters = Region::find(&regions, 7)?;
/// assert_eq!(counters.fetch_add(4, 10)?, 0);
/// assert_eq!(counters.compare_swap(4, 10, 3)?, 10);
/// assert_eq!(counters.load(6), Err(RegionError::Misaligned));
/// # Ok::<(), RegionError>(())
/// ```
pub struct Region<'a, W: Word> {
    key: u64,
    words: &'a [W::Atomic],
}

impl<'a, W: Word> Region<'a, W> {
    /// A view of `words`, known as `key`.
    pub const fn new(key: u64, words: &'a [W::Atomic]) -> Self {
        Self { key, words }
    }

    /// The first of `regions` that is known as `key`.
    ///
    /// # Errors
    ///
    /// [`RegionError::UnknownKey`].
    pub fn find(regions: &[Self], key: u64) -> Result<Self, RegionError> {
        regions.iter().copied().find(|region| region.key == key).ok_or(RegionError::UnknownKey)
    }

    /// What it is known as.
    pub const fn key(self) -> u64 {
        self.key
    }

    /// Its size in bytes.
    pub const fn size(self) -> usize {
        size_of_val(self.words)
    }

    /// Reads a word.
    pub fn load(self, offset: usize) -> Result<W, RegionError> {
        self.word(offset).map(W::load)
    }

    /// Adds to a word, wrapping around.
    pub fn fetch_add(self, offset: usize, value: W) -> Result<W, RegionError> {
        self.word(offset).map(|word| W::fetch_add(word, value))
    }

    /// Clears the bits of a word that are not in `value`.
    pub fn fetch_and(self, offset: usize, value: W) -> Result<W, RegionError> {
        self.word(offset).map(|word| W::fetch_and(word, value))
    }

    /// Sets the bits of a word that are in `value`.
    pub fn fetch_or(self, offset: usize, value: W) -> Result<W, RegionError> {
        self.word(offset).map(|word| W::fetch_or(word, value))
    }

    /// Flips the bits of a word that are in `value`.
    pub fn fetch_xor(self, offset: usize, value: W) -> Result<W, RegionError> {
        self.word(offset).map(|word| W::fetch_xor(word, value))
    }

    /// Replaces a word.
    pub fn swap(self, offset: usize, value: W) -> Result<W, RegionError> {
        self.word(offset).map(|word| W::swap(word, value))
    }

    /// Replaces a word if it is `expected`, which is so exactly when that is returned.
    pub fn compare_swap(self, offset: usize, expected: W, value: W) -> Result<W, RegionError> {
        self.word(offset).map(|word| W::compare_swap(word, expected, value))
    }

    fn word(self, offset: usize) -> Result<&'a W::Atomic, RegionError> {
        if !offset.is_multiple_of(size_of::<W>()) {
            return Err(RegionError::Misaligned);
        }
        self.words.get(offset / size_of::<W>()).ok_or(RegionError::OutOfRange)
    }
}

impl<W: Word> Clone for Region<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W: Word> Copy for Region<'_, W> {}

impl<W: Word> fmt::Debug for Region<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Region").field("key", &self.key).field("size", &self.size()).finish()
    }
}

/// `u32` or `u64`, each only on targets that have atomics of its width: one emulated with a lock
/// would not be atomic for another core or process. It is sealed.
pub trait Word: Copy + sealed::Operations {}

mod sealed {
    pub trait Operations: Sized {
        type Atomic: Sync;

        fn load(word: &Self::Atomic) -> Self;
        fn fetch_add(word: &Self::Atomic, value: Self) -> Self;
        fn fetch_and(word: &Self::Atomic, value: Self) -> Self;
        fn fetch_or(word: &Self::Atomic, value: Self) -> Self;
        fn fetch_xor(word: &Self::Atomic, value: Self) -> Self;
        fn swap(word: &Self::Atomic, value: Self) -> Self;
        fn compare_swap(word: &Self::Atomic, expected: Self, value: Self) -> Self;
    }
}

macro_rules! word {
    ($word:ty, $atomic:ident, $bits:literal) => {
        word!($word, $atomic, $bits: fetch_add, fetch_and, fetch_or, fetch_xor, swap);
    };
    ($word:ty, $atomic:ident, $bits:literal: $($update:ident),*) => {
        #[cfg(target_has_atomic = $bits)]
        const _: () = {
            use core::sync::atomic::{$atomic, Ordering::SeqCst};

            impl Word for $word {}

            impl sealed::Operations for $word {
                type Atomic = $atomic;

                #[inline]
                fn load(word: &$atomic) -> Self {
                    word.load(SeqCst)
                }

                $(#[inline]
                fn $update(word: &$atomic, value: Self) -> Self {
                    word.$update(value, SeqCst)
                })*

                #[inline]
                fn compare_swap(word: &$atomic, expected: Self, value: Self) -> Self {
                    word.compare_exchange(expected, value, SeqCst, SeqCst).unwrap_or_else(|old| old)
                }
            }
        };
    };
}

word!(u32, AtomicU32, "32");
word!(u64, AtomicU64, "64");

/// Why a word of a [`Region`] could not be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum RegionError {
    /// No region has the key.
    UnknownKey,
    /// The offset is not a multiple of the word's size.
    Misaligned,
    /// The word is beyond the region's end.
    OutOfRange,
}

impl fmt::Display for RegionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownKey => "no region has that key",
            Self::Misaligned => "the offset is not a multiple of the word's size",
            Self::OutOfRange => "the offset is beyond the region's end",
        })
    }
}

impl core::error::Error for RegionError {}

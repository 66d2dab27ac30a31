//! A dispatcher's shards, and the list of the lanes among them that may have tokens.
//!
//! A lane takes a token only while it is *listed*. It is listed, and struck off, under both the
//! ready queue's lock and its shard's, and the summary has a priority's bit while any lane of that
//! priority is listed. That gives three things:
//!
//! - A lane stays listed when it runs empty, so a busy runner writes nothing that all share.
//! - Priorities are strict. A runner that sees a higher bit than it has work for fetches that work
//!   from the shard that has it, or strikes those lanes off.
//! - No wake-up is lost. A runner strikes off the empty lanes as it goes to sleep, so the next token
//!   for one of them comes by way of the ready queue's lock.
//!
//! A search goes through only the shards with a listed lane, however many runners sleep.

use core::ptr::NonNull;

use super::shard::{Shard, ShardHeld};
use crate::kernel::ready::{Ready, bits};
use crate::kernel::token::Token;
use crate::options::Priority;
use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::Relaxed;

/// Beyond this many, runners share shards. A shard's number is one byte.
pub(super) const MOST_SHARDS: usize = 256;
const BITS: usize = u32::BITS as usize;
pub(super) const LANES: [Priority; 3] = [Priority::High, Priority::Normal, Priority::Low];

/// How many shards to lend a dispatcher with so many runners, beside the one that it has.
pub(crate) fn shards_for(runners: usize) -> usize {
    if runners > 1 { runners.min(MOST_SHARDS) } else { 0 }
}

#[repr(C)]
pub(crate) struct Shards {
    /// Those of a dispatcher with several runners, in the order of their numbers.
    lent: Option<NonNull<[Shard]>>,
    /// A bit for each shard that has a listed lane. It is changed under the ready queue's lock.
    in_use: [AtomicU32; MOST_SHARDS / BITS],
    /// How many times a runner spins on an empty mailbox.
    pub(super) linger: u32,
    only: Shard,
}

// SAFETY: it shares the shards that it was lent, which any thread may use.
unsafe impl Send for Shards {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shards {}

/// For each priority, how many lanes are listed.
pub(crate) struct Queued([u16; 3]);

impl Queued {
    pub(in crate::kernel) const EMPTY: Self = Self([0; 3]);
}

impl Shards {
    const_fn! {
        pub(in crate::kernel) const fn one() -> Self {
            let in_use = array![AtomicU32::new(0); MOST_SHARDS / BITS];
            Self { lent: None, in_use, linger: 0, only: Shard::new(0) }
        }
    }

    /// # Safety
    ///
    /// The shards are numbered from zero, belong to these alone, and live as long.
    pub(super) unsafe fn lend(&mut self, shards: NonNull<[Shard]>) {
        self.lent = Some(shards).filter(|shards| !shards.is_empty());
    }

    #[inline(always)]
    pub(super) fn all(&self) -> &[Shard] {
        // SAFETY: `lend`'s caller vouched for them.
        self.lent.map_or(core::slice::from_ref(&self.only), |lent| unsafe { lent.as_ref() })
    }

    /// A number that a mailbox has kept from another dispatcher gives the first.
    #[inline(always)]
    pub(super) fn get(&self, number: u8) -> &Shard {
        match self.lent {
            None => &self.only,
            Some(_) => self.all().get(usize::from(number)).unwrap_or(&self.all()[0]),
        }
    }

    /// Those that may have tokens. With no lock, it is a hint.
    #[inline]
    pub(super) fn in_use(&self) -> impl Iterator<Item = &Shard> {
        let (all, mut next_word, mut word) = (self.all(), 0, 0);
        core::iter::from_fn(move || {
            while word == 0 && next_word * BITS < all.len() {
                word = self.in_use.get(next_word)?.load(Relaxed);
                next_word += 1;
            }
            let bit = core::num::NonZeroU32::new(word)?.trailing_zeros() as usize;
            word &= word - 1;
            all.get((next_word - 1) * BITS + bit)
        })
    }

    /// It takes no lock, and sees every token that was queued before the call.
    #[inline]
    pub(in crate::kernel) fn have_tokens(&self) -> bool {
        match self.lent {
            None => self.only.length() > 0,
            Some(_) => self.in_use().any(|shard| shard.length() > 0),
        }
    }

    /// Every lock that they have, in an order in which all may be taken.
    #[cfg(not(loom))]
    pub(in crate::kernel) fn bare_locks(
        &self,
    ) -> impl Iterator<Item = crate::sync::lock::BareLock<'_>> {
        let lanes =
            self.all().iter().map(|shard| crate::sync::lock::Lockable::as_lock(shard).bare());
        lanes.chain(self.all().iter().map(|shard| shard.samples.bare_lock()))
    }

    /// It takes no lock, and sees the caller's own pass.
    pub(in crate::kernel) fn have_runners(&self) -> bool {
        self.all().iter().any(Shard::is_attended)
    }
}

impl<'a> Ready<'a> {
    pub(super) fn shards(&self) -> &'a Shards {
        &self.owner().shards
    }

    pub(super) fn list(&mut self, shard: &mut ShardHeld<'_>, lane: Priority) {
        if !shard.is_listed(lane) {
            self.queued.0[lane as usize] += 1;
            self.raise(bits::lane(lane));
            self.set_listed(shard, shard.listed | bits::lane(lane));
        }
    }

    pub(super) fn strike_off_if_empty(&mut self, shard: &mut ShardHeld<'_>, lane: Priority) {
        if shard.is_listed(lane) && shard.is_empty(lane) {
            self.queued.0[lane as usize] -= 1;
            if self.queued.0[lane as usize] == 0 {
                self.lower(bits::lane(lane));
            }
            self.set_listed(shard, shard.listed & !bits::lane(lane));
        }
    }

    fn set_listed(&mut self, shard: &mut ShardHeld<'_>, listed: u8) {
        if (core::mem::replace(&mut shard.listed, listed) == 0) != (listed == 0) {
            let number = usize::from(shard.owner().number);
            let word = &self.shards().in_use[number / BITS];
            word.store(word.load(Relaxed) ^ 1 << (number % BITS), Relaxed);
        }
    }

    /// Takes a token of priority `lane` from any shard. If there is none, its bit is lowered.
    pub(super) fn fetch(&mut self, lane: Priority) -> Option<Token<'a>> {
        self.shards().in_use().find_map(|shard| {
            let mut shard = self.nest(shard);
            let token = shard.pop(lane);
            // At once, or every runner would end its turn to look for another.
            self.strike_off_if_empty(&mut shard, lane);
            token
        })
    }

    /// Strikes off every empty lane, and gives each shard that still has tokens to `occupied`.
    pub(super) fn strike_off_empty_lanes(&mut self, mut occupied: impl FnMut(&Shard)) {
        for shard in self.shards().in_use() {
            let mut held = self.nest(shard);
            LANES.into_iter().for_each(|lane| self.strike_off_if_empty(&mut held, lane));
            if shard.length() > 0 {
                occupied(shard);
            }
        }
    }

    /// Whether any shard has a token. Whoever queues one that this misses sees what the caller
    /// has published.
    pub(super) fn finds_token(&self) -> bool {
        self.shards().in_use().any(|shard| self.nest(shard).owner().length() > 0)
    }

    /// If no shard has a token or a pass, adds what they count of `expecting`.
    pub(in crate::kernel) fn add_up_quiet_shards(&self, expecting: usize) -> Option<usize> {
        // Each stays locked while the rest are read, or work could move to one that has been.
        fn add_up(ready: &Ready<'_>, shards: &[Shard], sum: usize) -> Option<usize> {
            let Some((first, rest)) = shards.split_first() else { return Some(sum) };
            let held = ready.nest(first);
            if first.length() > 0 || first.is_attended() {
                return None;
            }
            add_up(ready, rest, sum.wrapping_add(held.expecting))
        }

        add_up(self, self.shards().all(), expecting)
    }
}

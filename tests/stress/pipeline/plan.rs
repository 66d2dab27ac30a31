//! All that a seed decides about a round.

use std::array;
use std::time::Duration;

use fastrand::Rng;
use postlude::Priority;

/// The limit of whatever should finish.
pub const LONG: Duration = Duration::from_secs(60);
pub const MOST_PRODUCERS: usize = 3;
/// The most records that one producer sends.
pub const MOST_RECORDS: usize = 1 << 14;
/// The stages' names, tier by tier. The middle tier runs on the pool, and the others on the loop.
pub const NAMES: [[&str; 3]; 3] = [
    ["intake 0", "intake 1", "intake 2"],
    ["middle 0", "middle 1", "middle 2"],
    ["outlet 0", "outlet 1", "outlet 2"],
];

#[derive(Debug)]
pub struct Plan {
    pub seed: u64,
    pub loop_has_thread: bool,
    pub workers: usize,
    pub producers: usize,
    /// How many each producer sends, unless shutdown stops it.
    pub records: usize,
    /// How many the first producer has sent when shutdown is asked for.
    pub moment: usize,
    pub asker: Asker,
    pub limit: Duration,
    pub tiers: [Vec<Role>; 3],
}

/// Who begins the shutdown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Asker {
    LoopHandler,
    PoolHandler,
    ThreadOfLoop,
    ThreadOfPool,
    GroupShutdown,
    GroupDrop,
}

/// How one stage behaves.
#[derive(Clone, Copy, Debug)]
pub struct Role {
    pub name: &'static str,
    pub capacity: usize,
    pub priority: Priority,
    pub is_concurrent: bool,
    pub care: Care,
    /// A batch of this size is flushed at once.
    pub batch: usize,
    /// How long a smaller batch, or one that found no room, waits.
    pub delay: Duration,
    /// It sends a batch as one message, to be acknowledged, and not record by record.
    pub wants_acknowledgement: bool,
    /// The first producer's record at which it is drained, and the limit.
    pub drain: Option<(usize, Duration)>,
    /// The call in which it panics.
    pub panics_at: Option<u64>,
}

/// How a stage keeps its batch from being lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Care {
    /// It holds a guard while it has records, and is told nothing of its life.
    Guard,
    GuardAndLife,
    /// It leaves a small batch until it is told to stop, and takes guards only from then on.
    FlushAtStop,
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        use Asker::*;

        let rng = &mut Rng::with_seed(seed);
        let room = pick(rng, [1, 2, 16, 256, 1024, 1024, 4096, 4096]);
        // Rounds may grow with their seed, so that even a short run has many shutdowns. Narrow
        // mailboxes get few records, since each retry waits for a timer.
        let most = (seed.clamp(64, 1 << 12) as usize * 4).min(room * 16).min(MOST_RECORDS);
        let records = rng.usize(1..=most);
        let (hasty_drains, panics) = (rng.u8(..6) == 0, rng.u8(..8) == 0);
        let role = |rng: &mut Rng, name, place: usize| Role {
            name,
            capacity: rng.usize(room..=2 * room),
            priority: pick(rng, [Priority::High, Priority::Normal, Priority::Low]),
            is_concurrent: rng.u8(..3) == 0,
            care: pick(rng, [Care::Guard, Care::GuardAndLife, Care::FlushAtStop]),
            batch: pick(rng, [1, 3, 16, 100, 1000]),
            delay: Duration::from_micros(rng.u64(..300)),
            wants_acknowledgement: rng.u8(..3) == 0,
            // The first of each tier stays, so that there is always a way through.
            drain: (place > 0 && rng.bool())
                .then(|| (rng.usize(..records), if hasty_drains { hasty(rng) } else { LONG })),
            panics_at: (panics && rng.u8(..3) == 0).then(|| rng.u64(1..=records as u64)),
        };
        let tiers = array::from_fn(|tier| {
            (0..rng.usize(1..=3)).map(|place| role(rng, NAMES[tier][place], place)).collect()
        });
        let askers =
            [LoopHandler, PoolHandler, ThreadOfLoop, ThreadOfPool, GroupShutdown, GroupDrop];
        Self {
            seed,
            loop_has_thread: rng.bool(),
            workers: pick(rng, [1, 2, 2, 3, 8]),
            producers: rng.usize(1..=MOST_PRODUCERS),
            records,
            moment: rng.usize(..records),
            asker: pick(rng, askers),
            limit: if rng.bool() { LONG } else { hasty(rng) },
            tiers,
        }
    }

    pub fn roles(&self) -> impl Iterator<Item = &Role> {
        self.tiers.iter().flatten()
    }

    /// Whether every limit leaves time to finish.
    pub fn is_generous(&self) -> bool {
        let mut drains = self.roles().filter_map(|role| role.drain);
        self.limit == LONG && drains.all(|(_, limit)| limit == LONG)
    }
}

/// A limit that is zero, or about as long as finishing takes.
fn hasty(rng: &mut Rng) -> Duration {
    let most = pick(rng, [0, 100, 1000, 5000]);
    Duration::from_micros(rng.u64(..=most))
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

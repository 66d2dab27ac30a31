//! Two handlers that measure the Shannon entropy of any number of inputs at once. They use only
//! `core`: `agent` runs both on a thread pool, and `firmware` on a Cortex-M3. `scan` counts with a
//! stream's kernel in place of [`count`], and has only the [`Accumulator`], on a thread pool.
//!
//! ```text
//! Input::send --Job--> count --Event::Counted--> Accumulator --Summary--> the caller
//! Input::end ---------------------Event::End---------^
//! ```
//!
//! A packet stays out of its pool until it has been added up, so the pool alone sets the pace.
//! Nothing is refused for want of room if the counter's mailbox has a slot for each packet, and
//! the accumulator's has one for each packet and each [`Tally`]. A [`Job`] that fails is the
//! exception: its packet is free at once, while the news of that still takes a slot.

use core::fmt;

use postlude::{Address, Completion, Context, Done, Failure, Handler, Owned, Refusal, Refused};

/// Up to `N` bytes of one input, with room for their counts.
pub struct Packet<const N: usize> {
    pub bytes: [u8; N],
    /// How many of `bytes` are in use.
    pub len: usize,
    /// How often each value occurs in them. The counting step fills it in.
    pub counts: [u32; 256],
}

impl<const N: usize> Packet<N> {
    pub const fn new() -> Self {
        const { assert!(N as u64 <= u32::MAX as u64, "a packet's counts would overflow") };
        Self { bytes: [0; N], len: 0, counts: [0; 256] }
    }
}

/// A request to fill in a packet's counts, and to pass it on.
pub struct Job<const N: usize> {
    pub packet: Owned<Packet<N>>,
    pub done: Completion<Owned<Packet<N>>>,
}

/// The counting step. It keeps no state, so it may be registered as a concurrent handler.
pub fn count<const N: usize>(Job { mut packet, done }: Job<N>) {
    let Packet { bytes, len, counts } = &mut *packet;
    counts.fill(0);
    count_bytes(&bytes[..N.min(*len)], counts);
    done.complete(packet);
}

/// Adds to `counts` how often each value occurs in `bytes`.
#[inline]
pub fn count_bytes(bytes: &[u8], counts: &mut [u32; 256]) {
    for &byte in bytes {
        counts[usize::from(byte)] += 1;
    }
}

/// What the [`Accumulator`] hears. A key is the index of an input's [`Tally`].
pub enum Event<const N: usize> {
    Counted(Done<Owned<Packet<N>>>),
    /// This may overtake packets that are still being counted, so it says how many there are.
    End {
        key: usize,
        packets: u64,
        done: Completion<Summary>,
    },
}

/// The sending side of one input after another, all under one key.
pub struct Input<const N: usize> {
    key: usize,
    packets: u64,
    counter: Address<Job<N>>,
    accumulator: Address<Event<N>>,
}

impl<const N: usize> Input<N> {
    pub fn new(key: usize, counter: Address<Job<N>>, accumulator: Address<Event<N>>) -> Self {
        Self { key, packets: 0, counter, accumulator }
    }

    /// Adds a packet to the input. A refused one comes back, and is no part of it.
    pub fn send(&mut self, packet: Owned<Packet<N>>) -> Result<(), Refused<Owned<Packet<N>>>> {
        let done = match self.accumulator.reserve(self.key as u64, Event::Counted) {
            Ok(done) => done,
            Err(reason) => return Err(Refused::new(reason, packet)),
        };
        self.counter.post(Job { packet, done }).map_err(|refused| {
            refused.payload.done.cancel();
            Refused::new(refused.reason, refused.payload.packet)
        })?;
        self.packets += 1;
        Ok(())
    }

    /// Asks for the input's summary. Once `done` has reported, the key is free for the next input.
    /// If this is refused, `done` reports that it was abandoned, and the input stays open.
    pub fn end(&mut self, done: Completion<Summary>) -> Result<(), Refusal> {
        let end = Event::End { key: self.key, packets: self.packets, done };
        self.accumulator.post(end).map_err(|refused| refused.reason)?;
        self.packets = 0;
        Ok(())
    }
}

/// Adds up counted packets, in whatever order they come. It holds a [`Tally`] for each key: an
/// array, a slice or a `Vec` of them.
pub struct Accumulator<T>(pub T);

/// What an input reports if the accumulator has no tally for its key.
const UNKNOWN_KEY: Failure = Failure::Code(1);

impl<T: AsMut<[Tally]>, const N: usize> Handler<Event<N>> for Accumulator<T> {
    fn handle(&mut self, event: Event<N>, _: &Context<Event<N>>) {
        let tallies = self.0.as_mut();
        match event {
            Event::Counted(Done { key, result, .. }) => {
                if let Some(tally) = tallies.get_mut(key as usize) {
                    tally.add(result.as_deref().map(|packet| &packet.counts));
                }
            }
            Event::End { key, packets, done } => match tallies.get_mut(key) {
                Some(tally) => tally.end(packets, done),
                None => done.fail(UNKNOWN_KEY),
            },
        }
    }
}

/// The counts of one input so far.
pub struct Tally {
    counts: [u64; 256],
    packets: u64,
    /// Why a packet was not counted. It spoils the whole input.
    failure: Option<Failure>,
    /// How many packets there are in all, and who waits for the summary.
    end: Option<(u64, Completion<Summary>)>,
}

impl Tally {
    pub const fn new() -> Self {
        Self { counts: [0; 256], packets: 0, failure: None, end: None }
    }

    fn add(&mut self, counts: Result<&[u32; 256], &Failure>) {
        match counts {
            Ok(counts) => {
                for (total, &count) in self.counts.iter_mut().zip(counts) {
                    *total += u64::from(count);
                }
            }
            Err(&failure) => self.failure = Some(failure),
        }
        self.packets += 1;
        self.report_if_whole();
    }

    fn end(&mut self, packets: u64, done: Completion<Summary>) {
        self.end = Some((packets, done));
        self.report_if_whole();
    }

    fn report_if_whole(&mut self) {
        if let Some((_, done)) = self.end.take_if(|(packets, _)| *packets == self.packets) {
            done.finish(self.failure.take().map_or_else(|| Ok(Summary::of(&self.counts)), Err));
            self.counts.fill(0);
            self.packets = 0;
        }
    }
}

/// What is known of a whole input. It prints as `ENTROPY<TAB>BYTES`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Entropy, in millionths of a bit a byte.
    pub microbits: u32,
    pub bytes: u64,
}

const MILLION: u32 = 1_000_000;
/// `core` has no logarithm, and a small processor no floating point, so logarithms are integers
/// with this many bits after the point.
const FRACTION_BITS: u32 = 40;

impl Summary {
    fn of(counts: &[u64; 256]) -> Self {
        let bytes: u64 = counts.iter().sum();
        if bytes == 0 {
            return Self { microbits: 0, bytes };
        }
        let whole = log2(bytes);
        let present = counts.iter().filter(|&&count| count > 0);
        let bits: u128 =
            present.map(|&count| u128::from(count) * u128::from(whole - log2(count))).sum();
        let microbits = divide(bits * u128::from(MILLION), u128::from(bytes) << FRACTION_BITS);
        Self { microbits: microbits as u32, bytes }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}\t{}", self.microbits / MILLION, self.microbits % MILLION, self.bytes)
    }
}

/// Squaring a number doubles its logarithm, which brings the next bit before the point.
fn log2(number: u64) -> u64 {
    let mut logarithm = u64::from(number.ilog2());
    // From 1 up to 2, with 63 bits after the point.
    let mut mantissa = number << number.leading_zeros();
    for _ in 0..FRACTION_BITS {
        let square = u128::from(mantissa).pow(2);
        let bit = (square >> 127) as u64;
        logarithm = logarithm << 1 | bit;
        mantissa = (square >> (63 + bit)) as u64;
    }
    logarithm
}

/// Rounds to the nearest, and a tie to the even, as printing a float does.
fn divide(dividend: u128, divisor: u128) -> u128 {
    let (quotient, remainder) = (dividend / divisor, dividend % divisor);
    quotient + u128::from(2 * remainder + quotient % 2 > divisor)
}

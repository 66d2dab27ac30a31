//! Tokens that pass between serial handlers. An operation is a hop: one call of a handler.
//!
//! A hop is too short to share with the tally or a clock, so each token carries its own count and
//! checksum, and reports once, when the count runs out. A lost hop means that a token never
//! reports, and a repeated hop forks a token, which then reports twice.

use std::marker::PhantomData;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::*;
use crate::Result;
use crate::budget::{Budget, WARM_UP};
use crate::case::{Entries, Sample};
use crate::tally::PATIENCE;

/// The room in each handler's queue. It holds every token, so no post has to wait.
pub const ROOM: usize = 128;

/// Who passes tokens to whom. It is a type so that a hop tests none of this.
pub trait Route: Send + Sync + Unpin + 'static {
    const HANDLERS: usize;
    const TOKENS: usize;
    /// Whether a token goes to a random handler, and not to the next.
    const RANDOM: bool = false;
    const WORK: Duration = Duration::ZERO;
}

struct Ring<const HANDLERS: usize, const TOKENS: usize>;

impl<const HANDLERS: usize, const TOKENS: usize> Route for Ring<HANDLERS, TOKENS> {
    const HANDLERS: usize = HANDLERS;
    const TOKENS: usize = TOKENS;
}

pub struct Mesh<const MICROS: u64>;

impl<const MICROS: u64> Route for Mesh<MICROS> {
    const HANDLERS: usize = 100;
    const TOKENS: usize = 100;
    const RANDOM: bool = true;
    const WORK: Duration = Duration::from_micros(MICROS);
}

/// A way to run serial handlers that post to each other.
pub trait Network: 'static {
    /// Makes a handler of each of the course's stations, times the course, and stops the handlers.
    fn run<R: Route>(course: &Course<R>, workers: usize) -> Result<Sample>;

    /// Takes the sample on a thread that suits the contender.
    fn host(sample: impl FnOnce() -> Result<Sample> + Send + 'static) -> Result<Sample> {
        sample()
    }
}

pub fn entries<N: Network>() -> Entries {
    vec![
        (&PAIR, |budget| sample::<N, Ring<2, 1>>(budget, 1)),
        (&PAIR_2, |budget| sample::<N, Ring<2, 1>>(budget, 2)),
        (&RING, |budget| sample::<N, Ring<100, 1>>(budget, 1)),
        (&RING_2, |budget| sample::<N, Ring<100, 1>>(budget, 2)),
        (&BUSY_RING, |budget| sample::<N, Ring<100, 100>>(budget, 1)),
        (&BUSY_RING_2, |budget| sample::<N, Ring<100, 100>>(budget, 2)),
        (&MESH, |budget| sample::<N, Mesh<0>>(budget, 1)),
        (&MESH_2, |budget| sample::<N, Mesh<0>>(budget, 2)),
    ]
}

pub fn sample<N: Network, R: Route>(budget: Budget, workers: usize) -> Result<Sample> {
    N::host(move || {
        let (finish, reports) = mpsc::channel();
        let course = Course::<R> { budget, finish, reports, route: PhantomData };
        let sample = N::run(&course, workers)?;
        match course.reports.try_recv() {
            Ok(_) => Err("a token finished twice".into()),
            Err(_) => Ok(sample),
        }
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Token {
    hops_left: u64,
    /// Multiplied at each hop. Its high bits also serve as the mesh's random numbers.
    checksum: u64,
}

/// Knuth's multiplier for 64-bit congruential generators.
const FACTOR: u64 = 6_364_136_223_846_793_005;

/// The checksum after `hops` hops, by squaring, so that a profile shows no check for each hop.
fn checksum_after(mut checksum: u64, mut hops: u64) -> u64 {
    let mut factor = FACTOR;
    while hops > 0 {
        if hops % 2 == 1 {
            checksum = checksum.wrapping_mul(factor);
        }
        (factor, hops) = (factor.wrapping_mul(factor), hops / 2);
    }
    checksum
}

#[inline]
fn random_handler<R: Route>(checksum: u64) -> usize {
    (((checksum >> 32) * R::HANDLERS as u64) >> 32) as usize
}

/// Where a token finished, and its checksum.
type Report = (usize, u64);

/// One handler's share of the job, which is the same for every contender.
pub struct Station<R> {
    here: usize,
    next: usize,
    finish: Sender<Report>,
    route: PhantomData<R>,
}

impl<R: Route> Station<R> {
    /// Returns the handler to post the token to, unless this was its last hop.
    #[inline]
    pub fn hop(&self, token: Token) -> Option<(usize, Token)> {
        if !R::WORK.is_zero() {
            work_for(R::WORK);
        }
        let (hops_left, checksum) = (token.hops_left - 1, token.checksum.wrapping_mul(FACTOR));
        if hops_left == 0 {
            self.report(checksum);
            return None;
        }
        let next = if R::RANDOM { random_handler::<R>(checksum) } else { self.next };
        Some((next, Token { hops_left, checksum }))
    }

    #[cold]
    #[inline(never)]
    fn report(&self, checksum: u64) {
        // A failure means that the sample has ended, with an error of its own.
        let _ = self.finish.send((self.here, checksum));
    }
}

/// Each token to post, with its first handler.
pub type Starts = Vec<(usize, Token)>;

/// One sample's stations, and the timing and checking of the tokens that go round them.
pub struct Course<R> {
    budget: Budget,
    finish: Sender<Report>,
    reports: Receiver<Report>,
    route: PhantomData<R>,
}

impl<R: Route> Course<R> {
    pub fn stations(&self) -> impl Iterator<Item = Station<R>> {
        (0..R::HANDLERS).map(|here| {
            let next = (here + 1) % R::HANDLERS;
            Station { here, next, finish: self.finish.clone(), route: PhantomData }
        })
    }

    /// Tokens need their count before they start, so the warm-up finds out how many hops fit in
    /// the time. Its runs grow, since the first are too short to judge by.
    pub fn time(&self, mut launch: impl FnMut(Starts) -> Result<()>) -> Result<Sample> {
        let hops = match self.budget {
            Budget::Operations(hops) => hops,
            Budget::Time(time) => {
                let (start, mut hops) = (Instant::now(), 1000);
                loop {
                    let nanos = self.run(hops, &mut launch)?.nanos;
                    let fit = |time: Duration| (time.as_nanos() as f64 / nanos) as u64;
                    if start.elapsed() >= WARM_UP {
                        break fit(time).max(1000);
                    }
                    hops = fit(WARM_UP / 4).clamp(1000, hops * 4);
                }
            }
        };
        self.run(hops, &mut launch)
    }

    fn run(&self, hops: u64, launch: &mut impl FnMut(Starts) -> Result<()>) -> Result<Sample> {
        let hops_left = hops.div_ceil(R::TOKENS as u64);
        // Odd, so that no product is zero, and new in each run, so that a straggler shows.
        let token = |at| (at, Token { hops_left, checksum: fastrand::u64(..) | 1 });
        let starts: Starts = (0..R::TOKENS).map(token).collect();
        let mut expected: Vec<_> = starts.iter().map(Self::expected_report).collect();

        let start = Instant::now();
        launch(starts)?;
        let report = |_| self.reports.recv_timeout(PATIENCE).map_err(|_| "a token was lost");
        let mut found = (0..R::TOKENS).map(report).collect::<Result<Vec<_>, _>>()?;
        let elapsed = start.elapsed();

        expected.sort_unstable();
        found.sort_unstable();
        if found != expected {
            return Err("a token finished twice, in the wrong place or with a bad checksum".into());
        }
        Ok(Sample::per_operation(elapsed, hops_left * R::TOKENS as u64))
    }

    fn expected_report(&(first, token): &(usize, Token)) -> Report {
        let posts = token.hops_left - 1;
        let last = if R::RANDOM && posts > 0 {
            random_handler::<R>(checksum_after(token.checksum, posts))
        } else {
            ((first as u64 + posts) % R::HANDLERS as u64) as usize
        };
        (last, checksum_after(token.checksum, token.hops_left))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Delivers its 150th post `COPIES` times, `ASTRAY` handlers further on.
    struct Faulty<const COPIES: usize, const ASTRAY: usize>;

    impl<const COPIES: usize, const ASTRAY: usize> Network for Faulty<COPIES, ASTRAY> {
        fn run<R: Route>(course: &Course<R>, _: usize) -> Result<Sample> {
            let stations: Vec<_> = course.stations().collect();
            course.time(|starts| {
                let (mut queue, mut posts) = (VecDeque::from(starts), 0);
                while let Some((at, token)) = queue.pop_front() {
                    let Some((next, token)) = stations[at].hop(token) else { continue };
                    posts += 1;
                    match posts {
                        150 => queue.extend([((next + ASTRAY) % R::HANDLERS, token); COPIES]),
                        _ => queue.push_back((next, token)),
                    }
                }
                Ok(())
            })
        }
    }

    fn passes<N: Network, R: Route>() -> bool {
        sample::<N, R>(Budget::Operations(1234), 1).is_ok()
    }

    #[test]
    fn only_each_hop_once_passes_the_check() {
        assert!(passes::<Faulty<1, 0>, Ring<100, 1>>());
        assert!(passes::<Faulty<1, 0>, Mesh<0>>());
        assert!(!passes::<Faulty<2, 0>, Ring<100, 1>>(), "a hop was repeated");
        assert!(!passes::<Faulty<2, 0>, Mesh<0>>(), "a hop was repeated");
        assert!(!passes::<Faulty<1, 1>, Ring<100, 1>>(), "a handler was skipped");
    }
}

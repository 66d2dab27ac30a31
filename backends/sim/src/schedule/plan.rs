//! Deciding where a schedule departs from the plain order.
//!
//! A decision is known by a name, a [`Site`] and a count, as in "the third call of `writer`", and
//! not by its place among all decisions. So it keeps its meaning when other departures are taken
//! away. From a seed, it is a hash of those four.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Fault, Rules, is_called};

/// A delay of this many steps is meant to last until nothing else can run. It has an end, for the
/// sake of handlers that keep busy until the one that is delayed has run.
pub(crate) const LONGEST: u32 = 1024;

/// A kind of decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Site {
    /// A handler is next in line.
    Turn,
    /// A runtime has taken a message, and is about to make the call.
    Start,
    /// A call, or the test, is about to post or has just posted.
    Post,
    /// A runtime has deadlines or a shutdown to serve.
    Service,
    /// A busy runtime is about to look at its descriptors.
    Look,
    /// An outside thread or a stream is about to take a step.
    Step,
    /// The test asks for a number.
    Choice,
    Full,
    Failure,
    Panic,
    Shutdown,
}

const SITES: usize = Site::Shutdown as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delay {
    /// Its thread stands still for so many steps of others. Time does not move.
    Steps(u32),
    /// Its thread stands still for so long.
    Time(Duration),
    /// Its own runtime makes so many other calls first. Where there is none, it is as `Steps`.
    Calls(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Departure {
    Delay(Delay),
    Fault(Fault),
    /// How far above the least that the test would take.
    Choice(u64),
}

/// One decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    name: u64,
    site: Site,
    count: u32,
}

/// A schedule, as its departures in the order in which they were made.
pub(crate) type Script = Vec<(Place, Departure)>;

/// All that goes by one name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Subject(usize);

impl Subject {
    pub(crate) const TEST: Self = Self(0);
}

struct Tally {
    name: &'static str,
    hash: u64,
    decisions: [u32; SITES],
}

enum Source {
    Seed(u64),
    Script(BTreeMap<Place, Departure>),
}

pub(crate) struct Plan {
    source: Source,
    rules: Arc<Rules>,
    subjects: BTreeMap<&'static str, Subject>,
    tallies: Vec<Tally>,
    made: Script,
}

impl Plan {
    pub(crate) fn of_seed(seed: u64, rules: Arc<Rules>) -> Self {
        Self::new(Source::Seed(mix(seed, 0)), rules)
    }

    pub(crate) fn of_script(script: &Script, rules: Arc<Rules>) -> Self {
        Self::new(Source::Script(script.iter().copied().collect()), rules)
    }

    fn new(source: Source, rules: Arc<Rules>) -> Self {
        let (subjects, tallies, made) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut plan = Self { source, rules, subjects, tallies, made };
        plan.subject("the test");
        plan
    }

    pub(crate) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(crate) fn has_met(&self, name: &str) -> bool {
        self.tallies.iter().any(|tally| is_called(name, tally.name))
    }

    /// The departures that it has made.
    pub(crate) fn take_script(&mut self) -> Script {
        std::mem::take(&mut self.made)
    }

    pub(crate) fn subject(&mut self, name: &'static str) -> Subject {
        *self.subjects.entry(name).or_insert_with(|| {
            let hash = name.bytes().fold(0, |hash, byte| mix(hash, byte.into()));
            self.tallies.push(Tally { name, hash, decisions: [0; SITES] });
            Subject(self.tallies.len() - 1)
        })
    }

    pub(crate) fn delay(&mut self, subject: Subject, site: Site) -> Option<Delay> {
        // Some seeds delay much and some little, and each has its slow names and its quick ones.
        let rarity = |seed, name| (seed % 6 + mix(seed, name) % 3).max(1) as u32;
        let choose = |random, rules: &Rules, name| {
            let lateness =
                if site == Site::Step { rules.lateness_of(name) } else { rules.lateness };
            Some(Departure::Delay(delay_of(random, site, lateness)))
        };
        match self.decide(subject, site, rarity, choose)? {
            Departure::Delay(delay) => Some(delay),
            _ => None,
        }
    }

    /// A number from 1 to `most`, or none for 0.
    pub(crate) fn choice(&mut self, most: u64) -> Option<u64> {
        let choose = |random: u64, _: &Rules, _| {
            let number = most.checked_add(1).map_or(random, |count| random % count);
            (number > 0).then_some(Departure::Choice(number))
        };
        match self.decide(Subject::TEST, Site::Choice, |_, _| 0, choose)? {
            Departure::Choice(number) => Some(number.min(most)),
            _ => None,
        }
    }

    pub(crate) fn may_inject(&self, site: Site) -> bool {
        self.rules.faults.iter().any(|(fault, _)| fault.site() == site)
    }

    pub(crate) fn fault(&mut self, subject: Subject, site: Site) -> Option<Fault> {
        let rarity = |seed, _| 1 + (mix(seed, site as u64) % 10) as u32;
        let choose = |random: u64, rules: &Rules, name| {
            let strikes = |(fault, only): &&(Fault, Option<_>)| {
                fault.site() == site && only.is_none_or(|only| is_called(only, name))
            };
            let mut faults = rules.faults.iter().filter(strikes);
            let index = (random as usize).checked_rem(faults.clone().count())?;
            faults.nth(index).map(|&(fault, _)| Departure::Fault(fault))
        };
        match self.may_inject(site).then(|| self.decide(subject, site, rarity, choose))?? {
            Departure::Fault(fault) => Some(fault),
            _ => None,
        }
    }

    /// From a seed, one decision in 2 to the power of `rarity` is what `choose` makes of it.
    fn decide(
        &mut self,
        subject: Subject,
        site: Site,
        rarity: impl Fn(u64, u64) -> u32,
        choose: impl Fn(u64, &Rules, &'static str) -> Option<Departure>,
    ) -> Option<Departure> {
        let tally = &mut self.tallies[subject.0];
        let count = &mut tally.decisions[site as usize];
        *count = count.wrapping_add(1);
        let place = Place { name: tally.hash, site, count: *count };
        let departure = match &self.source {
            Source::Script(script) => *script.get(&place)?,
            &Source::Seed(seed) => {
                let random = mix(seed ^ place.name, u64::from(place.count) << 8 | site as u64);
                let departs = random.leading_zeros() >= rarity(seed, place.name);
                departs.then(|| choose(random, &self.rules, tally.name))??
            }
        };
        self.made.push((place, departure));
        Some(departure)
    }
}

fn delay_of(random: u64, site: Site, lateness: Duration) -> Delay {
    let (kind, size, detail) = (random % 8, (random >> 3) % 8, (random >> 6) as u32);
    let steps = match size {
        0 | 1 => 1,
        2 => 2,
        3 | 4 => 1 + detail % 8,
        5 => 1 + detail % 64,
        _ => LONGEST,
    };
    match (kind, size) {
        (0..5, _) if matches!(site, Site::Turn | Site::Service | Site::Look) => Delay::Calls(steps),
        (0..6, _) => Delay::Steps(steps),
        (_, 0..2) => Delay::Time(lateness),
        (_, 2..6) => Delay::Time(lateness / 20 * (1 + detail % 20)),
        _ => Delay::Time(lateness / 10_u32.pow(1 + detail % 3)),
    }
}

/// SplitMix64's step. It is written out so that a seed means the same with any dependencies.
fn mix(state: u64, input: u64) -> u64 {
    let bits = state.wrapping_add(input.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

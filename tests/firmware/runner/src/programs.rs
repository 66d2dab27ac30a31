//! The programs of `tests/footprint`, and how each is built.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::qemu::Board;

pub const POSTLUDE: &str = "postlude";
pub const EMBASSY: &str = "embassy";

/// A name, the feature that postlude's version is built with, and who else has a version.
type Listing = (&'static str, &'static str, &'static [&'static str]);

const ON_M3: &[Listing] = &[
    ("one-type", "", &[EMBASSY, "rtic", "deque"]),
    ("one-type-all-features", "all-features", &[]),
    ("four-types", "", &[EMBASSY]),
    ("timer", "timers", &[EMBASSY]),
    ("timer-static", "statics", &[]),
    ("watchdog", "liveness", &[]),
    ("realistic", "timers", &[EMBASSY]),
    ("realistic-static", "statics", &[]),
    ("everything-on", "everything", &[EMBASSY]),
    ("crowd", "timers", &[EMBASSY]),
    ("crowd-everything-on", "everything", &[]),
    ("churn", "everything", &[]),
];

/// 64 handlers do not fit in the micro:bit's RAM.
const ON_M0: &[Listing] = &[
    ("one-type", "", &[EMBASSY]),
    ("one-type-all-features", "all-features", &[]),
    ("four-types", "", &[EMBASSY]),
    ("timer", "timers", &[EMBASSY]),
    ("timer-static", "statics", &[]),
    ("watchdog", "liveness", &[]),
    ("realistic", "timers", &[EMBASSY]),
    ("realistic-static", "statics", &[]),
    ("everything-on", "everything", &[EMBASSY]),
    ("rearm", "timers", &[]),
    ("rearm-beside-three", "timers", &[]),
    ("rearm-static", "statics", &[]),
    ("rearm-static-beside-three", "statics", &[]),
];

/// One program on one board. It displays as its name, with `m0/` before it on the Cortex-M0.
#[derive(Clone, Copy)]
pub struct Program {
    pub name: &'static str,
    pub board: Board,
    feature: &'static str,
    peers: &'static [&'static str],
}

impl Program {
    fn all() -> impl Iterator<Item = Self> {
        [(Board::Mps2, ON_M3), (Board::Microbit, ON_M0)].into_iter().flat_map(|(board, list)| {
            list.iter().map(move |&(name, feature, peers)| Self { name, board, feature, peers })
        })
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::all().find(|program| program.to_string() == name).with_context(|| {
            let known: Vec<_> = Self::all().map(|program| program.to_string()).collect();
            format!("there is no program called {name}, only {}", known.join(", "))
        })
    }

    /// Those that are named, or all if none is.
    pub fn select(names: &[String]) -> Result<Vec<Self>> {
        if names.is_empty() {
            return Ok(Self::all().collect());
        }
        names.iter().map(|name| Self::named(name)).collect()
    }

    pub fn is_on_m0(self) -> bool {
        matches!(self.board, Board::Microbit)
    }

    pub fn contenders(self) -> impl Iterator<Item = &'static str> {
        [POSTLUDE].into_iter().chain(self.peers.iter().copied())
    }

    /// Whether one of embassy's tasks wakes another in it.
    pub fn tasks_wake_each_other(self, contender: &str) -> bool {
        (self.name, contender) == ("realistic", EMBASSY)
    }

    /// Where Cargo puts `contender`'s version, under its target directory.
    pub fn path(self, directory: &Path, contender: &str) -> PathBuf {
        directory.join(self.target()).join("release").join(self.binary(contender))
    }

    fn target(self) -> &'static str {
        if self.is_on_m0() { "thumbv6m-none-eabi" } else { "thumbv7m-none-eabi" }
    }

    fn binary(self, contender: &str) -> String {
        match (self.name, contender) {
            ("timer", EMBASSY) if self.is_on_m0() => "timer-embassy-m0".into(),
            (name, _) => format!("{name}-{contender}"),
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_on_m0() { "m0/" } else { "" }, self.name)
    }
}

/// Prints Cargo's options for each build that `programs` need. Features add up across a build, so
/// each set of them has its own.
pub fn print_builds(programs: &[Program]) {
    let mut builds = BTreeMap::<_, Vec<_>>::new();
    for program in programs {
        builds.entry((program.target(), "")).or_insert_with(|| vec!["empty".into()]);
    }
    for program in programs {
        for contender in program.contenders() {
            let feature = if contender == POSTLUDE { program.feature } else { "" };
            builds.entry((program.target(), feature)).or_default().push(program.binary(contender));
        }
    }
    for ((target, feature), binaries) in builds {
        println!("--target={target} --features={feature} --bin={}", binaries.join(" --bin="));
    }
}

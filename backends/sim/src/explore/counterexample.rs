//! What an explorer says of a schedule that failed.

use std::{error, fmt};

use postlude_core::Instant;
use postlude_core::trace::Event;

use super::SEED_VARIABLE;
use super::panics::Failed;
use crate::schedule::{Log, Thread};

/// A schedule that fails a test. It prints as its seed, the failure, and the steps that matter.
///
/// See [`Explorer`](crate::Explorer) for an example.
#[derive(Clone)]
pub struct Counterexample {
    seed: u64,
    text: String,
    #[cfg_attr(not(feature = "timeline"), allow(dead_code, reason = "only that reads them"))]
    events: Vec<(Instant, Thread, Event)>,
}

impl Counterexample {
    pub(super) fn new(seed: u64, failure: String) -> Self {
        Self { seed, text: failure, events: Vec::new() }
    }

    pub(super) fn of(seed: u64, Failed { message, place }: &Failed) -> Self {
        Self::new(seed, place.as_ref().map_or(message.clone(), |it| format!("at {it}: {message}")))
    }

    pub(super) fn with_steps(self, log: Log, departures: usize) -> Self {
        let steps = log.excerpt();
        let title = match departures {
            _ if steps.is_empty() => "It fails before any step is taken.",
            0 => "It fails in the plain order too. Its last steps:",
            _ => "The steps that matter, with * at each departure from the plain order:",
        };
        let text = format!("{}\n\n{title}{steps}", self.text);
        Self { text, events: log.events, ..self }
    }

    pub(super) fn unrepeatable(self) -> Self {
        let why = "the test depends on something outside its simulator, or on an earlier run";
        Self {
            text: format!("{}\n\nThe same schedule did not fail again: {why}.", self.text),
            ..self
        }
    }

    /// The seed that gives it, with the same test and the same settings.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Writes every step of the schedule, as it was cut down, to a file that
    /// [Perfetto](https://ui.perfetto.dev) opens. Its times are virtual.
    ///
    /// # Errors
    ///
    /// The file cannot be written.
    #[cfg(feature = "timeline")]
    pub fn write_timeline(&self, path: impl AsRef<std::path::Path>) -> std::io::Result<()> {
        let file = std::io::BufWriter::new(std::fs::File::create(path)?);
        let mut writer =
            postlude_std::backend::TimelineWriter::new(file, &format!("seed {}", self.seed));
        for (time, thread, event) in &self.events {
            writer.record(event, *time, *thread, || thread.to_string());
        }
        writer.finish()
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, text, .. } = self;
        write!(f, "seed {seed} fails, and {SEED_VARIABLE}={seed} replays it\n{text}")
    }
}

/// The same as `Display`, for the sake of `unwrap` and of tests that return one.
impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl error::Error for Counterexample {}

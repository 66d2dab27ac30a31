//! The record of a schedule that is replayed for its report.

use std::collections::HashMap;
use std::fmt;

use postlude_core::backend::Origin;
use postlude_core::trace::{Event, Kind};
use postlude_core::{Instant, LifeEvent, Refusal};

use super::labels::Labels;

/// One of the threads that a simulator plays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Thread {
    /// The test's, which also runs the simulator's own handlers.
    Main,
    /// A pool's number, and its worker's.
    Worker(usize, usize),
    Outside(&'static str),
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Main => f.write_str("main"),
            Self::Worker(pool, worker) => write!(f, "pool {pool}, worker {worker}"),
            Self::Outside(name) => f.write_str(name),
        }
    }
}

/// Who takes a step, as a report says it.
pub(crate) type Actor = String;

pub(super) struct Line {
    pub(super) time: Instant,
    /// For a departure, it is the one that was delayed or struck, if it is known.
    pub(super) actor: Option<Actor>,
    text: String,
    pub(super) is_departure: bool,
    /// The number of the step that it is a part of.
    step: u64,
    /// What it did to whom, and how many times in a row.
    effects: Vec<(&'static str, Actor, usize)>,
    /// The line that posted its message.
    pub(super) cause: Option<usize>,
    /// For a departure in the middle of a step, the line at which that step went on.
    pub(super) delayed: Option<usize>,
    pub(super) panics: bool,
}

/// A call whose message has been taken.
#[derive(Clone, Copy, Default)]
pub(crate) struct Call {
    /// Its place among its handler's, from 1.
    pub(crate) number: usize,
    cause: Option<usize>,
    origin: Option<Origin>,
    /// The line of the departure that put it off.
    pub(crate) delayed_by: Option<usize>,
}

impl Line {
    pub(super) fn targets(&self) -> impl Iterator<Item = &Actor> {
        self.effects.iter().map(|(_, target, _)| target)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_EFFECTS: usize = 3;

        f.write_str(&self.text)?;
        for (index, (verb, target, times)) in self.effects.iter().take(MOST_EFFECTS).enumerate() {
            write!(f, "{} {verb} {target}", if index == 0 { ":" } else { "," })?;
            if *times > 1 {
                write!(f, " {times} times")?;
            }
        }
        f.write_str(if self.effects.len() > MOST_EFFECTS { ", ..." } else { "" })?;
        f.write_str(if self.panics { "; it panics" } else { "" })
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub(super) lines: Vec<Line>,
    /// The line that posted each message that waits, by mailbox and sequence.
    posts: HashMap<(usize, u32), usize>,
    /// Where the message of the next call is from.
    next_cause: Option<usize>,
    next_origin: Option<Origin>,
    steps: HashMap<Actor, usize>,
    pub(crate) labels: Labels,
    pub(crate) events: Vec<(Instant, Thread, Event)>,
}

impl Log {
    fn push(&mut self, time: Instant, step: u64, actor: Option<Actor>, text: String) -> &mut Line {
        let (effects, cause, delayed) = (Vec::new(), None, None);
        let line = Line {
            time,
            actor,
            text,
            is_departure: false,
            step,
            effects,
            cause,
            delayed,
            panics: false,
        };
        self.lines.push(line);
        let last = self.lines.len() - 1;
        &mut self.lines[last]
    }

    /// Returns its line.
    pub(crate) fn depart(&mut self, time: Instant, actor: Option<Actor>, text: String) -> usize {
        self.push(time, u64::MAX, actor, text).is_departure = true;
        self.lines.len() - 1
    }

    fn count_step(&mut self, actor: &Actor) -> usize {
        let steps = self.steps.entry(actor.clone()).or_default();
        *steps += 1;
        *steps
    }

    pub(crate) fn note_origin(&mut self, origin: Origin) {
        self.next_origin = Some(origin);
    }

    /// The call whose message `handler` has just taken.
    pub(crate) fn take_call(&mut self, handler: &Actor) -> Call {
        let (number, origin) = (self.count_step(handler), self.next_origin.take());
        let cause = match origin {
            Some(Origin::Second { mailbox, sequence }) => self.posts.remove(&(mailbox, sequence)),
            _ => self.next_cause.take(),
        };
        Call { number, cause, origin, delayed_by: None }
    }

    pub(crate) fn call(&mut self, time: Instant, step: u64, handler: Actor, call: Call) {
        let Call { number, cause, origin, delayed_by } = call;
        let keyed = |what, key| {
            if key == 0 { format!(", for {what}") } else { format!(", for {what} of key {key}") }
        };
        let why = match (cause.and_then(|line| self.lines[line].actor.as_ref()), origin) {
            (Some(poster), _) => format!(", from {poster}"),
            (_, Some(Origin::Timer(key))) => keyed("a timer", key),
            (_, Some(Origin::Flags(key))) => keyed("a watch or flags", key),
            (_, Some(Origin::Monitor(key))) => keyed("a monitor", key),
            (_, Some(Origin::Life(LifeEvent::Start))) => ", for its start".into(),
            (_, Some(Origin::Life(LifeEvent::Stop))) => ", for its stop".into(),
            _ => String::new(),
        };
        let text = format!("call {number} of {handler}{why}");
        self.push(time, step, Some(handler), text).cause = cause;
        delayed_by.inspect(|&departure| self.end_delay(departure));
    }

    /// A step of anything but a handler.
    pub(crate) fn step(&mut self, time: Instant, step: u64, actor: Actor) {
        let text = format!("step {} of {actor}", self.count_step(&actor));
        self.push(time, step, Some(actor), text);
    }

    /// The end of the pause that is the line `departure`.
    pub(crate) fn go_on(&mut self, time: Instant, step: u64, actor: Actor, departure: usize) {
        self.line_of(time, step, actor);
        self.end_delay(departure);
    }

    fn end_delay(&mut self, departure: usize) {
        self.lines[departure].delayed = Some(self.lines.len() - 1);
    }

    /// The last line, if it is of this step, or else a new one that goes on with the step.
    fn line_of(&mut self, time: Instant, step: u64, actor: Actor) -> usize {
        if self.lines.last().is_none_or(|last| last.step != step || last.time != time) {
            // The test's own lines are all of step 0.
            let is_of_step = |line: &Line| line.step == step;
            let begun = (step != 0).then(|| self.lines.iter().rposition(is_of_step)).flatten();
            let text = if begun.is_some() { format!("{actor} goes on") } else { actor.clone() };
            self.push(time, step, Some(actor), text).cause = begun;
        }
        self.lines.len() - 1
    }

    pub(crate) fn panic(&mut self, time: Instant, step: u64, actor: Actor) {
        let line = self.line_of(time, step, actor);
        self.lines[line].panics = true;
    }

    /// Whether the event is one of a mailbox's that [`observe`](Self::observe) has a use for.
    pub(crate) fn heeds(event: &Event) -> bool {
        matches!(event.kind, Kind::Start | Kind::Post | Kind::Complete | Kind::Refuse(_))
    }

    /// Notes what `actor` has done to `target`.
    pub(crate) fn observe(
        &mut self,
        time: Instant,
        step: u64,
        actor: Actor,
        event: &Event,
        target: Actor,
    ) {
        let message = event.sequence.map(|sequence| (event.mailbox, sequence));
        let verb = match event.kind {
            Kind::Start => return self.next_cause = message.and_then(|it| self.posts.remove(&it)),
            Kind::Post => "posts to",
            Kind::Complete if message.is_some() => "sends an outcome to",
            Kind::Complete => "is too late for",
            Kind::Refuse(Refusal::Full) => "finds no room at",
            _ => "is refused by",
        };
        let line = self.line_of(time, step, actor);
        self.posts.extend(message.map(|message| (message, line)));
        match self.lines[line].effects.last_mut() {
            Some((last, same, times)) if *last == verb && *same == target => *times += 1,
            _ => self.lines[line].effects.push((verb, target, 1)),
        }
    }
}

//! Turning events into rows, boxes and arrows.
//!
//! Each thread and each stream has a row, and an arrow leads from each post to its call. Events are
//! written as they come, so only the messages that are still waiting take memory.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::io::{self, Write};

use postlude_core::Instant;
use postlude_core::trace::{Event, Kind};

use super::json::{Escaped, Micros, Slice};

/// Events are at least this many nanoseconds apart, which leaves room for a late post before each.
const GAP: u64 = 4;
/// Beyond this many arrows with one end, the older half are given up. A message that is discarded,
/// or is in a second mailbox, never gets its other end.
const MOST_LOOSE_ENDS: usize = 1 << 17;

/// Writes a timeline of events that a backend has the times and threads of, as a simulator does.
/// A `T` tells threads apart. Applications use `Timeline`.
#[cfg_attr(postlude_docs, doc(cfg(feature = "timeline")))]
pub struct TimelineWriter<W, T> {
    /// After an error, nothing more is written.
    file: io::Result<W>,
    now: u64,
    rows: HashMap<Track<T>, Row>,
    streams: usize,
    /// The arrows of which one end has been seen, by mailbox and sequence.
    loose_ends: HashMap<(usize, u32), End>,
    arrows: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track<T> {
    Thread(T),
    Stream(usize),
}

#[derive(Default)]
struct Row {
    number: usize,
    /// When a stream's last operation ended.
    free_from: u64,
    /// The mailboxes whose handlers a thread is in. One may poll another dispatcher.
    calling: Vec<usize>,
}

#[derive(Clone, Copy)]
struct End {
    arrow: u64,
    time: u64,
    is_post: bool,
}

impl<W: Write, T: Copy + Eq + Hash> TimelineWriter<W, T> {
    /// Begins the timeline of a program that has this `title`.
    pub fn new(mut file: W, title: &str) -> Self {
        let opening = format!(
            r#"[{{"ph":"M","pid":1,"name":"process_name","args":{{"name":"{}"}}}}"#,
            Escaped(title)
        );
        let file = file.write_all(opening.as_bytes()).map(|()| file);
        let (rows, loose_ends) = (HashMap::new(), HashMap::new());
        Self { file, now: 0, rows, streams: 0, loose_ends, arrows: 0 }
    }

    /// Adds an event that happened on `thread`, whose `name` is asked for once.
    pub fn record(
        &mut self,
        event: &Event,
        time: Instant,
        thread: T,
        name: impl FnOnce() -> String,
    ) {
        // The last nanoseconds are left for the gaps.
        self.now = time.as_nanos().min(u64::MAX / 2).max(self.now + GAP);
        let (now, here) = (self.now, Track::Thread(thread));
        let row = self.row(here, name);
        let (number, is_in_call) = (row.number, row.calling.last() == Some(&event.mailbox));
        match event.kind {
            Kind::Start => row.calling.push(event.mailbox),
            Kind::End | Kind::Panic if is_in_call => {
                row.calling.pop();
                self.write(format_args!(r#""ph":"E","tid":{number},"ts":{}"#, Micros(now)));
            }
            _ => {}
        }
        let mark = |verb| Slice::new(verb, event.handler, now).lasting(1);
        let slice = match event.kind {
            Kind::Post => self.leaving(event, mark("post to ")),
            Kind::Complete => self.leaving(event, mark("complete to ")),
            Kind::Submit => self.leaving(event, mark("submit ")),
            Kind::Refuse(_) => mark("refused by "),
            Kind::Overdue => mark("overdue: "),
            Kind::Start => {
                let arrow = self.pair(event, false).map(|end| (end.arrow, "flow_in"));
                Slice { arrow, ..Slice::new("", event.handler, now) }
            }
            Kind::Panic => Slice { time: now + 1, ..mark("panic in ") },
            Kind::Retire => return self.retire(event),
            _ => return,
        };
        self.write(format_args!(r#""tid":{number},{slice}"#));
    }

    /// Ends the file.
    ///
    /// # Errors
    ///
    /// The first that there was in writing it.
    pub fn finish(self) -> io::Result<()> {
        let mut file = self.file?;
        file.write_all(b"]\n").and_then(|()| file.flush())
    }

    /// A post can be reported after its call has started. It is then drawn just before the call.
    fn leaving<'a>(&mut self, event: &Event, slice: Slice<'a>) -> Slice<'a> {
        let Some(end) = self.pair(event, true) else { return slice };
        Slice { time: end.time - GAP / 2, arrow: Some((end.arrow, "flow_out")), ..slice }
    }

    /// The end of this message's arrow that was seen first, which may be this one.
    fn pair(&mut self, event: &Event, is_post: bool) -> Option<End> {
        let message = (event.mailbox, event.sequence?);
        // One of the same kind was left by an earlier mailbox with this id.
        self.loose_ends.remove(&message).filter(|end| end.is_post != is_post).or_else(|| {
            if self.loose_ends.len() == MOST_LOOSE_ENDS {
                let oldest = self.arrows - MOST_LOOSE_ENDS as u64 / 2;
                self.loose_ends.retain(|_, end| end.arrow > oldest);
            }
            self.arrows += 1;
            let end = End { arrow: self.arrows, time: self.now, is_post };
            self.loose_ends.insert(message, end);
            Some(end)
        })
    }

    /// Draws an operation from when it was first in its stream until the host saw it end.
    fn retire(&mut self, event: &Event) {
        let Some(submitted) = self.pair(event, false) else { return };
        let (track, streams, end) = (Track::Stream(event.mailbox), self.streams, self.now + 1);
        self.streams += usize::from(!self.rows.contains_key(&track));
        let row = self.row(track, || format!("stream-{streams}"));
        let start = std::mem::replace(&mut row.free_from, end).max(submitted.time);
        let (number, arrow) = (row.number, Some((submitted.arrow, "flow_in")));
        let slice = Slice { arrow, ..Slice::new("", event.handler, start).lasting(end - start) };
        self.write(format_args!(r#""tid":{number},{slice}"#));
    }

    fn row(&mut self, track: Track<T>, name: impl FnOnce() -> String) -> &mut Row {
        let number = self.rows.len() + 2;
        if !self.rows.contains_key(&track) {
            self.write(format_args!(
                r#""ph":"M","tid":{number},"name":"thread_name","args":{{"name":"{}"}}"#,
                Escaped(&name())
            ));
        }
        self.rows.entry(track).or_insert_with(|| Row { number, ..Row::default() })
    }

    fn write(&mut self, fields: fmt::Arguments) {
        if let Ok(file) = &mut self.file
            && let Err(error) = write!(file, ",\n{{\"pid\":1,{fields}}}")
        {
            self.file = Err(error);
        }
    }
}

impl<W, T> fmt::Debug for TimelineWriter<W, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TimelineWriter").field("rows", &self.rows.len()).finish_non_exhaustive()
    }
}

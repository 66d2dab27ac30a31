//! `--trace`: the trace hook's events as a JSON timeline that Perfetto opens.
//!
//! Each thread and each stream has a row, and an arrow leads from each post to its call. Events are
//! written as they come, so only the messages that are still waiting take memory.

use std::collections::HashMap;
use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Instant;

use postlude::trace::{self, Event, Kind};

/// Events are at least this many nanoseconds apart, which leaves room for a late post before each.
const GAP: u64 = 4;

static TIMELINE: Mutex<Option<Timeline<BufWriter<File>>>> = Mutex::new(None);

fn timeline() -> MutexGuard<'static, Option<Timeline<BufWriter<File>>>> {
    TIMELINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records the whole program's events in a new file, until [`finish`].
pub fn start(path: &Path) -> io::Result<()> {
    *timeline() = Some(Timeline::new(BufWriter::new(File::create(path)?)));
    trace::set_hook(|event| timeline().iter_mut().for_each(|timeline| timeline.record(event)));
    Ok(())
}

/// Ends the file, if there is one, and returns the first error in writing it.
pub fn finish() -> io::Result<()> {
    timeline().take().map_or(Ok(()), Timeline::finish)
}

pub struct Timeline<W> {
    /// After an error, nothing more is written.
    file: io::Result<W>,
    origin: Instant,
    now: u64,
    rows: HashMap<Track, Row>,
    /// The arrows of which one end has been seen, by mailbox and sequence.
    loose_ends: HashMap<(usize, u32), End>,
    arrows: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Thread(ThreadId),
    Stream(usize),
}

struct Row {
    number: usize,
    /// When a stream's last operation ended.
    free_from: u64,
    /// The mailbox whose handler a thread is in.
    calling: Option<usize>,
}

#[derive(Clone, Copy)]
struct End {
    arrow: u64,
    time: u64,
}

impl<W: Write> Timeline<W> {
    pub fn new(mut file: W) -> Self {
        let opening = r#"[{"ph":"M","pid":1,"name":"process_name","args":{"name":"scan"}}"#;
        Self {
            file: file.write_all(opening.as_bytes()).map(|()| file),
            origin: Instant::now(),
            now: 0,
            rows: HashMap::new(),
            loose_ends: HashMap::new(),
            arrows: 0,
        }
    }

    pub fn record(&mut self, event: &Event) {
        self.now = (self.origin.elapsed().as_nanos() as u64).max(self.now + GAP);
        let (now, here) = (self.now, Track::Thread(thread::current().id()));
        let mark = |verb| Slice::new(verb, event.handler, now).lasting(1);
        let slice = match event.kind {
            Kind::Post => self.leaving(event, mark("post to ")),
            Kind::Complete => self.leaving(event, mark("complete to ")),
            Kind::Submit => self.leaving(event, mark("submit ")),
            Kind::Refuse(_) => mark("refused by "),
            Kind::Start => {
                self.row(here).calling = Some(event.mailbox);
                let arrow = self.pair(event).map(|end| (end.arrow, "flow_in"));
                Slice { arrow, ..Slice::new("", event.handler, now) }
            }
            Kind::End => return self.end_call(here, event),
            Kind::Panic => {
                self.end_call(here, event);
                Slice::new("panic in ", event.handler, now + 1).lasting(1)
            }
            Kind::Retire => return self.retire(event),
            _ => return,
        };
        self.draw(here, &slice);
    }

    pub fn finish(self) -> io::Result<()> {
        let mut file = self.file?;
        file.write_all(b"]\n").and_then(|()| file.flush())
    }

    /// A post can be reported after its call has started. It is then drawn just before the call.
    fn leaving<'a>(&mut self, event: &Event, slice: Slice<'a>) -> Slice<'a> {
        let Some(end) = self.pair(event) else { return slice };
        Slice { time: end.time - GAP / 2, arrow: Some((end.arrow, "flow_out")), ..slice }
    }

    /// The end of this message's arrow that was seen first, which may be this one.
    fn pair(&mut self, event: &Event) -> Option<End> {
        let message = (event.mailbox, event.sequence?);
        self.loose_ends.remove(&message).or_else(|| {
            self.arrows += 1;
            let end = End { arrow: self.arrows, time: self.now };
            self.loose_ends.insert(message, end);
            Some(end)
        })
    }

    fn end_call(&mut self, track: Track, event: &Event) {
        let row = self.row(track);
        if row.calling.take_if(|mailbox| *mailbox == event.mailbox).is_some() {
            let (row, now) = (row.number, Micros(self.now));
            self.write(format_args!(r#""ph":"E","tid":{row},"ts":{now}"#));
        }
    }

    /// Draws an operation from when it was first in its stream until the host saw it end.
    fn retire(&mut self, event: &Event) {
        let Some(submitted) = self.pair(event) else { return };
        let (stream, end) = (Track::Stream(event.mailbox), self.now + 1);
        let start = std::mem::replace(&mut self.row(stream).free_from, end).max(submitted.time);
        let slice = Slice::new("", event.handler, start).lasting(end - start);
        self.draw(stream, &Slice { arrow: Some((submitted.arrow, "flow_in")), ..slice });
    }

    fn row(&mut self, track: Track) -> &mut Row {
        let number = self.rows.len() + 2;
        if !self.rows.contains_key(&track) {
            let streams = self.rows.keys().filter(|row| matches!(row, Track::Stream(_))).count();
            let name = match track {
                Track::Thread(_) => thread::current().name().unwrap_or("thread").to_owned(),
                Track::Stream(_) => format!("stream-{streams}"),
            };
            let name = Escaped(&name);
            self.write(format_args!(
                r#""ph":"M","tid":{number},"name":"thread_name","args":{{"name":"{name}"}}"#
            ));
        }
        self.rows.entry(track).or_insert(Row { number, free_from: 0, calling: None })
    }

    fn draw(&mut self, track: Track, slice: &Slice) {
        let row = self.row(track).number;
        self.write(format_args!(r#""tid":{row},{slice}"#));
    }

    fn write(&mut self, fields: fmt::Arguments) {
        if let Ok(file) = &mut self.file
            && let Err(error) = write!(file, ",\n{{\"pid\":1,{fields}}}")
        {
            self.file = Err(error);
        }
    }
}

/// A box on a row. One with no duration stays open until its call ends.
struct Slice<'a> {
    verb: &'static str,
    name: &'a str,
    time: u64,
    duration: Option<u64>,
    /// The arrow's number, and which end of it this is.
    arrow: Option<(u64, &'static str)>,
}

impl<'a> Slice<'a> {
    fn new(verb: &'static str, name: &'a str, time: u64) -> Self {
        Self { verb, name, time, duration: None, arrow: None }
    }

    fn lasting(self, duration: u64) -> Self {
        Self { duration: Some(duration), ..self }
    }
}

impl fmt::Display for Slice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#""name":"{}{}","ts":{}"#, self.verb, Escaped(self.name), Micros(self.time))?;
        match self.duration {
            Some(duration) => write!(f, r#","ph":"X","dur":{}"#, Micros(duration))?,
            None => f.write_str(r#","ph":"B""#)?,
        }
        self.arrow.map_or(Ok(()), |(arrow, end)| write!(f, r#","bind_id":{arrow},"{end}":true"#))
    }
}

/// Nanoseconds, in the format's unit.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// The inside of a JSON string.
struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '"' | '\\' | '\0'..' ' => write!(f, "\\u{:04x}", u32::from(character)),
            _ => f.write_char(character),
        })
    }
}

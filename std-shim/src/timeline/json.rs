//! The pieces of the Trace Event format that a timeline uses.

use std::fmt::{self, Write};

/// A box on a row. One with no duration stays open until its call ends.
pub(super) struct Slice<'a> {
    pub(super) verb: &'static str,
    pub(super) name: &'a str,
    pub(super) time: u64,
    pub(super) duration: Option<u64>,
    /// The arrow's number, and which end of it this is.
    pub(super) arrow: Option<(u64, &'static str)>,
}

impl<'a> Slice<'a> {
    pub(super) fn new(verb: &'static str, name: &'a str, time: u64) -> Self {
        Self { verb, name, time, duration: None, arrow: None }
    }

    pub(super) fn lasting(self, duration: u64) -> Self {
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
pub(super) struct Micros(pub(super) u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// The inside of a JSON string.
pub(super) struct Escaped<'a>(pub(super) &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '"' | '\\' | '\0'..' ' => write!(f, "\\u{:04x}", u32::from(character)),
            _ => f.write_char(character),
        })
    }
}

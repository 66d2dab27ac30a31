//! A progress bar on standard error, if that is a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const REDRAW_EVERY: Duration = Duration::from_millis(100);
const WIDTH: usize = 24;

/// The bar follows the file being read, since the size of the whole job is not known ahead.
pub struct Progress {
    /// `None` if there is no terminal.
    next_draw: Option<Instant>,
    shown: bool,
    files: u64,
    bytes: u64,
    file_start: u64,
    file_size: u64,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            next_draw: io::stderr().is_terminal().then(Instant::now),
            shown: false,
            files: 0,
            bytes: 0,
            file_start: 0,
            file_size: 0,
        }
    }

    /// A size of zero means that it is unknown.
    pub fn start_file(&mut self, size: u64) {
        self.files += 1;
        self.file_start = self.bytes;
        self.file_size = size;
    }

    pub fn advance(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
        if self.next_draw.is_none_or(|time| Instant::now() < time) {
            return;
        }
        self.next_draw = Some(Instant::now() + REDRAW_EVERY);
        self.shown = true;

        let done = u128::from(self.bytes - self.file_start) * WIDTH as u128;
        let filled = done.checked_div(self.file_size.into()).unwrap_or(0);
        let bar = "#".repeat(filled.min(WIDTH as u128) as usize);
        let (file, mebibytes) = (self.files, self.bytes >> 20);
        draw(&format!("[{bar:-<WIDTH$}] file {file}, {mebibytes} MiB read"));
    }

    /// Makes way for a line of output.
    pub fn clear(&mut self) {
        if std::mem::take(&mut self.shown) {
            draw("");
        }
    }
}

fn draw(text: &str) {
    // The scan is worth finishing even if the terminal has gone.
    let _ = io::stderr().write_all(format!("\r\x1b[K{text}").as_bytes());
}

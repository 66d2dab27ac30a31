//! Rows on standard output, and everything else on standard error.

use std::fmt::{self, Display};
use std::io::{self, StdoutLock, Write};
use std::path::Path;

use crate::entropy::Summary;
use crate::escape::Escaped;
use crate::progress::Progress;

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("scan: {text}\n").as_bytes());
}

pub struct Output {
    pub progress: Progress,
    rows: StdoutLock<'static>,
    totals: Totals,
}

impl Output {
    pub fn new() -> Self {
        Self { progress: Progress::new(), rows: io::stdout().lock(), totals: Totals::default() }
    }

    pub fn row(&mut self, summary: Summary, path: &Path) -> io::Result<()> {
        self.totals.files += 1;
        self.totals.bytes += summary.bytes;
        self.progress.clear();
        writeln!(self.rows, "{summary}\t{}", Escaped(path))
            .map_err(|cause| io::Error::new(cause.kind(), format!("standard output: {cause}")))
    }

    pub fn failure(&mut self, path: &Path, cause: &io::Error) {
        self.totals.failed += 1;
        self.progress.clear();
        note(format_args!("{}: {cause}", Escaped(path)));
    }

    pub fn skip(&mut self) {
        self.totals.skipped += 1;
    }

    pub fn finish(mut self) -> Totals {
        self.progress.clear();
        self.totals
    }
}

#[derive(Default)]
pub struct Totals {
    files: u64,
    bytes: u64,
    skipped: u64,
    pub failed: u64,
}

impl Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { files, bytes, skipped, failed } = self;
        write!(f, "{files} files, {bytes} bytes, {failed} unreadable, ")?;
        write!(f, "{skipped} links or special files skipped")
    }
}

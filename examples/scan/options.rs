//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use lexopt::prelude::*;

pub const HELP: &str = "\
Usage: scan [--workers N] [--backend threads|cuda] [--trace FILE] [PATH...]

Prints ENTROPY<TAB>BYTES<TAB>PATH for each file, with entropy in bits a byte.
`-` is standard input. With no path, postlude's own sources are scanned.

Directories are walked in sorted order. Symbolic links and special files are read
when named as arguments, and skipped when met inside a directory. In a printed path,
backslashes, control characters and bytes that are not UTF-8 are escaped.

  --workers N    count on N threads (default: one a CPU)
  --backend B    count on `threads` (the default), or on the first GPU with `cuda`
  --trace FILE   write a timeline to FILE, for Perfetto to open

The exit status is 1 if anything could not be read or counted, and 2 for a bad option.
";

#[derive(Default)]
pub struct Options {
    pub help: bool,
    pub workers: Option<NonZeroUsize>,
    pub cuda: bool,
    pub trace: Option<PathBuf>,
    pub paths: Vec<PathBuf>,
}

impl Options {
    pub fn from_env() -> Result<Self, lexopt::Error> {
        let mut options = Self::default();
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("help") | Short('h') => options.help = true,
                Long("workers") => options.workers = Some(parser.value()?.parse_with(workers)?),
                Long("backend") => options.cuda = parser.value()?.parse_with(is_cuda)?,
                Long("trace") => options.trace = Some(parser.value()?.into()),
                Value(path) => options.paths.push(path.into()),
                _ => return Err(argument.unexpected()),
            }
        }
        Ok(options)
    }
}

fn is_cuda(text: &str) -> Result<bool, &'static str> {
    match text {
        "threads" => Ok(false),
        "cuda" => Ok(true),
        _ => Err("--backend takes `threads` or `cuda`"),
    }
}

fn workers(text: &str) -> Result<NonZeroUsize, &'static str> {
    let count = text.parse().ok().filter(|n: &NonZeroUsize| n.get() <= 256);
    count.ok_or("--workers takes a number from 1 to 256")
}

//! Measures postlude beside its peers in one interleaved run.
//!
//! `docs/performance.md` describes the method, and `--help` the options.

mod budget;
mod case;
mod contenders;
mod harness;
mod options;
mod report;
mod scaling;
mod scenarios;
mod tally;

use std::io::{self, Write};
use std::process::ExitCode;

use options::Options;
use scaling::Steps;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

fn main() -> ExitCode {
    let outcome = match Options::from_env() {
        Ok(Some(options)) => run(&options),
        Ok(None) => print(options::HELP),
        Err(error) => {
            eprintln!("postlude-bench: {error}; try --help");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("postlude-bench: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Result<()> {
    if cfg!(debug_assertions) {
        eprintln!("postlude-bench: this is a debug build; for real figures use --release");
    }
    let cases = options.scaling.as_ref().map_or_else(contenders::all, Steps::cases);
    let mut rows = harness::measure(&options.select(cases)?, &options.plan)?;
    print(&match (&options.scaling, options.tsv) {
        (None, false) => report::table(&rows),
        (None, true) => report::tsv(&rows),
        (Some(steps), false) => steps.table(&rows),
        (Some(steps), true) => {
            steps.name(&mut rows);
            report::tsv(&rows)
        }
    })
}

fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

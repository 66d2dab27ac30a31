//! Runs postlude's firmware under QEMU, and measures it. `.ci/firmware` and `.ci/footprint` call it.

mod budget;
mod coverage;
mod footprint;
mod image;
mod instruction;
mod qemu;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lexopt::prelude::*;

use qemu::{Board, Hung, Machine};

const USAGE: &str = "\
usage: postlude-qemu run BOARD PROGRAM [--argument N] [--harts N] [--seconds N]
       postlude-qemu storm BOARD PROGRAM --argument ROUNDS [--seconds N]
       postlude-qemu footprint DIRECTORY BUDGET
BOARD is microbit, mps2-an385 or virt. The status is 1 for a failure, and 124 for a hang.";

fn main() -> ExitCode {
    let Err(error) = run() else {
        return ExitCode::SUCCESS;
    };
    eprintln!("postlude-qemu: {error:#}");
    ExitCode::from(if error.is::<Hung>() { 124 } else { 1 })
}

fn run() -> Result<()> {
    let mut arguments = lexopt::Parser::from_env();
    let mut word = || arguments.value().context(USAGE);
    let (command, first, second) = (word()?.string()?, word()?, PathBuf::from(word()?));
    if command == "footprint" {
        return footprint::report(first.as_ref(), &second);
    }

    let mut machine = Machine::new(first.parse::<Board>()?, second);
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("argument") => machine.argument = arguments.value()?.parse()?,
            Long("harts") => machine.harts = arguments.value()?.parse()?,
            Long("seconds") => machine.limit = Duration::from_secs(arguments.value()?.parse()?),
            other => bail!("{}\n{USAGE}", other.unexpected()),
        }
    }
    match command.as_str() {
        "run" => machine.run(|line| println!("{line}")),
        "storm" => coverage::report(machine),
        _ => bail!(USAGE),
    }
}

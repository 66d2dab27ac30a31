//! Runs postlude's firmware under QEMU, and measures it. `.ci/firmware` and `.ci/footprint` call
//! it.

mod budget;
mod coverage;
mod footprint;
mod image;
mod instruction;
mod profile;
mod programs;
mod qemu;
mod recording;
mod trace;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lexopt::{Parser, prelude::*};

use programs::{POSTLUDE, Program};
use qemu::{Board, Hung, Machine};

const USAGE: &str = "\
usage: postlude-qemu run BOARD PROGRAM [--argument N] [--harts N] [--seconds N]
       postlude-qemu storm BOARD PROGRAM --argument ROUNDS [--seconds N]
       postlude-qemu builds [NAME...]
       postlude-qemu footprint DIRECTORY BUDGET [NAME...]
       postlude-qemu profile DIRECTORY NAME [--contender WHO] [--addresses]
BOARD is microbit, mps2-an385 or virt. NAME is a program of tests/footprint, such as timer or
m0/timer, and DIRECTORY is Cargo's target directory. The status is 1 for a failure, and 124 for a hang.";

fn main() -> ExitCode {
    let Err(error) = run() else {
        return ExitCode::SUCCESS;
    };
    eprintln!("postlude-qemu: {error:#}");
    ExitCode::from(if error.is::<Hung>() { 124 } else { 1 })
}

fn run() -> Result<()> {
    let arguments = &mut Parser::from_env();
    match word(arguments)?.string()?.as_str() {
        "run" => machine(arguments)?.run(|line| println!("{line}")),
        "storm" => coverage::report(machine(arguments)?),
        "builds" => selection(arguments).map(|programs| programs::print_builds(&programs)),
        "footprint" => {
            let (directory, budget) = (word(arguments)?, word(arguments)?);
            footprint::report(directory.as_ref(), budget.as_ref(), &selection(arguments)?)
        }
        "profile" => profile(arguments),
        _ => bail!(USAGE),
    }
}

fn word(arguments: &mut Parser) -> Result<OsString> {
    arguments.value().context(USAGE)
}

fn selection(arguments: &mut Parser) -> Result<Vec<Program>> {
    let names: Result<Vec<_>, _> = arguments.raw_args()?.map(ValueExt::string).collect();
    Program::select(&names?)
}

fn machine(arguments: &mut Parser) -> Result<Machine> {
    let board = word(arguments)?.parse::<Board>()?;
    let mut machine = Machine::new(board, word(arguments)?.into());
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("argument") => machine.argument = arguments.value()?.parse()?,
            Long("harts") => machine.harts = arguments.value()?.parse()?,
            Long("seconds") => machine.limit = Duration::from_secs(arguments.value()?.parse()?),
            other => bail!("{}\n{USAGE}", other.unexpected()),
        }
    }
    Ok(machine)
}

fn profile(arguments: &mut Parser) -> Result<()> {
    let directory = PathBuf::from(word(arguments)?);
    let program = Program::named(&word(arguments)?.string()?)?;
    let (mut contender, mut addresses) = (POSTLUDE.to_owned(), false);
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("contender") => contender = arguments.value()?.string()?,
            Long("addresses") => addresses = true,
            other => bail!("{}\n{USAGE}", other.unexpected()),
        }
    }
    profile::report(&directory, program, &contender, addresses)
}

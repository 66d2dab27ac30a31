//! The command line.

use std::num::{NonZeroU64, NonZeroUsize};
use std::thread;

use lexopt::prelude::*;

use crate::Result;
use crate::budget::Budget;
use crate::case::Case;
use crate::harness::Plan;
use crate::scaling::Steps;

pub const HELP: &str = "\
Usage: postlude-bench [OPTIONS]

  --quick            fewer and shorter samples
  --tsv              print scenario, contender, median, min and max, in nanoseconds
  --scenario A,B     run only these scenarios
  --contender A,B    run only these contenders
  --samples N        take N samples of each row
  --operations N     do N operations a sample however long they take (for profilers)
  --scaling[=N]      instead, run mesh-1us and mesh on 1, 2, 4... workers, up to N or one a CPU
";

pub struct Options {
    pub plan: Plan,
    pub tsv: bool,
    pub scaling: Option<Steps>,
    scenarios: Vec<String>,
    contenders: Vec<String>,
}

impl Options {
    /// Returns `None` if the user asked for help.
    pub fn from_env() -> Result<Option<Self>> {
        let mut options = Self {
            plan: Plan::FULL,
            tsv: false,
            scaling: None,
            scenarios: Vec::new(),
            contenders: Vec::new(),
        };
        let (mut samples, mut operations) = (None::<NonZeroUsize>, None::<NonZeroU64>);
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Long("quick") => options.plan = Plan::QUICK,
                Long("tsv") => options.tsv = true,
                Long("scenario") => options.scenarios.extend(list(&mut parser)?),
                Long("contender") => options.contenders.extend(list(&mut parser)?),
                Long("samples") => samples = Some(parser.value()?.parse()?),
                Long("operations") => operations = Some(parser.value()?.parse()?),
                Long("scaling") => {
                    let most: NonZeroUsize = match parser.optional_value() {
                        Some(most) => most.parse()?,
                        None => thread::available_parallelism()?,
                    };
                    options.scaling = Some(Steps::up_to(most.get()));
                }
                Long("help") | Short('h') => return Ok(None),
                _ => return Err(argument.unexpected().into()),
            }
        }
        options.plan.samples = samples.map_or(options.plan.samples, NonZeroUsize::get);
        if let Some(operations) = operations {
            options.plan.budget = Budget::Operations(operations.get());
        }
        Ok(Some(options))
    }

    /// Keeps the cases that the filters name.
    pub fn select(&self, mut cases: Vec<Case>) -> Result<Vec<Case>> {
        let scenarios = cases.iter().map(|case| case.scenario.name);
        check_names("scenario", &self.scenarios, scenarios)?;
        let contenders = cases.iter().map(|case| case.contender);
        check_names("contender", &self.contenders, contenders)?;

        let admits =
            |filter: &[String], name| filter.is_empty() || filter.iter().any(|f| f == name);
        cases.retain(|case| {
            admits(&self.scenarios, case.scenario.name) && admits(&self.contenders, case.contender)
        });
        if cases.is_empty() {
            return Err("none of those contenders takes part in those scenarios".into());
        }
        Ok(cases)
    }
}

fn list(parser: &mut lexopt::Parser) -> Result<Vec<String>> {
    let names = parser.value()?.string()?;
    Ok(names.split(',').map(str::to_owned).collect())
}

fn check_names<'a>(
    kind: &str,
    wanted: &[String],
    known: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let mut known: Vec<_> = known.collect();
    known.sort_unstable();
    known.dedup();
    match wanted.iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(format!("no {kind} {name:?}; there are {}", known.join(", ")).into()),
        None => Ok(()),
    }
}

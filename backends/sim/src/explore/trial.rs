//! Running the test once, and turning a failure into a counterexample.

use std::cell::RefCell;
use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;

use postlude_core::backend::direct;

use super::panics::{self, Failed};
use super::shrink::{Replay, shrink};
use super::{Counterexample, Pulse};
use crate::Sim;
use crate::schedule::{Log, Plan, Rules, Script};
use crate::world::{Exploration, World};

pub(super) struct Trials<F> {
    pub(super) test: F,
    pub(super) rules: Arc<Rules>,
    pub(super) sources: usize,
    pub(super) pulse: Arc<Pulse>,
    /// The names in the rules that nothing has gone by yet.
    pub(super) unmet: Vec<&'static str>,
}

struct Trial {
    failed: Option<Failed>,
    script: Script,
    steps: u64,
    log: Option<Log>,
}

impl Trial {
    fn fails_like(&self, failed: &Failed) -> bool {
        self.failed.as_ref().is_some_and(|own| own.is_like(failed))
    }
}

impl<F: FnMut(&Sim) -> Result<(), Box<dyn Error>>> Trials<F> {
    /// Tells of the first seed that fails: at once, in case a later run gets stuck, and again when
    /// it has been cut down.
    pub(super) fn explore(
        &mut self,
        seeds: impl Iterator<Item = u64>,
        tell: impl Fn(Counterexample),
    ) {
        for seed in seeds {
            self.pulse.begin(seed);
            let trial = self.run(Plan::of_seed(seed, self.rules.clone()), false);
            if let Some(failed) = trial.failed {
                tell(Counterexample::of(seed, &failed));
                return tell(self.cut_down(seed, &failed, trial.script));
            }
        }
    }

    fn cut_down(&mut self, seed: u64, failed: &Failed, script: Script) -> Counterexample {
        let script = shrink(script, |script| {
            self.pulse.begin(seed);
            let trial = self.run(Plan::of_script(script, self.rules.clone()), false);
            Replay { steps: trial.steps, failing: trial.fails_like(failed).then_some(trial.script) }
        });
        match self.run(Plan::of_script(&script, self.rules.clone()), true) {
            Trial { failed: Some(again), log: Some(log), script, .. } if again.is_like(failed) => {
                Counterexample::of(seed, &again).with_steps(log, script.len())
            }
            _ => Counterexample::of(seed, failed).unrepeatable(),
        }
    }

    /// A run that `is_recorded` also lets its panics be printed.
    fn run(&mut self, plan: Plan, is_recorded: bool) -> Trial {
        let (plan, log) = (RefCell::new(plan), is_recorded.then(RefCell::default));
        let exploration = Exploration { plan, log, pulse: self.pulse.clone() };
        let world = Rc::new(World::new(Some(exploration)));
        let failed = panics::catch(!is_recorded, || {
            direct(&*world, || {
                let sim = Sim::in_world(world.clone(), self.sources)
                    .map_err(|cause| format!("cannot make the simulator: {cause}"))?;
                let result = (self.test)(&sim)
                    .map_err(|error| format!("the test returned an error: {error}"));
                result.inspect_err(|_| world.fail_with_error())
            })
        });
        self.unmet
            .retain(|name| world.exploration.iter().all(|it| !it.plan.borrow().has_met(name)));
        let (script, log) = world.exploration.as_ref().map(Exploration::take).unwrap_or_default();
        Trial { failed, script, steps: world.steps(), log }
    }
}

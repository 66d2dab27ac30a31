//! `--scaling`: the mesh on more and more workers.

use std::iter::successors;

use crate::Result;
use crate::budget::Budget;
use crate::case::{Case, Sample, Scenario};
use crate::contenders::{postlude_hops, tokio_hops};
use crate::harness::Row;
use crate::scenarios::MESH;
use crate::scenarios::hops::{Mesh, sample};

/// `mesh` with 1 µs of work a hop.
static MESH_1US: Scenario = Scenario::new("mesh-1us");

/// The numbers of workers to try, from one upwards.
pub struct Steps(Vec<usize>);

impl Steps {
    /// Doubles, since every number up to a large machine's would take many minutes.
    pub fn up_to(most: usize) -> Self {
        let next = |&workers: &usize| (workers < most).then(|| most.min(workers.saturating_mul(2)));
        Self(successors(Some(1), next).collect())
    }

    /// A series of cases, one a step, for each scenario and contender.
    pub fn cases(&self) -> Vec<Case> {
        type Run = fn(Budget, usize) -> Result<Sample>;
        let series: [(_, _, Run); 4] = [
            (&MESH_1US, "postlude", sample::<postlude_hops::Handlers, Mesh<1>>),
            (&MESH_1US, "tokio", sample::<tokio_hops::Tasks, Mesh<1>>),
            (&MESH, "postlude", sample::<postlude_hops::Handlers, Mesh<0>>),
            (&MESH, "tokio", sample::<tokio_hops::Tasks, Mesh<0>>),
        ];
        let mut cases = Vec::new();
        for (scenario, contender, run) in series {
            for &workers in &self.0 {
                let run = Box::new(move |budget| run(budget, workers));
                cases.push(Case { scenario, contender, run });
            }
        }
        cases
    }

    /// Puts the number of workers in each scenario's name, as `mesh-2` has it.
    pub fn name(&self, rows: &mut [Row]) {
        for (row, workers) in rows.iter_mut().zip(self.0.iter().cycle()) {
            row.scenario += &format!("-{workers}");
        }
    }

    /// A table for people: a line for each step, with the contenders side by side.
    pub fn table(&self, rows: &[Row]) -> String {
        let scenarios = rows.chunk_by(|a, b| a.scenario == b.scenario);
        scenarios.map(|rows| self.scenario_table(rows)).collect::<Vec<_>>().join("\n")
    }

    fn scenario_table(&self, rows: &[Row]) -> String {
        let mut text = format!("{:<10}{:>8}", "scenario", "workers");
        for series in rows.chunks(self.0.len()) {
            text += &format!("{:>14}{:>10}", format!("{} ns", series[0].contender), "speed-up");
        }
        for (step, workers) in self.0.iter().enumerate() {
            text += &format!("\n{:<10}{workers:>8}", rows[0].scenario);
            for series in rows.chunks(self.0.len()) {
                let nanos = series[step].median;
                text += &format!("{nanos:>14.1}{:>9.2}x", series[0].median / nanos);
            }
        }
        text + "\n"
    }
}

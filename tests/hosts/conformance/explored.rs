//! The suite under an explorer, whose schedules must keep every guarantee that it checks.

use std::future::poll_fn;
use std::task::Poll;

use postlude::sim::{Explorer, SimThreadPool};
use postlude::*;
use postlude_conformance::{Case, Need, Rig, cases};

/// They ask for one runner's own order among equals, which is what an explorer varies.
const IN_PLAIN_ORDER: [&str; 2] =
    ["equal_priorities_take_turns_of_32", "the_length_of_a_turn_can_be_set"];

struct Pooled(SimThreadPool);

impl Rig for Pooled {
    runtime_rig!();

    fn send_runner(&self) -> Option<&Runner> {
        Some(self.0.runner())
    }

    fn run_until(&self, done: &mut dyn FnMut() -> bool) {
        let done = poll_fn(|_| if done() { Poll::Ready(()) } else { Poll::Pending });
        self.0.wait(done, crate::PATIENCE).unwrap();
    }
}

/// `POSTLUDE_EXPLORE_TIMES` multiplies the seeds.
fn explore_on(workers: usize) {
    let times = std::env::var("POSTLUDE_EXPLORE_TIMES").map_or(1, |it| it.parse().unwrap());
    let explorer = Explorer::new().seeds(0..8 * times).sources(Pooled::SOURCES);
    let suits = |case: &&Case<_>| {
        (workers == 1 || case.need != Some(Need::OneRunner)) && !IN_PLAIN_ORDER.contains(&case.name)
    };
    let failures = cases::<Pooled>().iter().filter(suits).filter_map(|case| {
        let (name, run) = (case.name, case.run);
        let found = explorer.find(move |sim| {
            sim.allow_panics();
            run(&Pooled(sim.thread_pool(workers)?));
            Ok(())
        });
        Some(format!("{name}: {}", found?))
    });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn every_case_passes_in_many_orders_on_one_worker() {
    explore_on(1);
}

#[test]
fn every_case_passes_in_many_orders_on_four_workers() {
    explore_on(4);
}

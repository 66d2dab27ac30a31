//! Work that fails on the pool, and shutdowns that no signal asked for.
//!
//! There is no `Fault::Full`: each mailbox has a slot for all that can be sent to it.

use postlude::Failure;
use postlude::sim::Fault;

use crate::client::End::*;
use crate::client::asks;
use crate::ms;
use crate::scene::{Life, Scene, explorer};

fn busy(options: &'static str) -> Scene {
    let clients = vec![asks(0, 6, 1), asks(0, 5, 0), asks(1000, 6, 1)];
    Scene { options, clients, ..Scene::default() }
}

fn assert_each_is_answered_or_failed(life: &Life) {
    life.assert_accounted_for();
    assert!(life.ends.iter().all(|end| matches!(end, Answered | Failed)), "{:?}", life.ends);
}

#[test]
fn a_count_or_a_summary_that_fails_costs_only_its_own_client() {
    let faults = explorer(200).inject(Fault::Failure(Failure::Abandoned));
    let seen = busy("--max-connections 2 --packets 1").explore(faults, |life| {
        life.assert_served();
        assert_each_is_answered_or_failed(life);
    });
    assert_eq!(seen, [[Answered, Failed]; 3]);
}

#[test]
fn a_count_that_panics_costs_only_its_own_client_and_is_in_the_report() {
    let faults = explorer(200).inject_into("count", Fault::Panic);
    let seen = busy("--max-connections 2 --packets 2").explore(faults, |life| {
        assert_each_is_answered_or_failed(life);
        let (failed, panicked) = (life.counters["failed"], life.report.totals.panicked);
        assert!(failed <= panicked && (failed == 0) == life.report.is_clean(), "{}", life.report);
    });
    assert_eq!(seen, [[Answered, Failed]; 3]);
}

#[test]
fn once_the_accumulator_has_panicked_it_exits_and_keeps_nobody_waiting() {
    let scene = Scene { may_die: true, ..busy("--max-connections 2 --packets 1") };
    let seen = scene.explore(explorer(100).inject_into("accumulate", Fault::Panic), |life| {
        if life.report.totals.panicked == 0 {
            life.assert_served();
        } else {
            assert!(
                life.has_died && life.stopped_at < ms(2000),
                "it ran for {:?}",
                life.stopped_at
            );
        }
    });
    assert!(seen[2].contains(&Answered) && seen[2].contains(&NotAccepted));
}

#[test]
fn a_shutdown_with_time_to_spare_is_as_clean_as_a_signals() {
    let faults = explorer(200).inject(Fault::Shutdown(ms(15_000)));
    let seen = busy("--max-connections 2 --packets 1").explore(faults, Life::assert_served);
    assert_eq!(seen, [[Answered, NotAccepted]; 3]);
}

#[test]
fn a_limit_that_passes_at_any_point_ends_in_a_report_that_is_true() {
    let faults = explorer(200).inject(Fault::Shutdown(ms(2)));
    let seen = busy("--max-connections 2 --packets 1").explore(faults, |life| {
        if life.report.is_clean() {
            life.assert_accounted_for();
        }
    });
    assert!(seen[0].contains(&Dropped));
}

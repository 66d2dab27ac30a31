//! Clients of every kind, with too few packets and places.

use crate::client::End::*;
use crate::client::{Step, asks, falls_silent, resets};
use crate::ms;
use crate::scene::{Life, Scene, explorer};

#[test]
fn clients_that_share_few_packets_each_get_their_own_answer() {
    for options in ["--max-connections 4 --packets 1", "--max-connections 4 --packets 3"] {
        let two_packets = vec![Step::Connect, Step::Send(17_000), Step::Finish];
        let clients = vec![asks(0, 3, 0), asks(0, 4, 1), asks(1, 0, 0), two_packets];
        let scene = Scene { options, clients, ..Scene::default() };
        scene.explore(explorer(100), |life| {
            life.assert_served();
            assert_eq!(life.ends, [Answered; 4]);
        });
    }
}

#[test]
fn a_place_is_refused_or_starts_clean_however_its_last_client_ended() {
    let options = "--max-connections 2 --packets 2 --idle-timeout 0.02";
    let clients = vec![
        resets(0, 2),
        falls_silent(0),
        asks(4, 2, 1),
        asks(12, 2, 0),
        asks(22, 1, 1),
        asks(500, 1, 0),
    ];
    let seen = Scene { options, clients, ..Scene::default() }.explore(explorer(200), |life| {
        life.assert_served();
        // Two late steps of its own make it idle.
        assert!(matches!(life.ends[5], Answered | Idle), "{:?}", life.ends);
    });
    assert!(seen[2].contains(&Answered) && seen[2].contains(&Refused), "{seen:?}");
}

#[test]
fn only_a_silent_client_is_called_idle_however_late_the_agent_is() {
    for lateness in [5, 200] {
        let options = "--max-connections 4 --packets 1 --idle-timeout 0.02";
        let clients = vec![falls_silent(0), asks(0, 3, 18), asks(0, 3, 0), asks(1, 2, 19)];
        let scene = Scene { options, clients, ..Scene::default() };
        let seen = scene.explore(explorer(100).lateness(ms(lateness)), Life::assert_served);
        assert_eq!(seen[..2], [&[Idle][..], &[Answered, Idle]]);
    }
}

#[test]
fn a_deadline_that_passes_at_any_point_spoils_no_other_answer() {
    for lateness in [10, 40] {
        let options = "--max-connections 2 --packets 1 --total-timeout 0.02";
        let clients = vec![
            asks(0, 30, 4),
            asks(0, 4, 4),
            asks(21, 3, 1),
            asks(30, 2, 0),
            asks(45, 2, 0),
            asks(2000, 0, 0),
        ];
        let scene = Scene { options, clients, ..Scene::default() };
        let seen = scene.explore(explorer(100).lateness(ms(lateness)), |life| {
            life.assert_served();
            assert_ne!(life.ends[5], Refused);
        });
        assert!(seen[1].starts_with(&[Answered, TooSlow]), "{seen:?}");
    }
}

#[test]
fn after_accept_has_failed_everyone_is_served() {
    let (options, clients) = ("--max-connections 2 --packets 1", vec![asks(0, 2, 1); 2]);
    let scene = Scene { options, clients, failed_accepts: 3, ..Scene::default() };
    scene.explore(explorer(50), |life| {
        life.assert_served();
        assert_eq!((&life.ends[..], life.counters["accept-errors"]), (&[Answered; 2][..], 3));
    });
}

#[test]
fn a_client_that_cannot_be_watched_is_told_so() {
    // Beside its two timers, which it has no use for here, the second client lacks 3, 2 or 1.
    for missing_sources in 3..=5 {
        let options = "--max-connections 2 --packets 1";
        let clients = vec![asks(0, 1, 100), asks(50, 1, 0), asks(500, 1, 0)];
        let scene = Scene { options, clients, missing_sources, ..Scene::default() };
        scene.explore(explorer(10), |life| {
            life.assert_served();
            assert_eq!(life.ends, [Answered, Failed, Answered]);
            assert_eq!(life.report.unfired_timers, 1, "only the drain timeout may be left");
        });
    }
}

//! Signals that come at any point of the clients' work.

use postlude::epoll::{SIGINT, SIGTERM};

use crate::client::End::*;
use crate::client::{asks, falls_silent, resets};
use crate::ms;
use crate::scene::{Scene, explorer};

const OPTIONS: &str = "--max-connections 4 --packets 1 --drain-timeout 2";

#[test]
fn one_signal_finishes_what_was_accepted_and_waits_no_longer() {
    let mut seen = Vec::new();
    for at in [0, 1, 3, 8] {
        let clients = vec![asks(0, 3, 0), asks(0, 4, 2), asks(2, 2, 0), resets(1, 3)];
        let signals = vec![(at, SIGTERM)];
        let scene = Scene { options: OPTIONS, clients, signals, ..Scene::default() };
        seen.extend(scene.explore(explorer(60), |life| {
            life.assert_clean();
            assert!(life.ends.iter().all(|end| matches!(end, Answered | NotAccepted | Left)));
            assert!(life.stopped_at < ms(500), "it stopped at {:?}", life.stopped_at);
        }));
    }
    assert!(seen.contains(&vec![Answered, NotAccepted]));
}

#[test]
fn the_drain_timeout_cuts_off_those_that_are_still_sending() {
    for lateness in [10, 50] {
        let options = "--max-connections 3 --packets 1 --drain-timeout 0.02";
        let clients = vec![falls_silent(0), asks(100, 6, 19), asks(100, 3, 39)];
        let scene = Scene { options, clients, signals: vec![(200, SIGINT)], ..Scene::default() };
        let seen = scene.explore(explorer(60).lateness(ms(lateness)), |life| {
            life.assert_clean();
            let waited = life.stopped_at - life.signals[0].0;
            assert!((ms(20)..ms(500)).contains(&waited), "it waited {waited:?}");
        });
        assert!(seen[0] == [CutOff] && seen[1].starts_with(&[Answered, CutOff]), "{seen:?}");
    }
}

#[test]
fn a_second_signal_cuts_the_wait_short_however_soon_it_comes() {
    for (first, second) in [(0, 0), (2, 0), (2, 1), (2, 8)] {
        let clients = vec![falls_silent(0), asks(0, 4, 1), asks(1, 3, 0), falls_silent(2)];
        // Two of one number might merge.
        let signals = vec![(first, SIGTERM), (second, SIGINT)];
        let scene = Scene { options: OPTIONS, clients, signals, ..Scene::default() };
        let seen = scene.explore(explorer(60), |life| {
            life.assert_clean();
            assert!(life.signals.iter().all(|&(_, lives)| lives));
            assert!(life.stopped_at < ms(500), "it stopped at {:?}", life.stopped_at);
        });
        assert!(seen[0].contains(&CutOff));
    }
}

#[test]
fn the_third_signal_kills_and_the_second_does_not() {
    let signals = vec![(50, SIGINT), (50, SIGINT), (0, SIGINT)];
    let scene =
        Scene { options: OPTIONS, clients: vec![falls_silent(0)], signals, ..Scene::default() };
    scene.explore(explorer(50), |life| {
        // It may have stopped before the third.
        let lives = Vec::from_iter(life.signals.iter().map(|&(_, lives)| lives));
        assert!(matches!(lives[..], [true, true] | [true, true, false]), "{lives:?}");
    });
}

#[test]
fn a_signal_while_accept_is_failing_still_stops_it_cleanly() {
    for at in [0, 50] {
        let (clients, signals) = (vec![asks(0, 1, 0); 2], vec![(at, SIGTERM)]);
        let scene =
            Scene { options: OPTIONS, clients, signals, failed_accepts: 2, ..Scene::default() };
        scene.explore(explorer(50), |life| {
            life.assert_clean();
            assert!(life.stopped_at < ms(500), "it stopped at {:?}", life.stopped_at);
        });
    }
}

//! `ship`'s handler under an explorer, with its reader and its server as outside threads.
#![cfg(target_os = "linux")]

#[allow(dead_code, reason = "only its `Line` is used, since its reads block")]
#[path = "../../../../examples/ship/reader.rs"]
mod reader;
#[path = "../../../../examples/ship/relp.rs"]
mod relp;
#[path = "../../../../examples/ship/sender.rs"]
mod sender;
mod server;
mod shipment;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use postlude::Failure;
use postlude::sim::{Explorer, Fault};
use server::Conduct::{self, *};
use shipment::{Shipment, TIMEOUT};

// These three are what the example's modules need of its `main.rs`.
type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

#[derive(Default)]
struct Progress {
    acknowledged: AtomicU64,
    total: OnceLock<u64>,
    is_signalled: AtomicBool,
}

fn warn(_: impl std::fmt::Display) {}

/// What the first connections meet. Later ones find a sound server.
const TROUBLES: [&[Conduct]; 7] = [
    &[],
    &[Down, Down],
    &[HangsUpAfter(0), HangsUpAfter(3), HangsUpAfter(2)],
    &[SilentAfter(0), SilentAfter(4)],
    &[Refuses(2), Refuses(5)],
    &[Backwards],
    &[HangsUpAfter(9), Down, SilentAfter(1), Backwards],
];

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// `POSTLUDE_EXPLORE_TIMES` multiplies the seeds.
fn explorer(lateness: Duration) -> Explorer {
    let times = std::env::var("POSTLUDE_EXPLORE_TIMES").map_or(1, |it| it.parse().unwrap());
    Explorer::new().seeds(0..20 * times).lateness(lateness).sources(8)
}

#[test]
fn every_line_arrives_in_order_whatever_the_server_does_at_first() {
    for (troubles, lateness) in TROUBLES.into_iter().flat_map(|it| [(it, ms(5)), (it, TIMEOUT)]) {
        explorer(lateness).inject_into("sender", Fault::Full).run(move |sim| {
            let end = Shipment { lines: 8, troubles, signal_at: None }.run(sim)?;
            assert!(end.has_succeeded && end.report.is_clean(), "{end:?}");
            Ok(())
        });
    }
}

#[test]
fn the_end_of_the_input_waits_for_lines_that_are_held_behind_a_full_window() {
    for troubles in [TROUBLES[1], TROUBLES[3]] {
        explorer(ms(50)).run(move |sim| {
            let end = Shipment { lines: sender::WINDOW as u64 + 6, troubles, signal_at: None }
                .run(sim)?;
            assert!(end.has_succeeded && end.report.is_clean(), "{end:?}");
            Ok(())
        });
    }
}

#[test]
fn a_signal_drains_a_sound_server_and_ends_in_time_with_any() {
    for troubles in TROUBLES {
        explorer(ms(5)).run(move |sim| {
            let at = ms(sim.choose(0..=12).pow(2));
            let end = Shipment { lines: 8, troubles, signal_at: Some(at) }.run(sim)?;
            assert!(end.took <= at + TIMEOUT + ms(5) * 6, "{end:?}");
            assert!(end.has_succeeded || !troubles.is_empty(), "{end:?}");
            Ok(())
        });
    }
}

#[test]
fn it_ends_and_claims_no_line_that_did_not_arrive_whatever_goes_wrong() {
    let faults = [Fault::Panic, Fault::Failure(Failure::Abandoned), Fault::Shutdown(TIMEOUT)];
    for (troubles, fault) in TROUBLES.into_iter().flat_map(|it| faults.map(|fault| (it, fault))) {
        explorer(ms(5))
            .inject(fault)
            .run(move |sim| Shipment { lines: 8, troubles, signal_at: None }.run(sim).map(drop));
    }
}

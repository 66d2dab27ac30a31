//! Each planted bug passes under `Sim::new`, is found by an explorer, and is found no more once it
//! is mended.

use postlude::Sim;
use postlude::sim::{Explorer, Fault};

use super::ms;
use super::planted::*;

/// The report must have each of `words`.
#[track_caller]
fn is_found(explorer: Explorer, test: Planted, words: &[&str]) {
    test(&Sim::new(), false).unwrap();
    let report = explorer.find(move |sim| test(sim, false)).expect("it was not found").to_string();
    assert!(words.iter().all(|word| report.contains(word)), "{report}");
    assert!(report.lines().count() <= 20, "{report}");
    explorer.run(move |sim| test(sim, true));
}

#[test]
fn a_stale_reply_that_is_taken_for_a_new_one_is_found() {
    is_found(Explorer::new(), stale_reply, &[r#"of "client", from "server"; it panics"#]);
}

#[test]
fn a_flush_that_races_shutdown_is_found() {
    let explorer = Explorer::new().inject(Fault::Shutdown(ms(1000)));
    is_found(explorer, flush_at_shutdown, &["a shutdown begins", r#""parser""#]);
}

#[test]
fn a_result_that_overtakes_its_announcement_is_found() {
    let words = [r#""foreman" pauses at a post"#, r#"of "ledger", from "worker"; it panics"#];
    is_found(Explorer::new(), result_before_announcement, &words);
}

#[test]
fn concurrent_messages_that_end_out_of_order_are_found() {
    is_found(Explorer::new(), chunks_out_of_order, &[r#""compress""#, r#"posts to "writer""#]);
}

#[test]
fn an_interrupt_that_lands_inside_a_call_is_found() {
    is_found(
        Explorer::new(),
        lost_interrupt,
        &[r#""meter" pauses at a post"#, r#"of "interrupt""#],
    );
}

#[test]
fn streams_that_race_are_found() {
    is_found(Explorer::new(), streams_with_no_wait, &["stream", r#"sends an outcome to "host""#]);
}

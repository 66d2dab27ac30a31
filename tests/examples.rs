//! The examples that teach: what each prints, and that it stays short enough to read at a sitting.

mod example;

use std::fs;
use std::path::Path;
use std::process::Command;

/// Runs an example on the default features.
fn output_of(name: &str) -> String {
    let output = Command::new(example::build(name, "threads")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_has_from_40_to_80_lines_and_opens_with_what_it_shows() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    for name in ["back_pressure", "batching", "retry", "state_machine", "supervision", "topic"] {
        let source = fs::read_to_string(folder.join(name).with_extension("rs")).unwrap();
        let lines = source.lines().count();
        assert!((40..=80).contains(&lines), "{name} has {lines} lines");
        assert!(source.starts_with("//! "), "{name} does not say what it shows");
    }
}

#[test]
fn hello_hears_back_about_each_line() {
    let expected = "\
        line 1 has 4 words\n\
        line 2 has 5 words\n\
        4 accepted, 4 handled, 0 discarded, 0 refused, 0 panicked, 0 leaked\n";
    assert_eq!(output_of("hello"), expected);
}

#[test]
fn retry_gets_its_answer_at_the_third_try() {
    let expected = "\
        asking, with a limit of 10ms\n\
        no answer in time\n\
        asking, with a limit of 100ms\n\
        no answer in time\n\
        asking, with a limit of 60s\n\
        the answer is 42\n\
        7 accepted, 7 handled, 0 discarded, 0 refused, 0 panicked, 0 leaked\n";
    assert_eq!(output_of("retry"), expected);
}

#[test]
fn batching_writes_when_full_when_due_and_at_shutdown() {
    let expected = "\
        full: [\"one\", \"two\", \"three\"]\n\
        due: [\"four\", \"an error\"]\n\
        stopping: [\"last words\"]\n\
        9 accepted, 9 handled, 0 discarded, 0 refused, 0 panicked, 0 leaked\n";
    assert_eq!(output_of("batching"), expected);
}

#[test]
fn back_pressure_stops_the_source_and_loses_nothing() {
    let stopped = "5 numbers are on their way, and 6 comes back: every slot is in use\n";
    let squares: String = (1..=8).map(|n| format!("printed {}\n", n * n)).collect();
    assert_eq!(output_of("back_pressure"), format!("{stopped}{squares}"));
}

#[test]
fn topic_lets_the_display_miss_readings_and_not_the_recorder() {
    let expected = "\
        20 reached 2, missed 0\n\
        21 reached 1, missed 1\n\
        22 reached 1, missed 1\n\
        23 went to nobody: every slot is in use\n\
        the display shows 20, and has missed 0\n\
        the display shows 23, and has missed 2\n\
        the recorder has [20, 21, 22, 23]\n\
        8 accepted, 8 handled, 0 discarded, 3 refused, 0 panicked, 0 leaked\n";
    assert_eq!(output_of("topic"), expected);
}

#[test]
fn supervision_restarts_once_and_then_tells_the_supervisor() {
    let expected = "\
        a fresh adder starts from 0\n\
        1 makes 1\n\
        2 makes 3\n\
        a fresh adder starts from 0\n\
        4 makes 4\n\
        the adder has gone: the handler panicked and was retired\n\
        7 accepted, 6 handled, 1 discarded, 0 refused, 2 panicked, 0 leaked\n";
    assert_eq!(output_of("supervision"), expected);
}

#[test]
fn state_machine_times_out_only_where_nobody_went_through() {
    let expected = "\
        Push -> Locked\n\
        Coin -> Unlocked\n\
        Push -> Locked\n\
        Coin -> Unlocked\n\
        TimedOut -> Locked\n\
        5 accepted, 5 handled, 0 discarded, 0 refused, 0 panicked, 0 leaked\n";
    assert_eq!(output_of("state_machine"), expected);
}

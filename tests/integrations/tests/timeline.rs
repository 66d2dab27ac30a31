//! Timelines: that of `scan --trace`, that of a schedule which failed, and their writer.

use std::collections::{BTreeSet, HashMap};
use std::process::{Command, Output};
use std::time::Duration;
use std::{fs, io, thread};

use postlude::backend::{TimelineWriter, now};
use postlude::sim::Explorer;
use postlude::trace::{Event, Kind};
use serde_json::Value;

use crate::Outcome;
use crate::trace::{events, traced_sim};

fn record(timeline: &mut TimelineWriter<impl io::Write, ()>, event: &Event) {
    timeline.record(event, now(), (), || thread::current().name().unwrap().into());
}

fn scan(arguments: &[&str]) -> Output {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--package", "postlude", "--example", "scan", "--"]);
    cargo.args(arguments).output().unwrap()
}

fn timeline_of(events: &[Event]) -> Vec<Value> {
    let mut json = Vec::new();
    let mut timeline = TimelineWriter::new(&mut json, "\"quoted\"");
    events.iter().for_each(|event| record(&mut timeline, event));
    timeline.finish().unwrap();
    serde_json::from_slice(&json).unwrap()
}

fn row_names(timeline: &[Value]) -> BTreeSet<&str> {
    let rows = timeline.iter().filter(|entry| entry["name"] == "thread_name");
    rows.map(|row| row["args"]["name"].as_str().unwrap()).collect()
}

/// The names at both ends of every arrow. Each must have two ends, and point forward in time.
fn arrows(timeline: &[Value]) -> Vec<(&str, &str)> {
    let ends = |end| timeline.iter().filter(move |slice| slice[end] == true);
    let mut starts: HashMap<_, _> = ends("flow_out").map(|from| (&from["bind_id"], from)).collect();
    let arrows = ends("flow_in").map(|to| {
        let from = starts.remove(&to["bind_id"]).expect("an arrow has no start");
        assert!(from["ts"].as_f64() < to["ts"].as_f64(), "{from} is not before {to}");
        (from["name"].as_str().unwrap(), to["name"].as_str().unwrap())
    });
    let arrows = arrows.collect();
    assert!(starts.is_empty(), "arrows have no end: {starts:?}");
    arrows
}

/// The events of one message to a handler of this name.
fn one_call(name: &'static str, handler: fn(())) -> Vec<Event> {
    let sim = traced_sim();
    sim.register_with(1, name, handler).unwrap().post(()).unwrap();
    sim.run_until_idle();
    events()
}

#[test]
fn scan_draws_its_threads_and_streams_and_an_arrow_to_every_call() -> Outcome {
    let directory = tempfile::tempdir()?;
    let [input, json] = ["input", "json"].map(|name| directory.path().join(name));
    fs::write(&input, vec![7; 4 << 20])?;
    let [input, json] = [&input, &json].map(|path| path.to_str().unwrap());
    let traced = scan(&["--workers", "1", "--trace", json, input]);
    assert!(traced.status.success(), "{traced:?}");
    assert_eq!(traced.stdout, format!("0.000000\t4194304\t{input}\n").as_bytes());

    let timeline: Vec<Value> = serde_json::from_slice(&fs::read(json)?)?;
    assert!(row_names(&timeline).is_superset(&["main", "scan-0", "stream-0"].into()));
    let arrows = arrows(&timeline);
    assert!(arrows.iter().all(|(from, to)| from.ends_with(&format!(" {to}"))));
    assert!(arrows.contains(&("submit launch", "launch")));
    assert!(arrows.contains(&("complete to accumulate", "accumulate")));
    let count = |phase| timeline.iter().filter(|entry| entry["ph"] == phase).count();
    assert_eq!(count("B"), count("E"));
    Ok(())
}

#[test]
fn scan_fails_and_names_a_trace_that_it_cannot_write() {
    let output = scan(&["--trace", "no/such/folder.json", "Cargo.toml"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no/such/folder.json"), "{output:?}");
}

#[test]
fn a_disk_that_fills_up_is_reported_at_the_end() {
    let mut disk = [0; 100];
    let mut timeline = TimelineWriter::new(&mut disk[..], "");
    one_call("sink", drop).iter().for_each(|event| record(&mut timeline, event));
    assert_eq!(timeline.finish().unwrap_err().kind(), io::ErrorKind::WriteZero);
}

#[test]
fn names_stay_text() {
    const NAME: &str = "\"},{\\n\n\u{1}<b>é";
    let thread = thread::Builder::new().name(NAME.into());
    let timeline = thread.spawn(|| timeline_of(&one_call(NAME, drop))).unwrap().join().unwrap();
    assert_eq!(row_names(&timeline), [NAME].into());
    assert_eq!(arrows(&timeline), [(&*format!("post to {NAME}"), NAME)]);
}

#[test]
fn a_post_that_is_reported_after_its_call_is_drawn_before_it() {
    let mut events = one_call("quick", drop);
    events.rotate_left(1);
    assert_eq!(arrows(&timeline_of(&events)), [("post to quick", "quick")]);
}

#[test]
fn a_panic_ends_its_call() {
    let timeline = timeline_of(&one_call("doomed", |()| panic!("on purpose")));
    let phases = timeline.iter().filter_map(|entry| entry["ph"].as_str());
    assert_eq!(phases.collect::<String>(), "MMXBEX");
}

#[test]
fn memory_does_not_grow_with_the_number_of_messages() {
    let mut events = one_call("busy", drop);
    let mut timeline = TimelineWriter::new(io::sink(), "");
    let counted = allocation_counter::measure(|| {
        for sequence in 0..20_000 {
            events.reverse();
            for event in &mut events {
                event.sequence = Some(sequence);
                record(&mut timeline, event);
            }
        }
    });
    assert!(counted.bytes_max < 4096, "{counted:?}");
}

#[test]
fn nor_does_it_with_messages_that_are_never_handled() {
    let mut post = one_call("deaf", drop)[0];
    assert_eq!(post.kind, Kind::Post);
    let mut timeline = TimelineWriter::new(io::sink(), "");
    let mut post_all = |sequences: std::ops::Range<u32>| {
        for sequence in sequences {
            post.sequence = Some(sequence);
            record(&mut timeline, &post);
        }
    };
    post_all(0..280_000);
    let counted = allocation_counter::measure(|| post_all(280_000..600_000));
    assert!(counted.bytes_current <= 0, "{counted:?}");
}

#[test]
fn a_failed_schedule_has_a_timeline_in_virtual_time_with_a_row_for_each_thread() -> Outcome {
    let found = Explorer::new().find(|sim| {
        let (pool, mut last) = (sim.thread_pool(2)?, 0);
        let in_order = move |n: u8| assert!(std::mem::replace(&mut last, n) < n);
        let sink = sim.register_with(2, "sink", in_order)?.address();
        let relay = pool.register_concurrent(2, "relay", move |n: u8| sink.post(n).unwrap())?;
        sim.advance(Duration::from_secs(60));
        let mut numbers = 1..=2;
        sim.outside("source", move || relay.post(numbers.next()?).ok().map(|()| Duration::ZERO));
        sim.run_until_idle();
        Ok(())
    });
    let file = tempfile::NamedTempFile::new()?;
    found.unwrap().write_timeline(&file)?;

    let timeline: Vec<Value> = serde_json::from_slice(&fs::read(file)?)?;
    let rows = ["main", "source", "pool 1, worker 1", "pool 1, worker 2"];
    assert_eq!(row_names(&timeline), rows.into());
    let [to_relay, to_sink] = [("post to relay", "relay"), ("post to sink", "sink")];
    let mut arrows = arrows(&timeline);
    arrows.sort_unstable();
    assert_eq!(arrows, [to_relay, to_relay, to_sink, to_sink]);
    assert_eq!(timeline.last().unwrap()["name"], "panic in sink");
    assert_eq!(timeline.last().unwrap()["ts"].as_f64().unwrap().round(), 60e6);
    Ok(())
}

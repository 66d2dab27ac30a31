//! A runtime's figures, as a recorder of the `metrics` crate gets them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ::metrics::with_local_recorder;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use metrics_util::debugging::DebuggingRecorder;
use postlude::stream::{Allocate, Stream};
use postlude::*;

use crate::Outcome;

struct Scraper {
    metrics: Metrics,
    recorder: PrometheusRecorder,
}

impl Scraper {
    fn of<K>(runtime: &Runtime<K>) -> Self {
        let recorder = PrometheusBuilder::new().build_recorder();
        Self { metrics: Metrics::new(runtime, "test"), recorder }
    }

    fn text(&mut self) -> String {
        with_local_recorder(&self.recorder, || self.metrics.publish());
        self.recorder.handle().render()
    }

    /// The series that have these labels, by their names less `postlude_`.
    fn scrape(&mut self, labels: &str) -> BTreeMap<String, f64> {
        let (text, labels) = (self.text(), format!("{{runtime=\"test\",{labels}}} "));
        let series =
            text.lines().filter_map(|line| line.strip_prefix("postlude_")?.split_once(&labels));
        series.map(|(name, value)| (name.into(), value.parse().unwrap())).collect()
    }

    fn handler(&mut self, name: &str) -> BTreeMap<String, f64> {
        self.scrape(&format!(r#"handler="{name}",mailbox="first""#))
    }
}

fn series<const N: usize>(all: [(&str, f64); N]) -> BTreeMap<String, f64> {
    all.map(|(name, value)| (name.into(), value)).into()
}

#[test]
fn every_figure_of_a_mailbox_is_published_in_base_units() -> Outcome {
    let sim = Sim::new();
    let (mut scraper, clock) = (Scraper::of(&sim), sim.clock());
    let parser =
        sim.register_with(9, "parser", move |_: u8| clock.jump(Duration::from_millis(7)))?;
    let _permits = [parser.permit()?, parser.permit()?];
    (0..10).for_each(|byte| _ = parser.post(byte));
    sim.clock().jump(Duration::from_millis(40));
    sim.step();
    let _hold = parser.hold()?;
    scraper.text();
    sim.clock().jump(Duration::from_secs(2));
    let expected = [
        ("messages_accepted_total", 7.0),
        ("messages_handled_total", 1.0),
        ("messages_refused_total", 3.0),
        ("messages_discarded_total", 0.0),
        ("handler_panics_total", 0.0),
        ("mailboxes", 1.0),
        ("mailboxes_held", 1.0),
        ("mailbox_capacity", 9.0),
        ("mailbox_depth", 6.0),
        ("mailbox_reserved", 2.0),
        ("mailbox_peak", 9.0),
        ("mailbox_last_wait_seconds", 0.04),
        ("mailbox_oldest_wait_seconds", parser.figures().oldest.as_secs_f64()),
        ("handler_slowest_call_seconds", 0.007),
        ("handler_stalled_seconds", 2.0),
    ];
    assert!(parser.figures().oldest >= Duration::from_secs(2));
    assert_eq!(scraper.handler("parser"), series(expected));
    Ok(())
}

#[test]
fn a_handler_that_comes_and_goes_between_two_readings_is_counted() -> Outcome {
    let sim = Sim::new();
    sim.allow_panics();
    let mut scraper = Scraper::of(&sim);
    for round in 1..=3 {
        let doomed = sim.register_with(4, "doomed", |()| panic!("on purpose"))?;
        (0..4).try_for_each(|_| doomed.post(()))?;
        // In the second round it is read while it is there too.
        (round == 2).then(|| scraper.text());
        sim.run_until_idle();
        let now = scraper.handler("doomed");
        let figures =
            ["handler_panics_total", "messages_discarded_total", "mailboxes", "mailbox_depth"];
        assert_eq!(figures.map(|name| now[name]), [round, 3 * round, 0, 0].map(f64::from));
    }
    Ok(())
}

#[test]
fn namesakes_make_one_series_and_a_second_mailbox_its_own() -> Outcome {
    let sim = Sim::new();
    let mut scraper = Scraper::of(&sim);
    let [small, large] =
        [2, 8].map(|slots| sim.register_with(slots, "worker", |_: u8| {}).unwrap());
    let second = large.add_mailbox(mailbox::<u8>(5)?, |byte| byte)?;
    [&small, &large, &large, &second].into_iter().try_for_each(|inbox| inbox.post(0))?;
    let figures = ["mailboxes", "mailbox_capacity", "mailbox_depth", "mailbox_peak"];
    let (firsts, seconds) =
        (scraper.handler("worker"), scraper.scrape(r#"handler="worker",mailbox="second""#));
    assert_eq!(figures.map(|name| firsts[name]), [2.0, 10.0, 3.0, 2.0]);
    assert_eq!(figures.map(|name| seconds[name]), [1.0, 5.0, 1.0, 1.0]);

    sim.shutdown(Duration::ZERO);
    assert_eq!(
        scraper.scrape(r#"handler="worker",mailbox="second""#)["messages_discarded_total"],
        1.0
    );
    Ok(())
}

#[test]
fn counts_are_exact_while_handlers_come_and_go_on_other_threads() -> Outcome {
    let pool = ThreadPool::builder().workers(2).build()?;
    let mut scraper = Scraper::of(&pool);
    let mut last = 0.0;
    std::thread::scope(|scope| {
        let churn = scope.spawn(|| {
            for _ in 0..2000 {
                let handler = pool.register_with(3, "unnamed", |()| {}).unwrap();
                pool.name_handler(&handler, "brief");
                (0..3).for_each(|_| handler.post(()).unwrap());
                handler.remove(Removal::Drain(Duration::MAX)).unwrap();
                pool.wait(handler.removed(), Duration::from_secs(60)).unwrap();
            }
        });
        while !churn.is_finished() {
            let now =
                scraper.handler("brief").get("messages_handled_total").copied().unwrap_or(0.0);
            assert!((last..=6000.0).contains(&now));
            last = now;
        }
    });
    pool.shutdown(Duration::from_secs(60));
    assert_eq!(scraper.handler("brief")["messages_handled_total"], 6000.0);
    assert_eq!(scraper.handler("unnamed").get("messages_handled_total").unwrap_or(&0.0), &0.0);
    Ok(())
}

#[test]
fn what_is_renamed_or_named_again_is_counted_once() -> Outcome {
    let sim = Sim::new();
    let (mut scraper, frames) = (Scraper::of(&sim), pool(1)?);
    let [alice, other] = [(); 2].map(|()| sim.register_with(16, "client", |()| {}).unwrap());
    (0..10).try_for_each(|_| alice.post(()))?;
    scraper.text();
    sim.name_handler(&alice, "alice");
    (0..7).try_for_each(|_| other.post(()))?;
    alice.post(())?;
    assert_eq!(
        ["client", "alice"].map(|it| scraper.handler(it)["messages_accepted_total"]),
        [17.0, 1.0]
    );

    for round in [1.0, 2.0] {
        let _listing = sim.name_pool(&frames, "frames");
        drop(frames.take(0_u8)?);
        assert_eq!(scraper.scrape(r#"pool="frames""#)["pool_accepted_total"], round);
    }
    Ok(())
}

#[test]
fn a_pool_is_published_while_it_is_named_and_its_last_counts_afterwards() -> Outcome {
    let sim = Sim::new();
    let (mut scraper, frames) = (Scraper::of(&sim), pool(3)?);
    let listing = sim.name_pool(&frames, "frames");
    let mut taken: Vec<_> = (0..5).filter_map(|_| frames.take(0_u8).ok()).collect();
    taken.pop();
    let expected = [
        ("pool_accepted_total", 3.0),
        ("pool_released_total", 1.0),
        ("pool_refused_total", 2.0),
        ("pool_discarded_total", 0.0),
        ("pool_capacity", 3.0),
        ("pool_depth", 2.0),
        ("pool_peak", 3.0),
    ];
    assert_eq!(scraper.scrape(r#"pool="frames""#), series(expected));
    let table = "pool    depth  peak  taken  refused\nframes    2/3     3      3        2";
    assert!(sim.snapshot().to_string().ends_with(&format!("\n\n{table}")), "{}", sim.snapshot());

    drop((taken, listing));
    let last = scraper.scrape(r#"pool="frames""#);
    assert_eq!((last["pool_released_total"], last["pool_capacity"]), (3.0, 0.0));
    assert!(sim.snapshot().pools.is_empty() && !sim.snapshot().to_string().contains("pool"));
    Ok(())
}

#[test]
fn a_runtimes_own_streams_are_published_unasked_and_any_other_once_it_is_named() -> Outcome {
    let (sim, pool) = (Sim::new(), ThreadPool::builder().workers(1).build()?);
    let (mut scraper, stream) = (Scraper::of(&sim), sim.stream(4)?);
    let outcomes = sim.register(8, |_: Done<()>| {})?;
    stream.pause();
    (0..5).for_each(|_| _ = stream.notify(outcomes.completion().unwrap()));
    assert_eq!(scraper.scrape(r#"stream="stream""#)["stream_pending"], 4.0);
    stream.fault(Failure::Device(1));
    sim.run_until_idle();
    let expected = [
        ("stream_accepted_total", 4.0),
        ("stream_failed_total", 4.0),
        ("stream_refused_total", 1.0),
        ("stream_quarantined_total", 0.0),
        ("stream_pending", 0.0),
        ("stream_peak", 4.0),
        ("streams_faulted", 1.0),
    ];
    assert_eq!(scraper.scrape(r#"stream="stream""#), series(expected));

    let other = pool.stream_with(2, "copies")?;
    let packets = other.host_packets(2, 64)?;
    let _listings = [sim.name_stream(&other, "foreign"), sim.name_pool(&packets, "packets")];
    assert_eq!(scraper.scrape(r#"stream="foreign""#)["stream_accepted_total"], 0.0);
    assert_eq!(scraper.scrape(r#"pool="packets""#)["pool_capacity"], 2.0);
    assert_eq!(&*pool.snapshot().streams[0].0, "copies");
    drop(stream);
    sim.run_until_idle();
    assert_eq!(sim.snapshot().streams.len(), 1);
    Ok(())
}

#[test]
fn a_name_that_is_made_at_run_time_is_shown_and_is_freed_with_its_handler() -> Outcome {
    let sim = Sim::new();
    let (mut metrics, name) =
        (Metrics::new(&sim, "test"), Arc::<str>::from(format!("client {}", 7)));
    let client = sim.register_with(1, "client", |()| {})?;
    Sim::new().name_handler(&client, name.clone());
    assert_eq!(Arc::strong_count(&name), 1, "it is not that runtime's to name");

    sim.name_handler(&client, name.clone());
    assert_eq!(sim.handler_name(client.id()), Some(name.clone()));
    assert!(sim.snapshot().to_string().lines().nth(1).unwrap().starts_with("client 7  "));
    assert_eq!(Scraper::of(&sim).handler("client 7")["mailboxes"], 1.0);
    metrics.publish();

    client.remove(Removal::Discard)?;
    sim.run_until_idle();
    sim.name_handler(&client, name.clone());
    sim.register_with(client.address(), "next", |()| {})?;
    assert_eq!(sim.handler_name(client.id()), None);
    metrics.publish();
    assert_eq!(Arc::strong_count(&name), 1);
    Ok(())
}

#[test]
fn memory_does_not_grow_with_the_names_that_have_been_used() {
    let sim = Sim::new();
    let (mut metrics, frames) = (Metrics::new(&sim, "test"), pool::<u8>(1).unwrap());
    let mut churn = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            let client = sim.register(1, |()| {}).unwrap();
            let _listing = sim.name_pool(&frames, format!("pool {number}"));
            for name in ["client", "renamed"] {
                sim.name_handler(&client, format!("{name} {number}"));
                client.post(()).unwrap();
                sim.run_until_idle();
                metrics.publish();
            }
            client.remove(Removal::Discard).unwrap();
        }
    };
    churn(100..110);
    let counted = allocation_counter::measure(|| churn(110..400));
    assert!(counted.count_total > 0 && counted.bytes_current <= 0, "{counted:?}");
}

#[test]
fn names_stay_text() -> Outcome {
    let name = "a\"} 1\npostlude_forged{b=\"\u{1b}[2J é \\n";
    let sim = Sim::new();
    sim.name_handler(&sim.register(1, |()| {})?, name);
    let _listing = sim.name_pool(&pool::<u8>(1)?, name.repeat(2000));

    let recorder = DebuggingRecorder::new();
    with_local_recorder(&recorder, || Metrics::new(&sim, name).publish());
    let (key, ..) = &recorder.snapshotter().snapshot().into_vec()[0];
    assert!(key.key().labels().map(|label| label.value()).eq([name, name, "first"]));
    assert!(!Scraper::of(&sim).text().contains("\npostlude_forged"));
    let table = sim.snapshot().to_string();
    assert!(table.lines().count() == 6 && !table.contains('\u{1b}'));
    Ok(())
}

/// `.ci/promtool` checks the file.
#[test]
fn every_family_has_its_type_and_its_help() -> Outcome {
    let sim = Sim::new();
    let _stream = sim.stream(1)?;
    sim.name_handler(&sim.register(1, |()| {})?, "a \"quoted\"\nname, with a \\");
    let _listing = sim.name_pool(&pool::<u8>(1)?, "frames");
    let text = Scraper::of(&sim).text();
    let count = |start| text.lines().filter(|line| line.starts_with(start)).count();
    assert_eq!((count("# HELP postlude_"), count("# TYPE postlude_")), (29, 29));

    let manual = include_str!("../../../docs/tracing.md");
    for family in text.lines().filter_map(|line| line.strip_prefix("# TYPE postlude_")) {
        let (name, kind) = family.split_once(' ').unwrap();
        assert_eq!(kind == "counter", name.ends_with("_total"), "{family}");
        assert!(manual.contains(&format!("`{name}`")), "the manual lacks {name}");
    }
    Ok(std::env::var_os("POSTLUDE_METRICS_FILE").map_or(Ok(()), |it| std::fs::write(it, text))?)
}

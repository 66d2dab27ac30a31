//! The trace hook, and what it feeds to `tracing`.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Once;
use std::time::Duration;

use postlude::stream::{Allocate, Stream};
use postlude::trace::{self, Event, Kind};
use postlude::{Address, Done, Refusal, Removal, Sim, Tick};

use crate::Outcome;

// The hook and the subscriber are the whole program's, so they keep each thread's output apart.
thread_local! {
    static EVENTS: RefCell<Option<Vec<Event>>> = const { RefCell::new(None) };
    static LOG: RefCell<String> = const { RefCell::new(String::new()) };
    /// The kind of event at which the hook next panics.
    static TRAP: Cell<Option<Kind>> = const { Cell::new(None) };
    /// Where the subscriber posts whenever it writes.
    static SINK: RefCell<Option<Address<()>>> = const { RefCell::new(None) };
}

struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.push_str(str::from_utf8(bytes).unwrap()));
        SINK.with_borrow(|sink| sink.iter().for_each(|sink| sink.post(()).unwrap()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn hook(event: &Event) {
    let listen = |events: &RefCell<Option<Vec<_>>>| {
        events.borrow_mut().as_mut().map(|events| events.push(*event))
    };
    if let Ok(Some(())) = EVENTS.try_with(listen) {
        trace::to_tracing(event);
        if TRAP.get() == Some(event.kind) {
            TRAP.set(None);
            panic!("on purpose");
        }
    }
}

/// A simulator, on a thread whose events are kept from now on.
pub fn traced_sim() -> Sim {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let subscriber = tracing_subscriber::fmt().with_writer(|| Log).without_time();
        subscriber.with_max_level(tracing::Level::TRACE).init();
        trace::set_hook(hook);
    });
    EVENTS.set(Some(Vec::new()));
    let sim = Sim::new();
    sim.allow_panics();
    sim
}

pub fn events() -> Vec<Event> {
    EVENTS.replace(Some(Vec::new())).unwrap()
}

fn kinds(events: &[Event]) -> Vec<Kind> {
    events.iter().map(|event| event.kind).collect()
}

#[test]
fn a_sequence_ties_each_call_to_its_post() -> Outcome {
    let sim = traced_sim();
    let inbox = sim.register_with(2, "sink", |()| {})?;
    // Enough to cross the wrap of the sequence.
    for _ in 0..4 {
        assert!(inbox.post(()).is_ok() && inbox.post(()).is_ok());
        sim.run_until_idle();
        let events = events();
        let (first, second) = (events[0].sequence.unwrap(), events[1].sequence.unwrap());
        assert_eq!(second, first.wrapping_add(1));
        assert_eq!(
            events.iter().map(|event| (event.kind, event.sequence.unwrap())).collect::<Vec<_>>(),
            [
                (Kind::Post, first),
                (Kind::Post, second),
                (Kind::Start, first),
                (Kind::End, first),
                (Kind::Start, second),
                (Kind::End, second),
            ]
        );
        assert!(events.iter().all(|event| (event.handler, event.mailbox) == ("sink", inbox.id())));
    }
    Ok(())
}

#[test]
fn a_concurrent_handlers_calls_have_their_posts_sequences_too() -> Outcome {
    let sim = traced_sim();
    let inbox = sim.register_concurrent(50, "crowd", |()| {})?;
    (0..50).try_for_each(|_| inbox.post(()))?;
    sim.run_until_idle();
    let events = events();
    let sequences = |kind| events.iter().filter(move |e| e.kind == kind).map(|e| e.sequence);
    assert_eq!(sequences(Kind::Post).flatten().count(), 50);
    assert!(sequences(Kind::Start).eq(sequences(Kind::Post)));
    assert!(sequences(Kind::End).eq(sequences(Kind::Post)));
    Ok(())
}

#[test]
fn refusals_and_completions_are_traced_but_an_offer_that_will_be_retried_is_not() -> Outcome {
    let sim = traced_sim();
    let inbox = sim.register(1, |_: Option<Done<()>>| {})?;
    let completion = inbox.reserve(0, Some)?;
    assert!(inbox.post(None).is_err() && inbox.offer(None).is_err());
    completion.complete(());
    sim.run_until_idle();
    let seen = events();
    assert_eq!(kinds(&seen), [Kind::Refuse(Refusal::Full), Kind::Complete, Kind::Start, Kind::End]);
    assert_eq!(seen[1].sequence, seen[2].sequence);

    let late = inbox.reserve(0, Some)?;
    inbox.remove(Removal::Discard)?;
    sim.run_until_idle();
    late.complete(());
    assert!(inbox.post(None).is_err());
    let seen = events();
    assert_eq!(kinds(&seen), [Kind::Complete, Kind::Refuse(Refusal::Removed)]);
    assert_eq!(seen[0].sequence, None);
    Ok(())
}

#[test]
fn a_timers_call_has_no_sequence_and_a_panic_takes_the_place_of_its_end() -> Outcome {
    let sim = traced_sim();
    sim.register(1, |_: Tick| panic!("on purpose"))?.after(Duration::ZERO, 0, |tick| tick)?;
    sim.run_until_idle();
    let events = events();
    assert_eq!(kinds(&events), [Kind::Start, Kind::Panic]);
    assert!(events.iter().all(|event| event.sequence.is_none()));
    Ok(())
}

#[test]
fn tracing_sees_what_a_handler_logs_inside_a_span_that_a_panic_closes() -> Outcome {
    let sim = traced_sim();
    let inbox = sim.register_with(1, "two\nlines", |()| {
        tracing::info!(target: "app", "inside");
        panic!("on purpose");
    })?;
    assert!(inbox.post(()).is_ok() && inbox.post(()).is_err());
    sim.run_until_idle();
    tracing::info!(target: "app", "outside");

    let names = format!(r#"handler="two\nlines" mailbox={}"#, inbox.id());
    let message = format!("{names} sequence={}", events()[0].sequence.unwrap());
    let expected = [
        format!("TRACE postlude: post {message}"),
        format!("DEBUG postlude: refuse {names} reason={}", Refusal::Full),
        format!(" INFO handle{{{message}}}: app: inside"),
        format!("ERROR handle{{{message}}}: postlude: panic {names}"),
        " INFO app: outside".into(),
    ];
    assert_eq!(LOG.take().lines().collect::<Vec<_>>(), expected);
    Ok(())
}

#[test]
fn a_subscriber_may_itself_post() -> Outcome {
    let _sim = traced_sim();
    let sink = postlude::mailbox(8)?;
    SINK.set(Some(sink.clone()));
    sink.post(())?;
    assert_eq!((LOG.take().lines().count(), sink.figures().depth), (1, 2));
    Ok(())
}

#[test]
fn a_streams_operations_are_traced_when_they_are_queued_and_when_they_end() -> Outcome {
    let sim = traced_sim();
    let stream = sim.stream(4)?;
    let packets = stream.host_packets(2, 8)?;
    let copied = stream.copy(&packets.take()?.share(), packets.take()?)?;
    stream.deliver(copied, postlude::pool(1)?.vacancy()?.reply().0)?;
    sim.run_until_idle();
    let of_stream = events().into_iter().filter(|e| matches!(e.kind, Kind::Submit | Kind::Retire));
    assert_eq!(
        of_stream.map(|event| (event.kind, event.handler, event.sequence)).collect::<Vec<_>>(),
        [
            (Kind::Submit, "copy", Some(0)),
            (Kind::Submit, "report", Some(1)),
            (Kind::Retire, "copy", Some(0)),
            (Kind::Retire, "report", Some(1)),
        ]
    );
    Ok(())
}

#[test]
fn a_hook_that_panics_as_a_copy_is_queued_does_not_free_the_packet_to_be_written() -> Outcome {
    let sim = traced_sim();
    let stream = sim.stream(4)?;
    let packets = stream.host_packets(2, 8)?;
    let (from, to) = (packets.take()?.share(), packets.take()?);
    TRAP.set(Some(Kind::Submit));
    drop(stream.copy(&from, to)?);
    assert_eq!(TRAP.get(), None, "the hook has not panicked");
    assert_eq!((stream.figures().pending, packets.figures().depth), (1, 2));
    Ok(())
}

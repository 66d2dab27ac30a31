//! What the trace hook sees of work that does not arrive by a plain post.

use std::sync::Mutex;
use std::time::Duration;

use postlude::trace::{Event, Kind, set_hook};
use postlude::*;

use crate::process::alone;

static EVENTS: Mutex<Vec<Event>> = Mutex::new(Vec::new());

/// Each event since the last call: its kind, its mailbox, and whether it has a sequence.
fn traced(sim: &Sim) -> Vec<(Kind, usize, bool)> {
    sim.run_until_idle();
    EVENTS
        .lock()
        .unwrap()
        .drain(..)
        .map(|it| (it.kind, it.mailbox, it.sequence.is_some()))
        .collect()
}

#[test]
fn every_post_through_a_router_is_traced() {
    alone(|| {
        set_hook(|event| EVENTS.lock().unwrap().push(*event));
        let (sim, router) = (Sim::new(), Router::<(), 2>::new());
        router.bind(7, sim.register(20, |()| {}).unwrap().address()).unwrap();
        (0..20).for_each(|_| router.post(7, ()).unwrap());
        assert_eq!(traced(&sim).iter().filter(|(kind, ..)| *kind == Kind::Post).count(), 20);
    });
}

#[test]
fn second_mailboxes_timeouts_and_topics_are_traced_once_each() {
    alone(|| {
        set_hook(|event| EVENTS.lock().unwrap().push(*event));
        let (sim, topic) = (Sim::new(), Topic::<(), 1>::new());
        let first = sim.register(1, |()| {}).unwrap();
        let second = first.add_mailbox(mailbox(1).unwrap(), |()| ()).unwrap();
        let at_first = |kind, has_sequence| (kind, first.id(), has_sequence);
        let call = |has_sequence| [Kind::Start, Kind::End].map(|it| at_first(it, has_sequence));

        second.post(()).unwrap();
        assert_eq!(traced(&sim), [&[(Kind::Post, second.id(), true)][..], &call(false)].concat());

        let (late, _) = first.request(Duration::ZERO, 0, drop).unwrap();
        sim.run_until_idle();
        late.complete(());
        assert_eq!(traced(&sim), [&[at_first(Kind::Complete, true)][..], &call(true)].concat());

        topic.subscribe(first.adapt(drop), WhenFull::Miss).unwrap();
        (0..2).for_each(|_| _ = topic.publish(()).unwrap());
        let posts = [at_first(Kind::Post, true), at_first(Kind::Refuse(Refusal::Full), false)];
        assert_eq!(traced(&sim), [posts, call(true)].concat());
    });
}

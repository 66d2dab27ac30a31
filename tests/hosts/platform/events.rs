//! Events that only the platform knows of: delivering them directly, and looking for them.

use std::sync::mpsc;

use postlude::backend::Ticket;

use super::*;

impl Manual {
    /// Flags of a new handler, whose calls do `work` with their bits.
    fn watch(
        &self,
        work: impl Fn(u32, &Context<'_, u32>) + Send + 'static,
    ) -> (Registration<u32>, Flags, Ticket) {
        let inbox = self.runtime.register(1, with_context(work)).unwrap();
        let flags = inbox.flags(0, |raised| raised.bits).unwrap();
        let ticket = self.runtime.ticket(&flags).unwrap();
        (inbox, flags, ticket)
    }

    /// Offers the event up to three times. Returns how often it was asked for, and whether the last
    /// is still to be raised.
    fn offer(&self, status: Status, ticket: Ticket, bits: u32) -> (usize, bool) {
        let mut events = [(ticket, bits); 3].into_iter();
        let is_left = self.runtime.runner().deliver(status, |_| events.next());
        (3 - events.len(), is_left)
    }
}

#[test]
fn events_for_an_idle_handler_are_delivered_directly_less_the_bits_that_are_muted() {
    let (rig, (calls, called)) = (Manual::new(1), mpsc::channel());
    // Its flags are not the first to have their place.
    rig.watch(|_, _| {}).1.cancel();
    let (_, flags, ticket) = rig.watch(move |bits, _| calls.send(bits).unwrap());
    flags.mute(0b100).unwrap();
    assert_eq!(rig.offer(rig.sleep(1), ticket, 0b101), (3, false));
    assert_eq!(rig.offer(rig.sleep(1), ticket, 0b100), (1, true));
    assert_eq!(called.try_iter().collect::<Vec<_>>(), [1, 1, 1]);
}

#[test]
fn a_ticket_that_names_no_flags_is_delivered_to_nobody() {
    let mut settings = Settings::default();
    settings.sources = 2;
    let rig = Manual::with(settings);
    let (inbox, flags, ended) = rig.watch(|_, _| {});
    let assert_refused = |ticket| {
        assert_eq!(rig.offer(rig.sleep(1), ticket, 1), (1, true), "{ticket:?}");
        assert_eq!(rig.runtime.figures().accepted, 0);
    };
    inbox.after(ns(50), 0, |_| 0).unwrap();
    flags.cancel();
    assert_refused(ended);
    // The place as it is now, while it is free.
    assert_refused(Ticket::from_bits(ended.to_bits() + (1 << 32)));
    rig.watch(|_, _| {});
    assert_refused(ended);
    // The timer's place, the first beyond the table, and none.
    [2, 3, 0, u64::MAX].map(Ticket::from_bits).into_iter().for_each(assert_refused);
}

#[test]
fn an_event_is_not_delivered_directly_past_other_work_or_to_a_concurrent_handler() {
    let rig = Manual::new(1);
    let ((inbox, _, ticket), (other, ..)) = (rig.watch(|_, _| {}), rig.watch(|_, _| {}));
    for busy in [inbox, other] {
        let status = rig.sleep(1);
        busy.post(0).unwrap();
        assert_eq!(rig.offer(status, ticket, 1), (1, true));
    }
    let concurrent = rig.runtime.register_concurrent(1, Options::new(), |()| {}).unwrap();
    let ticket = rig.runtime.ticket(&concurrent.flags(0, |_| ()).unwrap()).unwrap();
    assert_eq!(rig.offer(rig.sleep(1), ticket, 1), (1, true));
    assert_eq!(rig.runtime.figures().handled, 2);
}

#[test]
fn direct_delivery_ends_with_a_call_that_leaves_anything_to_do() {
    type Deed = fn(&Context<'_, u32>, &Address<u32>);

    let deeds: [(Deed, u64, Status); 4] = [
        (|cx, _| cx.post(0).unwrap(), 2, Status::Idle),
        (|_, other| other.post(0).unwrap(), 2, Status::Idle),
        (|cx, _| cx.registration().remove(Removal::Discard).unwrap(), 1, Status::Idle),
        (|cx, _| cx.scheduler().request_shutdown(ns(9)), 1, Status::Stopped),
    ];
    for (deed, calls, end) in deeds {
        let rig = Manual::new(1);
        let (other, ..) = rig.watch(|_, _| {});
        let (.., ticket) = rig.watch(move |bits, cx| _ = (bits == 1).then(|| deed(cx, &other)));
        assert_eq!(rig.offer(rig.sleep(1), ticket, 1), (1, false));
        assert_eq!((rig.drain(), rig.runtime.figures().handled), (end, calls));
    }
}

#[test]
fn a_wait_for_idleness_that_begins_in_a_direct_call_ends_with_it() {
    let (rig, (waiters, waiter)) = (Manual::new(1), mpsc::channel());
    let runtime = rig.runtime.clone();
    let (.., ticket) = rig.watch(move |_, _| {
        let runtime = runtime.clone();
        let mut idle = Box::pin(async move { runtime.idle().await });
        waiters.send((watch(idle.as_mut()), idle)).unwrap();
    });
    assert_eq!(rig.offer(rig.sleep(1), ticket, 1), (1, false));
    assert_eq!(waiter.try_recv().unwrap().0.take_wakes(), 1);
}

#[test]
fn the_sleep_after_a_direct_call_ends_for_a_timer_that_the_call_set() {
    let rig = Manual::new(1);
    let (.., ticket) = rig.watch(|_, cx| drop(cx.after(ns(50), 0, |_| 0)));
    let (mut event, mut statuses) = (Some((ticket, 1)), Vec::new());
    rig.runtime.runner().deliver(rig.sleep(1), |status| {
        statuses.push(status);
        event.take()
    });
    assert_eq!(statuses, [Status::Idle, Status::IdleUntil(Instant::from_nanos(50))]);
}

/// Has a timer expire, which takes a look for events of so many microseconds. Returns when that ended.
fn look_once(rig: &Manual, inbox: &Address<u32>, micros: u64) -> u64 {
    rig.dials.look_nanos.store(micros * 1000, SeqCst);
    inbox.after(ns(0), 0, |_| 0).unwrap();
    rig.poll();
    rig.dials.look_nanos.store(0, SeqCst);
    assert_eq!((rig.dials.nanos.load(SeqCst), inbox.figures().handled), (micros * 1000, 1));
    micros * 1000
}

#[test]
fn a_timer_waits_as_long_as_the_last_look_took_if_that_was_slow_up_to_a_millisecond() {
    for (look, wait) in [(1, 0), (50, 0), (51, 51), (5000, 1000)] {
        let rig = Manual::new(1);
        let (inbox, ..) = rig.watch(|_, _| {});
        let end = look_once(&rig, &inbox, look);
        inbox.after(ns(0), 0, |_| 0).unwrap();
        let is_delivered = |micros: &u64| {
            rig.dials.nanos.store(end + micros * 1000, SeqCst);
            rig.poll();
            inbox.figures().handled == 2
        };
        assert_eq!((0..2000).find(is_delivered), Some(wait), "after a look of {look} µs");
    }
}

#[test]
fn neither_a_limit_nor_a_nudge_waits_for_a_slow_look() {
    for is_limit in [true, false] {
        let rig = Manual::new(1);
        let (inbox, ..) = rig.watch(|_, _| {});
        look_once(&rig, &inbox, 500);
        let _owed = inbox.reserve(0, |_: Done<()>| 0).unwrap();
        if is_limit {
            inbox.remove(Removal::Drain(ns(1))).unwrap();
            rig.drain();
            rig.dials.nanos.fetch_add(1, SeqCst);
        } else {
            inbox.after(ns(0), 0, |_| 0).unwrap();
            rig.runtime.nudge();
        }
        rig.drain();
        assert_eq!((inbox.is_removed(), inbox.figures().handled), (is_limit, 2 - is_limit as u64));
    }
}

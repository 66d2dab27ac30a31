use super::prelude::*;

const TIMEOUT: u8 = 100;

/// Starts a one-shot timer, and lets it fall due.
fn time_out(rig: &impl Rig, inbox: &Address<u8>, entry: u8) {
    inbox.after(SHORT, entry.into(), |tick| tick.key as u8).unwrap();
    rig.let_pass(SHORT);
}

fn raise(inbox: &Address<u8>, entry: u8) {
    inbox.flags(entry.into(), |raised| raised.key as u8).unwrap().raise(1).unwrap();
}

fn three_messages_and_a_reply_come_first(rig: &impl Rig, inbox: &Registration<u8>, log: &Log) {
    let hold = inbox.hold().unwrap();
    let reply = inbox.reserve(0, |done| code(done.result)).unwrap();
    (1..=3).for_each(|number| inbox.post(number).unwrap());
    reply.complete(4);
    time_out(rig, inbox, TIMEOUT);
    hold.resume();
    rig.until(|| log.len() == 5);
    log.assert(&[1, 2, 3, 4, TIMEOUT]);
}

pub fn a_timeout_never_overtakes_what_came_before_its_deadline(rig: &impl Rig) {
    let log = rig.log();
    three_messages_and_a_reply_come_first(rig, &rig.serve(log.recorder()), log);
}

pub fn a_concurrent_handlers_timeout_starts_after_what_came_before_it(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.register_concurrent(rig.mailbox::<u8, 4>(), Options::new(), log.recorder());
    three_messages_and_a_reply_come_first(rig, &inbox.unwrap(), log);
}

pub fn a_timeout_never_overtakes_flags_that_were_raised_before_it(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let hold = inbox.hold().unwrap();
    inbox.post(1).unwrap();
    (11..=13).for_each(|entry| raise(&inbox, entry));
    time_out(rig, &inbox, TIMEOUT);
    hold.resume();
    rig.until(|| log.len() == 5);
    log.assert(&[11, 1, 12, 13, TIMEOUT]);
}

pub fn flags_and_ticks_alternate_with_messages_while_a_timeout_waits(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let hold = inbox.hold().unwrap();
    (1..=4).for_each(|number| inbox.post(number).unwrap());
    time_out(rig, &inbox, TIMEOUT);
    raise(&inbox, 11);
    assert_eq!(inbox.every(LONG, 0, |_| 12).unwrap().reset(Duration::ZERO), Race::Won);
    rig.let_pass(SHORT);
    hold.resume();
    rig.until(|| log.len() == 7);
    log.assert(&[11, 1, 12, 2, 3, 4, TIMEOUT]);
}

pub fn timeouts_keep_their_order_behind_a_backlog(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let hold = inbox.hold().unwrap();
    (1..=2).for_each(|number| inbox.post(number).unwrap());
    time_out(rig, &inbox, 101);
    (3..=4).for_each(|number| inbox.post(number).unwrap());
    (102..=103).for_each(|entry| time_out(rig, &inbox, entry));
    hold.resume();
    rig.until(|| log.len() == 7);
    // The first timeout may come before or after the messages that missed its deadline.
    for order in [&[1, 2, 101, 102, 103][..], &[1, 2, 3, 4, 102]] {
        assert!(order.iter().map(|&entry| log.position(entry).unwrap()).is_sorted());
    }
}

pub fn a_timeout_is_not_starved_by_its_own_handlers_posts(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(with_context(|entry: u8, cx| {
        log.push(entry);
        if log.count(TIMEOUT) == 0 && log.len() < 80 {
            cx.post(entry).unwrap();
        }
    }));
    let hold = inbox.hold().unwrap();
    (1..=3).for_each(|number| inbox.post(number).unwrap());
    time_out(rig, &inbox, TIMEOUT);
    hold.resume();
    rig.settle();
    // It waits for the backlog that it found, and for one more message at most.
    assert!(matches!(log.position(TIMEOUT), Some(3..=4)));
}

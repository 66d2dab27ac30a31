use portable_atomic::AtomicU32;
use portable_atomic::Ordering::SeqCst;

use super::prelude::*;

pub fn messages_are_handled_once_and_in_order(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    (1..=8).for_each(|number| inbox.post(number).unwrap());
    rig.settle();
    log.assert(&[1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(books(inbox.figures()), (8, 8, 0));
}

pub fn early_posts_wait_for_the_handler(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 2>());
    inbox.post(1).unwrap();
    inbox.post(2).unwrap();
    rig.register_with(inbox, Options::new(), log.recorder()).unwrap();
    rig.settle();
    log.assert(&[1, 2]);
}

pub fn a_full_mailbox_hands_the_message_back_and_counts_it(rig: &impl Rig) {
    let inbox = rig.mailbox::<u8, 2>();
    inbox.post(1).unwrap();
    inbox.offer(2).unwrap();
    assert_eq!(inbox.post(3), Err(Refused::new(Refusal::Full, 3)));
    assert_eq!(inbox.offer(4), Err(Refused::new(Refusal::Full, 4)));
    let figures = inbox.figures();
    assert_eq!((figures.capacity, figures.depth, figures.peak, figures.refused), (2, 2, 2, 1));
}

pub fn a_handler_that_posts_to_a_full_mailbox_is_refused_at_once(rig: &impl Rig) {
    let (log, full) = (rig.log(), rig.mailbox::<u8, 1>());
    full.post(1).unwrap();
    rig.inside(move || log.push(full.post(2).map_or_else(|refused| refused.payload, |()| 0)));
    log.assert(&[2]);
}

pub fn order_holds_at_every_capacity_as_the_ring_wraps(rig: &impl Rig) {
    fn check(rig: &impl Rig, inbox: Address<u8>) {
        let capacity = inbox.figures().capacity as u32;
        let in_order = rig.keep(AtomicU32::new(0));
        let count = move |number: u8| {
            in_order.add(u32::from(number == (in_order.load(SeqCst) % 251) as u8), SeqCst);
        };
        let inbox = rig.register_with(inbox, Options::new(), count).unwrap();
        let mut sent = 0;
        for burst in [capacity, 1, capacity, capacity] {
            let hold = inbox.hold().unwrap();
            for number in sent..sent + burst {
                inbox.post((number % 251) as u8).unwrap();
            }
            assert!(burst < capacity || refusal(inbox.post(0)) == Refusal::Full);
            sent += burst;
            hold.resume();
            rig.settle();
        }
        assert_eq!(in_order.load(SeqCst), sent);
    }

    check(rig, rig.mailbox::<_, 1>());
    check(rig, rig.mailbox::<_, 255>());
    check(rig, rig.mailbox::<_, 256>());
    check(rig, rig.mailbox::<_, 257>());
}

/// Positions have 16 bits on bare metal. On the heap they start just below their wrap.
pub fn order_holds_as_a_narrow_position_wraps(rig: &impl Rig) {
    const MESSAGES: u32 = (1 << 16) + 8;
    let in_order = rig.keep(AtomicU32::new(0));
    let relay = with_context(move |number: u32, cx| {
        in_order.add(u32::from(number == in_order.load(SeqCst)), SeqCst);
        if number + 2 < MESSAGES {
            cx.post(number + 2).unwrap();
        }
    });
    let inbox = rig.mailbox::<u32, 3>();
    inbox.post(0).unwrap();
    inbox.post(1).unwrap();
    rig.register_with(inbox, Options::new(), relay).unwrap();
    rig.settle();
    assert_eq!(in_order.load(SeqCst), MESSAGES);
}

pub fn a_mailbox_has_one_handler(rig: &impl Rig) {
    let (log, other) = (rig.log(), rig.log());
    let inbox = rig.serve(log.recorder());
    let refused = rig.register_with(inbox.address(), Options::new(), other.recorder()).unwrap_err();
    assert_eq!(refused.reason, SetupError::Occupied);
    (refused.payload)(9);
    inbox.post(1).unwrap();
    rig.settle();
    log.assert(&[1]);
    other.assert(&[9]);
}

pub fn a_concurrent_handler_gets_each_message_once(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 80>());
    (0..80).for_each(|number| inbox.post(number).unwrap());
    let inbox = rig.register_concurrent(inbox, Options::new(), log.recorder()).unwrap();
    rig.settle();
    assert!((0..80).all(|number| log.count(number) == 1));
    assert_eq!(books(inbox.figures()), (80, 80, 0));
}

pub fn a_task_is_run_once_or_dropped_once(rig: &impl Rig) {
    let log = rig.log();
    let tasks = rig.register_with(rig.mailbox::<Task, 1>(), Options::new(), Task::run).unwrap();
    let task = |token: Token| Task::new(move || token.log().push(1));
    let hold = tasks.hold().unwrap();
    tasks.post(task(log.token(2))).unwrap();
    drop(tasks.post(task(log.token(3))));
    hold.resume();
    rig.settle();
    log.assert(&[3, 1, 2]);
}

pub fn the_peak_is_the_most_slots_ever_in_use(rig: &impl Rig) {
    let inbox = rig.serve(|_: Done<()>| {});
    for (burst, peak) in [(3, 3), (2, 3), (3, 3), (5, 5), (1, 5)] {
        let hold = inbox.hold().unwrap();
        (0..burst).for_each(|key| inbox.reserve(key, |done| done).unwrap().complete(()));
        hold.resume();
        rig.settle();
        assert_eq!(inbox.figures().peak, peak);
    }
}

pub fn waits_are_reported_while_they_last_and_when_they_end(rig: &impl Rig) {
    let inbox = rig.serve(|_: u8| {});
    let hold = inbox.hold().unwrap();
    inbox.post(1).unwrap();
    rig.let_pass(SHORT);
    let first = inbox.figures().oldest;
    rig.let_pass(SHORT);
    assert!(first >= SHORT && inbox.figures().oldest >= first + SHORT);

    hold.resume();
    rig.settle();
    assert!(inbox.figures().last_wait >= first + SHORT);
    assert_eq!(inbox.figures().oldest, Duration::ZERO);
}

pub fn room_comes_to_one_who_waits_for_it(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 1>());
    inbox.post(1).unwrap();
    let inbox = rig.register_with(inbox, Options::new(), log.recorder()).unwrap();
    rig.finish(inbox.room()).unwrap().post(2);
    drop(rig.finish(inbox.room()));
    rig.settle();
    log.assert(&[1, 2]);
    assert_eq!((inbox.figures().refused, inbox.figures().reserved), (0, 0));
}

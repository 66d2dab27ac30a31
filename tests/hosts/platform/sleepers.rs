use super::*;

#[test]
fn only_a_sleeper_is_woken_and_only_once_for_each_ready_mailbox() {
    let rig = Manual::new(3);
    let [first, second] = [(); 2].map(|()| rig.runtime.register(4, |()| {}).unwrap());
    first.post(()).unwrap();
    assert_eq!((rig.dials.take_wakes(), rig.runtime.prepare_to_sleep()), (0, Status::Busy));

    rig.sleep(3);
    first.post(()).unwrap();
    first.post(()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);
    second.post(()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);
    assert!(rig.runtime.cancel_sleep() && !rig.runtime.cancel_sleep());
}

#[test]
fn a_runner_wakes_nobody_to_share_one_serial_mailbox() {
    let rig = Manual::new(2);
    let runtime = rig.runtime.clone();
    let idle = rig.runtime.register(1, |()| {}).unwrap();
    let busy = rig
        .runtime
        .register(64, move |index| _ = (index == 31).then(|| runtime.prepare_to_sleep()))
        .unwrap();
    (0..33).for_each(|index| busy.post(index).unwrap());
    rig.drain();
    assert_eq!(rig.dials.take_wakes(), 0);
    idle.post(()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);
}

#[test]
fn a_lone_runner_that_never_cancels_its_sleeps_is_owed_one_wake_up() {
    let rig = Manual::new(1);
    rig.sleep(5);
    rig.runtime.nudge();
    rig.runtime.nudge();
    assert_eq!((rig.dials.take_wakes(), rig.runtime.has_work()), (1, true));
}

#[test]
fn a_sleeper_is_woken_for_a_nearer_deadline_and_not_for_a_later_one() {
    let rig = Manual::new(1);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    assert_eq!(rig.sleep(1), Status::Idle);
    let timer = inbox.after(ns(50), 0, |_| ()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);

    assert_eq!(rig.sleep(1), Status::IdleUntil(Instant::from_nanos(50)));
    inbox.after(ns(70), 0, |_| ()).unwrap();
    timer.reset(ns(60));
    assert_eq!(rig.dials.take_wakes(), 0);
    timer.reset(ns(40));
    assert_eq!(rig.dials.take_wakes(), 1);
    timer.cancel();
    assert_eq!(rig.drain(), Status::IdleUntil(Instant::from_nanos(70)));
}

#[test]
fn a_drains_deadline_wakes_a_sleeper_and_goes_when_the_drain_does() {
    let rig = Manual::new(1);
    let inboxes = [(); 2].map(|()| rig.runtime.register(1, |_: Done<()>| {}).unwrap());
    let [first, second] = inboxes.each_ref().map(|inbox| inbox.reserve(0, |done| done).unwrap());
    for (inbox, limit) in inboxes.iter().zip([90, 80]) {
        rig.sleep(1);
        inbox.remove(Removal::Drain(ns(limit))).unwrap();
        inbox.remove(Removal::Drain(ns(500))).unwrap();
        assert_eq!(rig.dials.take_wakes(), 1);
    }
    first.cancel();
    assert_eq!(rig.drain(), Status::IdleUntil(Instant::from_nanos(80)));
    second.cancel();
    assert_eq!(rig.drain(), Status::Idle);
}

#[test]
fn a_sleeper_is_left_asleep_while_another_runner_spins() {
    let rig = Manual::new(2);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    let start = std::time::Instant::now();
    // Nothing shows when the spinning has begun, so a post may come too early: try until none does.
    for head_start in 0.. {
        rig.sleep(1);
        std::thread::scope(|scope| {
            scope.spawn(|| while !rig.runtime.spin(u32::MAX) {});
            std::thread::sleep(Duration::from_micros(100) * head_start);
            inbox.post(()).unwrap();
        });
        if rig.dials.take_wakes() == 0 {
            break;
        }
        assert!(start.elapsed() < crate::PATIENCE);
    }
    assert!(rig.runtime.cancel_sleep());
}

#[test]
fn a_sleeper_is_woken_again_once_the_other_runner_has_stopped_spinning() {
    let rig = Manual::new(2);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    rig.sleep(1);
    assert!(!rig.runtime.spin(1));
    inbox.post(()).unwrap();
    assert_eq!(rig.dials.take_wakes(), 1);
}

#[test]
fn a_runner_that_begins_a_call_hands_on_a_deadline_that_no_sleeper_knows_of() {
    let rig = Manual::new(4);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    let wakes_by_a_call = || {
        inbox.post(()).unwrap();
        rig.dials.take_wakes();
        rig.drain();
        rig.dials.take_wakes()
    };
    rig.sleep(4);
    inbox.after(ns(50), 0, |_| ()).unwrap();
    assert_eq!(wakes_by_a_call(), 1);
    rig.sleep(4);
    assert_eq!(wakes_by_a_call(), 0);
    rig.runtime.cancel_sleep();
    assert_eq!(wakes_by_a_call(), 1);
}

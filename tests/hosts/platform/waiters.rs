use std::pin::pin;

use super::*;

#[test]
fn the_end_of_shutdown_wakes_every_sleeper_and_waiter() {
    let rig = Manual::new(4);
    let inbox = rig.runtime.register(1, |_: Done<()>| {}).unwrap();
    let _withheld = inbox.reserve(0, |done| done).unwrap();
    let (mut stopped, mut idle) = (pin!(rig.runtime.stopped()), pin!(rig.runtime.idle()));
    let waiters = [watch(stopped.as_mut()), watch(idle.as_mut())];
    rig.runtime.request_shutdown(ns(10));
    assert_eq!(rig.sleep(4), Status::IdleUntil(Instant::from_nanos(10)));
    assert_eq!(waiters[0].take_wakes() + waiters[1].take_wakes(), 0);

    rig.dials.nanos.store(10, SeqCst);
    assert_eq!(rig.drain(), Status::Stopped);
    assert_eq!(
        (rig.dials.take_wakes(), waiters[0].take_wakes(), waiters[1].take_wakes()),
        (4, 1, 1)
    );
}

#[test]
fn each_waiter_is_woken_by_what_it_waits_for() {
    let rig = Manual::new(1);
    let inbox = rig.runtime.register(1, |()| {}).unwrap();
    let woken_by = |future: Pin<&mut dyn Future<Output = ()>>, cause: &mut dyn FnMut()| {
        let waiter = watch(pin!(future));
        cause();
        rig.drain();
        waiter.take_wakes()
    };
    let room = || async { drop(inbox.room().await) };
    let reserve = || inbox.reserve::<()>(0, |_| ()).ok();

    inbox.post(()).unwrap();
    assert_eq!(woken_by(pin!(room()), &mut || {}), 1);
    let mut completion = reserve();
    assert_eq!(woken_by(pin!(room()), &mut || completion.take().unwrap().cancel()), 1);
    completion = reserve();
    assert_eq!(woken_by(pin!(rig.runtime.idle()), &mut || completion.take().unwrap().cancel()), 1);
    completion = reserve();
    assert_eq!(woken_by(pin!(room()), &mut || inbox.remove(Removal::Drain(ns(9))).unwrap()), 1);
    assert_eq!(woken_by(pin!(inbox.removed()), &mut || drop(completion.take())), 1);
}

#[test]
fn the_last_cancellation_wakes_a_runner_only_if_someone_waits_for_idleness() {
    let rig = Manual::new(1);
    let inboxes = [(); 2].map(|()| rig.runtime.register(1, |_: Done<()>| {}).unwrap());
    let wakes_for_each_cancel = |watched: bool| {
        let completions = inboxes.each_ref().map(|inbox| inbox.reserve(0, |done| done).unwrap());
        let mut idle = pin!(rig.runtime.idle());
        let _waiter = watched.then(|| watch(idle.as_mut()));
        rig.sleep(1);
        let wakes = completions.map(|completion| {
            completion.cancel();
            rig.dials.take_wakes()
        });
        rig.drain();
        assert!(idle.poll(&mut task::Context::from_waker(Waker::noop())).is_ready());
        wakes
    };
    assert_eq!((wakes_for_each_cancel(false), wakes_for_each_cancel(true)), ([0, 0], [0, 1]));
}

#[test]
fn forcing_does_nothing_before_a_shutdown_or_after_it() {
    let rig = Manual::new(1);
    rig.runtime.force_shutdown();
    assert!(!rig.runtime.is_shutting_down());
    rig.runtime.request_shutdown(ns(1));
    assert_eq!(rig.drain(), Status::Stopped);
    rig.runtime.force_shutdown();
    assert!(!rig.runtime.timed_out());
}

use super::prelude::*;

pub fn holds_nest_and_what_arrived_is_delivered_on_resume(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let (outer, inner) = (inbox.hold().unwrap(), inbox.hold().unwrap());
    inbox.after(Duration::ZERO, 0, |_| 1).unwrap();
    inbox.post(2).unwrap();
    inner.resume();
    rig.let_pass(SHORT);
    log.assert(&[]);
    assert!(outer.is_settled() && !rig.scheduler().is_idle());
    assert!(rig.scheduler().handlers().next().unwrap().held);
    outer.resume();
    rig.settle();
    log.assert(&[1, 2]);
}

pub fn a_handler_can_hold_itself(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 4>());
    let holds = rig.keep(rig.mailbox::<Hold, 1>());
    let pause_after_one = with_context(move |number: u8, cx| {
        if number == 1 {
            let hold = cx.registration().hold().unwrap();
            log.push(hold.is_settled().into());
            holds.post(hold).unwrap();
        }
        log.push(number);
    });
    (1..=3).for_each(|number| inbox.post(number).unwrap());
    rig.register_with(inbox, Options::new(), pause_after_one).unwrap();
    rig.until(|| log.len() >= 2);
    rig.let_pass(SHORT);
    log.assert(&[0, 1]);
    rig.register_with(holds.clone(), Options::new(), Hold::resume).unwrap();
    rig.settle();
    log.assert(&[0, 1, 2, 3]);
}

pub fn a_hold_stops_a_handler_that_is_already_in_line(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.keep(rig.serve(log.recorder()));
    rig.inside(move || {
        inbox.post(1).unwrap();
        let hold = inbox.hold().unwrap();
        log.push(hold.is_settled().into());
        core::mem::forget(hold);
    });
    rig.let_pass(SHORT);
    log.assert(&[1]);
    assert_eq!(inbox.figures().depth, 1);
    inbox.remove(Removal::Discard).unwrap();
}

pub fn a_stale_hold_does_not_touch_the_next_handler(rig: &impl Rig) {
    let log = rig.log();
    let old = rig.serve(|_: u8| {});
    let stale = old.hold().unwrap();
    old.remove(Removal::Discard).unwrap();
    rig.finish(old.removed());
    let new = rig.register_with(old.address(), Options::new(), log.recorder()).unwrap();
    new.post(1).unwrap();
    rig.settle();

    let hold = new.hold().unwrap();
    new.post(2).unwrap();
    rig.finish(stale.settled());
    stale.resume();
    rig.let_pass(SHORT);
    log.assert(&[1]);
    hold.resume();
    rig.settle();
    log.assert(&[1, 2]);
}

use super::prelude::*;

pub fn a_discarding_removal_drops_the_backlog_and_then_the_handler(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<Token, 40>());
    let end = log.token(DROPPED);
    let inbox = rig.register_with(inbox, Options::new(), move |_| end.log().push(0)).unwrap();
    let _hold = inbox.hold().unwrap();
    (1..=40).for_each(|number| inbox.post(log.token(number)).unwrap());
    inbox.remove(Removal::Discard).unwrap();
    rig.finish(inbox.removed());
    log.assert(&core::array::from_fn::<_, 41, _>(
        |at| if at < 40 { at as u8 + 1 } else { DROPPED },
    ));
    assert_eq!(refusal(inbox.post(log.token(0))), Refusal::Removed);
    for figures in [inbox.figures(), rig.scheduler().figures()] {
        assert_eq!((books(figures), figures.refused), ((40, 0, 40), 1));
    }
    assert_eq!(rig.scheduler().handlers().count(), 0);
}

pub fn a_draining_removal_handles_the_backlog_and_refuses_more(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(mortal(log));
    let hold = inbox.hold().unwrap();
    (1..=3).for_each(|number| inbox.post(number).unwrap());
    inbox.remove(Removal::Drain(LONG)).unwrap();
    assert_eq!(refusal(inbox.post(4)), Refusal::Removed);
    hold.resume();
    rig.finish(inbox.removed());
    log.assert(&[1, 2, 3, DROPPED]);
}

pub fn a_draining_removal_waits_for_reserved_completions(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(mortal(log));
    let [finished, cancelled] =
        [1, 2].map(|key| inbox.reserve(key, |done| code(done.result)).unwrap());
    inbox.remove(Removal::Drain(LONG)).unwrap();
    rig.let_pass(SHORT);
    finished.complete(1);
    rig.let_pass(SHORT);
    assert!(!inbox.is_removed());
    cancelled.cancel();
    rig.finish(inbox.removed());
    log.assert(&[1, DROPPED]);
}

pub fn each_draining_removal_gives_up_at_its_own_deadline(rig: &impl Rig) {
    let [patient, second, first] = [(); 3].map(|()| rig.serve(|_: u8| {}));
    let _holds = [&patient, &second, &first].map(|inbox| {
        let hold = inbox.hold().unwrap();
        inbox.post(1).unwrap();
        inbox.remove(Removal::Drain(LONG)).unwrap();
        hold
    });
    let start = rig.scheduler().now();
    second.remove(Removal::Drain(2 * SHORT)).unwrap();
    first.remove(Removal::Drain(SHORT)).unwrap();
    for (inbox, limit) in [(&first, SHORT), (&second, 2 * SHORT)] {
        rig.finish(inbox.removed());
        assert!((start + limit..start + LONG).contains(&rig.scheduler().now()));
        assert_eq!(books(inbox.figures()), (1, 0, 1));
    }
    assert!(!patient.is_removed());
    patient.remove(Removal::Discard).unwrap();
    rig.finish(patient.removed());
}

pub fn a_handler_that_removes_itself_is_dropped_after_it_returns(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 6>());
    let end = log.token(DROPPED);
    let quitter = with_context(move |number: u8, cx| {
        cx.registration().remove(Removal::Discard).unwrap();
        end.log().push(number);
    });
    (1..=6).for_each(|number| inbox.post(number).unwrap());
    let inbox = rig.register_with(inbox, Options::new(), quitter).unwrap();
    rig.finish(inbox.removed());
    log.assert(&[1, DROPPED]);
    assert_eq!(books(inbox.figures()), (6, 1, 5));
}

pub fn a_handler_that_is_removed_while_in_line_is_not_called(rig: &impl Rig) {
    let log = rig.log();
    let victim = rig.serve(mortal(log));
    rig.inside(move || {
        victim.post(1).unwrap();
        victim.remove(Removal::Discard).unwrap();
    });
    rig.settle();
    log.assert(&[DROPPED]);
}

pub fn a_stale_registration_never_reaches_the_next_handler(rig: &impl Rig) {
    let log = rig.log();
    let old =
        rig.serve(with_context(|_: u8, cx| cx.registration().remove(Removal::Discard).unwrap()));
    old.post(0).unwrap();
    rig.finish(old.removed());
    let new = rig.register_with(old.address(), Options::new(), log.recorder()).unwrap();
    assert_eq!(old.remove(Removal::Discard), Err(ControlError::Stale));
    assert_eq!(old.hold().unwrap_err(), ControlError::Stale);

    // An address names the mailbox, whoever handles it.
    old.post(1).unwrap();
    rig.settle();
    log.assert(&[1]);
    assert!(old.is_removed() && !new.is_removed());
    assert_eq!((books(new.figures()), books(rig.scheduler().figures())), ((1, 1, 0), (2, 2, 0)));
}

pub fn a_removal_finishes_beside_a_busy_handler_of_higher_priority(rig: &impl Rig) {
    let log = rig.log();
    let hog = rig.serve_with(Priority::High, with_context(|(), cx| _ = cx.post(())));
    hog.post(()).unwrap();
    for removal in [Removal::Drain(LONG), Removal::Discard] {
        let low = rig.serve_with(Priority::Low, mortal(log));
        low.post(1).unwrap();
        low.remove(removal).unwrap();
        rig.finish(low.removed());
    }
    assert_eq!(log.count(DROPPED), 2);
    hog.remove(Removal::Discard).unwrap();
    rig.finish(hog.removed());
}

pub fn a_concurrent_handler_that_removes_itself_is_dropped_after_its_last_call(rig: &impl Rig) {
    struct Quitter(Token);

    impl ConcurrentHandler<u8> for Quitter {
        fn handle(&self, _: u8, cx: &Context<'_, u8>) {
            cx.registration().remove(Removal::Discard).unwrap();
            self.0.log().push(self.0.log().count(DROPPED) as u8);
        }
    }

    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 64>());
    (0..64).for_each(|number| inbox.post(number).unwrap());
    let inbox =
        rig.register_concurrent(inbox, Options::new(), Quitter(log.token(DROPPED))).unwrap();
    rig.finish(inbox.removed());
    let calls = log.count(0) as u64;
    assert_eq!((log.len() as u64, log.count(DROPPED)), (calls + 1, 1));
    assert_eq!(books(inbox.figures()), (64, calls, 64 - calls));
    assert!(calls < 16);
}

pub fn a_removal_ends_a_wait_for_room(rig: &impl Rig) {
    let inbox = rig.register_with(rig.mailbox::<u8, 1>(), Options::new(), |_: u8| {}).unwrap();
    let _hold = inbox.hold().unwrap();
    inbox.post(1).unwrap();
    inbox.remove(Removal::Drain(SHORT)).unwrap();
    assert_eq!(rig.finish(inbox.room()).unwrap_err(), Refusal::Removed);
}

pub fn no_call_starts_after_a_drain_with_no_time_to_spare(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 6>());
    let quitter = with_context(|number: u8, cx| {
        cx.registration().remove(Removal::Drain(Duration::ZERO)).unwrap();
        log.push(number);
    });
    (1..=6).for_each(|number| inbox.post(number).unwrap());
    let inbox = rig.register_with(inbox, Options::new(), quitter).unwrap();
    rig.finish(inbox.removed());
    log.assert(&[1]);
    assert_eq!(books(inbox.figures()), (6, 1, 5));
}

pub fn a_walk_of_the_handlers_may_remove_the_one_that_it_has_just_yielded(rig: &impl Rig) {
    let inboxes = [(); 5].map(|()| rig.serve(|_: u8| {}));
    let mut walk = rig.scheduler().handlers();
    for (at, inbox) in inboxes.iter().enumerate() {
        assert_eq!(walk.next().unwrap().mailbox, inbox.id());
        if at != 2 {
            inbox.remove(Removal::Discard).unwrap();
            rig.finish(inbox.removed());
        }
    }
    assert_eq!(walk.next(), None);
    assert!(rig.scheduler().handlers().map(|handler| handler.mailbox).eq([inboxes[2].id()]));
}

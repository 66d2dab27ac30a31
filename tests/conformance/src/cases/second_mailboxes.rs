use core::convert::identity;
use core::mem::replace;

use super::life::{Listener, START, STOP, life};
use super::prelude::*;
use super::requests::assert_room_in_table;
use super::supervision::{POISON, fragile, supervisor};

fn add_second(rig: &impl Rig, first: &Address<u8>) -> Registration<u8> {
    first.add_mailbox(rig.mailbox::<u8, 4>(), identity).unwrap()
}

fn post(to: &Address<u8>, entries: &[u8]) {
    entries.iter().for_each(|&entry| to.post(entry).unwrap());
}

/// A [`Listener`] that has started, and its two mailboxes.
fn listener(rig: &impl Rig) -> (&'static Log, Registration<u8>, Registration<u8>) {
    let log = rig.log();
    let first = rig.serve(Listener(log.token(DROPPED)));
    let second = add_second(rig, &first);
    rig.settle();
    (log, first, second)
}

pub fn data_waits_in_a_held_second_mailbox_while_control_goes_on(rig: &impl Rig) {
    let log = rig.log();
    let first = rig.serve(log.recorder());
    let second = first.add_mailbox(rig.mailbox::<u16, 2>(), |wide| (wide >> 8) as u8).unwrap();
    let busy = second.hold().unwrap();
    [11 << 8, 12 << 8].into_iter().for_each(|data| second.post(data).unwrap());
    assert_eq!(refusal(second.post(0)), Refusal::Full);
    first.post(1).unwrap();
    first.reserve(0, outcome).unwrap().complete(2);
    first.after(SHORT, 0, |_| 3).unwrap();
    rig.until(|| log.len() == 3);
    rig.until(|| !rig.scheduler().has_work());
    assert_eq!(second.figures().depth, 2);
    busy.resume();
    rig.settle();
    log.assert(&[1, 2, 3, 11, 12]);
}

pub fn a_handler_that_holds_its_second_mailbox_gets_no_more_from_it(rig: &impl Rig) {
    fn one_at_a_time(log: &'static Log, data: Registration<u8>) -> impl FnMut(u8) {
        let mut busy = None;
        move |entry| {
            drop(replace(&mut busy, (entry > 10).then(|| data.hold().unwrap())));
            // A hold is not settled before this call has returned.
            log.push(if busy.as_ref().is_some_and(Hold::is_settled) { u8::MAX } else { entry });
        }
    }

    let (log, Some(runner)) = (rig.log(), runner(rig)) else { return };
    let data = rig.mailbox::<u8, 4>();
    post(&data, &[11, 12, 13]);
    let build = |me: &Registration<u8>| {
        Ok::<_, SetupError>(rig.store(one_at_a_time(log, me.add_mailbox(&data, identity).unwrap())))
    };
    let inbox = rig.mailbox::<u8, 1>();
    let first = either!(runner, |it| it.try_register_from(inbox, "", build)).unwrap();
    for heard in [1, 3] {
        rig.until(|| log.len() >= heard && !rig.scheduler().has_work());
        first.post(0).unwrap();
    }
    rig.until(|| log.len() >= 5);
    log.assert(&[11, 0, 12, 0, 13]);
}

pub fn two_mailboxes_take_turns_and_a_timeout_waits_only_for_the_first(rig: &impl Rig) {
    let (log, first, second) = listener(rig);
    let hold = first.hold().unwrap();
    post(&first, &[1, 2]);
    post(&second, &[11, 12, 13, 14]);
    first.after(Duration::ZERO, 0, |_| 3).unwrap();
    rig.let_pass(SHORT);
    log.assert(&[START]);
    hold.resume();
    rig.settle();
    let place = |entry| log.position(entry).unwrap();
    assert!([11, 1, 12, 2, 3, 14].map(place).is_sorted() && [12, 13, 14].map(place).is_sorted());
    assert_eq!(log.len(), 8);
}

pub fn a_second_mailbox_has_its_handlers_name_and_priority_and_its_own_figures(rig: &impl Rig) {
    let options = Options::new().name("logger").priority(Priority::Low);
    let first = rig.serve_with(options, rig.log().recorder());
    let second = add_second(rig, &first);
    let hold = second.hold().unwrap();
    post(&second, &[1, 2, 3, 4]);
    assert!(second.post(5).is_err() && first.post(6).is_ok());
    let lines = rig.scheduler().handlers().map(|it| (it.name, it.priority, it.mailbox, it.held));
    let line = |it: &Address<u8>, held| ("logger", Priority::Low, it.id(), held);
    assert!(lines.eq([line(&first, false), line(&second, true)]));
    hold.resume();
    rig.settle();
    let load = |it: Figures| (books(it), it.peak, it.refused);
    assert_eq!(
        [first.figures(), second.figures()].map(load),
        [((5, 5, 0), 1, 0), ((4, 4, 0), 4, 1)]
    );
}

pub fn those_who_wait_at_a_second_mailbox_hear_of_room_and_of_its_end(rig: &impl Rig) {
    let (log, first, second) = listener(rig);
    let hold = second.hold().unwrap();
    rig.finish(hold.settled());
    post(&second, &[1, 2, 3, 4]);
    let Some(spawner) = spawner(rig, Options::new()) else { return };
    let [room, closed] = [(); 2].map(|()| rig.reply());
    spawner.when_room(second.address(), room.0).unwrap();
    poll_each(rig, &spawner);
    hold.resume();
    let permit = rig.finish(room.1).unwrap();
    rig.until(|| log.len() == 5);

    let _full =
        [permit, second.permit().unwrap(), second.permit().unwrap(), second.permit().unwrap()];
    spawner.when_room(second.address(), closed.0).unwrap();
    poll_each(rig, &spawner);
    first.remove(Removal::Discard).unwrap();
    assert_eq!(rig.finish(closed.1).unwrap_err(), Failure::Refused(Refusal::Removed));
}

pub fn a_drain_handles_both_backlogs_and_the_seconds_outcomes<R: Rig>(rig: &R) {
    let (log, first, second) = listener(rig);
    let (hold, owed) = (first.hold().unwrap(), second.reserve(0, outcome).unwrap());
    post(&first, &[1]);
    post(&second, &[11, 12, 13]);
    first.remove(Removal::Drain(LONG)).unwrap();
    assert_eq!(refusal(second.post(9)), Refusal::Removed);
    hold.resume();
    rig.until(|| log.count(STOP) == 1);
    owed.complete(14);
    rig.until(|| first.is_removed() && second.is_removed());
    log.assert(&[START, 11, 1, 12, 13, STOP, 14, DROPPED]);
    assert_room_in_table(&rig.serve(log.recorder()), R::SOURCES);
}

pub fn a_drain_waits_for_the_second_mailbox_of_a_handler_that_hears_no_stop(rig: &impl Rig) {
    let (log, data) = (rig.log(), rig.mailbox::<u8, 2>());
    let first = rig.serve(log.recorder());
    let second = first.add_mailbox(&data, |it| it).unwrap();
    let hold = second.hold().unwrap();
    (1..=2).for_each(|it| second.post(it).unwrap());
    first.remove(Removal::Drain(LONG)).unwrap();
    rig.serve(log.recorder()).post(9).unwrap();
    rig.until(|| log.count(9) == 1);
    assert!(!first.is_removed());
    hold.resume();
    rig.until(|| first.is_removed() && second.is_removed());
    log.assert(&[9, 1, 2]);
}

pub fn a_discard_or_a_drains_limit_drops_the_second_mailboxs_backlog<R: Rig>(rig: &R) {
    let (log, inbox, data) = (rig.log(), rig.mailbox::<u8, 1>(), rig.mailbox::<Token, 2>());
    for removal in [Removal::Discard, Removal::Drain(SHORT)] {
        let first = rig.register_with(inbox.clone(), Options::new(), log.recorder()).unwrap();
        let second = first.add_mailbox(&data, |_| 9).unwrap();
        let _hold = second.hold().unwrap();
        (0..2).for_each(|_| second.post(log.token(1)).unwrap());
        first.remove(removal).unwrap();
        rig.until(|| first.is_removed() && second.is_removed());
        assert_eq!(books(second.figures()), (2, 0, 2));
        assert_eq!(second.permit().unwrap_err(), Refusal::Removed);
    }
    log.assert(&[1; 4]);
    assert_room_in_table(&rig.serve(log.recorder()), R::SOURCES);
}

pub fn at_shutdown_the_stop_comes_after_the_second_mailboxs_backlog(rig: &impl Rig) {
    let (log, first, second) = listener(rig);
    let hold = first.hold().unwrap();
    post(&second, &[11, 12, 13]);
    rig.scheduler().request_shutdown(LONG);
    assert_eq!(refusal(second.post(9)), Refusal::ShuttingDown);
    hold.resume();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[START, 11, 12, 13, STOP, DROPPED]);
    assert!(second.is_removed() && !rig.scheduler().timed_out());
}

pub fn a_held_second_mailbox_lets_the_stop_by_and_keeps_its_handler_alive(rig: &impl Rig) {
    let (log, first, second) = listener(rig);
    let (hold, flags) = (second.hold().unwrap(), first.flags(0, |_| 1).unwrap());
    post(&second, &[11, 12]);
    rig.scheduler().request_shutdown(LONG);
    rig.until(|| log.count(STOP) == 1 && !rig.scheduler().has_work());
    flags.raise(1).unwrap();
    rig.until(|| log.len() == 3);
    hold.resume();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[START, STOP, 1, 11, 12, DROPPED]);
    assert!(!rig.scheduler().timed_out());
}

pub fn at_shutdowns_limit_a_second_mailboxs_backlog_is_discarded(rig: &impl Rig) {
    let (log, _, second) = listener(rig);
    let _hold = second.hold().unwrap();
    post(&second, &[11, 12]);
    rig.scheduler().request_shutdown(LONG);
    rig.until(|| log.count(STOP) == 1);
    rig.shut_down(SHORT);
    log.assert(&[START, STOP, DROPPED]);
    assert_eq!((books(second.figures()), rig.scheduler().timed_out()), ((2, 0, 2), true));
}

pub fn removing_a_second_mailbox_leaves_its_handler_as_it_was<R: Rig>(rig: &R) {
    let (log, first, mut second) = listener(rig);
    for removal in [Removal::Drain(LONG), Removal::Discard] {
        assert_room_in_table(&first, R::SOURCES - 1);
        let hold = first.hold().unwrap();
        post(&second, &[11, 12]);
        second.remove(removal).unwrap();
        hold.resume();
        rig.finish(second.removed());
        first.post(1).unwrap();
        rig.settle();
        let old = second;
        second = first.add_mailbox(old.address(), |entry| entry + 10).unwrap();
        assert_eq!(old.hold().unwrap_err(), ControlError::Stale);
    }
    second.post(13).unwrap();
    rig.shut_down(LONG);
    log.assert(&[START, 11, 12, 1, 1, 23, STOP, DROPPED]);
    assert!(!rig.scheduler().timed_out());
}

pub fn a_mailbox_that_was_a_second_can_have_a_handler_of_its_own(rig: &impl Rig) {
    let (log, _, second) = listener(rig);
    second.remove(Removal::Discard).unwrap();
    rig.finish(second.removed());
    let own = rig.log();
    let first = rig.register_with(second.address(), Options::new(), own.recorder()).unwrap();
    first.post(1).unwrap();
    first.after(Duration::ZERO, 0, |_| 2).unwrap();
    rig.until(|| own.len() == 2);
    add_second(rig, &first).post(3).unwrap();
    rig.settle();
    own.assert(&[1, 2, 3]);
    log.assert(&[START]);
}

pub fn a_monitor_of_either_mailbox_tells_when_that_one_has_gone(rig: &impl Rig) {
    let (log, first) = (rig.log(), rig.serve(rig.log().recorder()));
    let supervisor = supervisor(rig, log);
    let monitor = |of, key| supervisor.monitor(of, key, identity).unwrap();
    let before = monitor(&first, 7);
    let second = add_second(rig, &first);
    let _monitors = (before, monitor(&first, 7), monitor(&second, 8));
    second.remove(Removal::Discard).unwrap();
    rig.until(|| log.len() == 2);
    log.assert(&[8, 1]);

    let next = add_second(rig, &first);
    let next_monitor = monitor(&next, 9);
    first.remove(Removal::Discard).unwrap();
    rig.until(|| log.len() >= 8);
    rig.settle();
    assert_eq!([7, 9, 1].map(|entry| log.count(entry)), [2, 1, 4]);
    drop(next_monitor);
}

pub fn a_concurrent_handler_gets_each_of_its_second_mailboxs_messages_once(rig: &impl Rig) {
    let log = rig.log();
    let first = rig.register_concurrent(rig.mailbox::<u8, 4>(), Options::new(), log.recorder());
    let first = first.unwrap();
    let second = add_second(rig, &first);
    let hold = second.hold().unwrap();
    post(&second, &[5, 6, 7, 8]);
    post(&first, &[1, 2, 3, 4]);
    rig.until(|| log.len() == 4);
    assert_eq!(second.figures().depth, 4);
    hold.resume();
    rig.shut_down(LONG);
    assert!(log.len() == 8 && (1..=8).all(|entry| log.count(entry) == 1));
    assert_eq!((books(second.figures()), rig.scheduler().timed_out()), ((4, 4, 0), false));
}

pub fn a_second_mailbox_that_cannot_be_added_says_why<R: Rig>(rig: &R) {
    let (log, first, second) = listener(rig);
    let (other, spare) = (rig.serve(log.recorder()), rig.mailbox::<u8, 4>());
    let error = |to: &Address<u8>, new: &Address<u8>| to.add_mailbox(new, identity).unwrap_err();
    for (to, new) in [(&*first, &spare), (&other, &first), (&other, &second), (&other, &other)] {
        assert_eq!(error(to, new), SourceError::Occupied);
    }
    assert_eq!([error(&spare, &spare), error(&second, &spare)], [SourceError::Unregistered; 2]);
    assert_eq!(second.after(LONG, 0, |_| 0).unwrap_err(), SourceError::Unregistered);
    assert_eq!(second.flags(0, |_| 0).unwrap_err(), SourceError::Unregistered);
    let taken = rig.register_with(second.address(), Options::new(), log.recorder());
    assert_eq!(taken.unwrap_err().reason, SetupError::Occupied);

    (1..R::SOURCES).for_each(|_| drop(other.after(LONG, 0, |_| 0).unwrap()));
    assert_eq!(error(&other, &spare), SourceError::TableFull);
    other.remove(Removal::Discard).unwrap();
    assert_eq!(error(&other, &spare), SourceError::Closed(Refusal::Removed));
    second.post(1).unwrap();
    rig.settle();
    log.assert(&[START, 1]);
}

pub fn a_second_mailbox_is_served_at_its_handlers_priority(rig: &impl Rig) {
    let log = rig.log();
    let [low, normal, high] = [Priority::Low, Priority::Normal, Priority::High]
        .map(|at| rig.serve_with(at, log.recorder()));
    let (low, high) = (add_second(rig, &low), add_second(rig, &high));
    rig.inside(move || {
        post(&low, &[4]);
        post(&normal, &[3]);
        post(&high, &[1, 2]);
    });
    rig.settle();
    log.assert(&[1, 2, 3, 4]);
}

pub fn a_second_mailbox_stays_through_a_restart_and_leaves_with_a_retired_handler(rig: &impl Rig) {
    let (log, data) = (rig.log(), rig.mailbox::<u8, 6>());
    let first = rig.serve(rig.store(restarting(1, LONG, || with_life(life, fragile(log)))));
    post(&data, &[1, POISON, 2, POISON, 3]);
    let hold = first.hold().unwrap();
    let second = first.add_mailbox(data, identity).unwrap();
    hold.resume();
    rig.until(|| first.is_removed() && second.is_removed());
    log.assert(&[START, 1, DROPPED, START, 2, DROPPED]);
    assert_eq!((books(second.figures()), first.figures().panicked), ((5, 4, 1), 2));
    assert_eq!(refusal(second.post(4)), Refusal::Panicked);
}

pub fn a_second_mailboxs_constructor_that_panics_costs_one_message(rig: &impl Rig) {
    let (log, data) = (rig.log(), rig.mailbox::<Option<u8>, 2>());
    let first = rig.serve_with(Options::new().resume_after_panic(), log.recorder());
    [None, Some(1)].into_iter().for_each(|it| data.post(it).unwrap());
    let second = first.add_mailbox(data, |it| it.expect("it is meant to panic")).unwrap();
    rig.shut_down(LONG);
    log.assert(&[1]);
    assert_eq!((books(second.figures()), first.figures().panicked), ((2, 2, 0), 1));
    assert!(!rig.scheduler().timed_out());
}

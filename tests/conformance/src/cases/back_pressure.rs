use super::prelude::*;

/// Starts a wait for room, and returns the future of its outcome.
fn when_room<S: HasRoom<Room: Send>>(
    rig: &impl Rig,
    spawner: &Spawner,
    slots: S,
) -> (Spawned, Pending<S::Room>) {
    let (completion, room) = rig.reply();
    (spawner.when_room(slots, completion).unwrap(), room)
}

/// A handler with one slot, and the permit that fills it.
fn full(rig: &impl Rig, log: &'static Log) -> (Registration<u8>, Permit<u8>) {
    let inbox = rig.register_with(rig.mailbox::<u8, 1>(), Options::new(), log.recorder()).unwrap();
    let permit = inbox.permit().unwrap();
    (inbox, permit)
}

pub fn a_permit_keeps_a_slot_for_a_post_or_an_outcome_until_it_is_dropped(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 3>());
    let [posted, reserved, dropped] = [(); 3].map(|()| inbox.permit().unwrap());
    assert_eq!(
        (inbox.permit().unwrap_err(), refusal(inbox.post(9))),
        (Refusal::Full, Refusal::Full)
    );
    drop(dropped);
    inbox.post(1).unwrap();
    let completion = reserved.reserve(7, outcome);
    assert_eq!((completion.key(), inbox.figures().reserved, inbox.figures().refused), (7, 2, 2));
    completion.complete(2);
    posted.post(3);
    rig.register_with(inbox, Options::new(), log.recorder()).unwrap();
    rig.settle();
    log.assert(&[1, 2, 3]);
}

pub fn a_permit_outlasts_the_start_of_a_shutdown_but_not_its_handler(rig: &impl Rig) {
    let log = rig.log();
    let ((removed, stale), (inbox, permit)) = (full(rig, log), full(rig, log));
    removed.remove(Removal::Discard).unwrap();
    rig.finish(removed.removed());
    assert_eq!(removed.permit().unwrap_err(), Refusal::Removed);
    stale.post(1);
    assert_eq!(books(removed.figures()), (1, 0, 1));
    rig.scheduler().request_shutdown(LONG);
    assert_eq!(inbox.permit().unwrap_err(), Refusal::ShuttingDown);
    permit.post(2);
    rig.finish(rig.scheduler().stopped());
    log.assert(&[2]);
}

pub fn the_room_that_is_heard_of_in_a_mailbox_is_the_hearers_own(rig: &impl Rig) {
    let (log, Some(spawner)) = (rig.log(), spawner(rig, Options::new())) else { return };
    let (inbox, permit) = full(rig, log);
    let (_, mut room) = when_room(rig, &spawner, inbox.address());
    poll_each(rig, &spawner);
    assert!(is_pending(Pin::new(&mut room)));
    permit.post(1);
    let permit = rig.finish(room).unwrap();
    assert_eq!(refusal(inbox.post(9)), Refusal::Full);

    let (_, room) = when_room(rig, &spawner, inbox.adapt(|half: u8| 2 * half));
    permit.post(2);
    let permit = rig.finish(room).unwrap();
    assert_eq!(refusal(inbox.post(9)), Refusal::Full);
    permit.post(3);
    rig.settle();
    log.assert(&[1, 2, 6]);
    assert_eq!(inbox.figures().refused, 2);
}

pub fn each_slot_that_a_pool_frees_goes_to_one_who_waits_for_it(rig: &impl Rig) {
    let Some(spawner) = spawner_of::<3>(rig, Options::new()) else { return };
    let pool = rig.pool::<u8, 1>();
    let taken = pool.take(1).unwrap();
    let [(_, first), (_, mut second)] = [(); 2].map(|()| when_room(rig, &spawner, pool.clone()));
    // One that had not begun to wait could take the slot that the other is woken for.
    poll_each(rig, &spawner);
    drop(taken);
    let vacancy = rig.finish(first).unwrap();
    assert!(pool.vacancy().is_err() && is_pending(Pin::new(&mut second)));
    drop(vacancy);
    assert_eq!(*rig.finish(second).unwrap().fill(2), 2);
    assert_eq!(pool.figures().depth, 0);
}

pub fn a_wait_for_room_ends_when_it_is_cancelled_or_its_mailbox_closes(rig: &impl Rig) {
    let (log, Some(spawner)) = (rig.log(), spawner(rig, Options::new())) else { return };
    let (inbox, _permit) = full(rig, log);
    let [(wait, cancelled), (_, closed)] =
        [(); 2].map(|()| when_room(rig, &spawner, inbox.address()));
    let refused = spawner.when_room(inbox.address(), rig.reply().0);
    assert_eq!(refusal(refused), Refusal::Full);
    rig.let_pass(Duration::ZERO);
    assert_eq!(wait.cancel(), Race::Won);
    assert_eq!(rig.finish(cancelled).unwrap_err(), Failure::Cancelled);
    inbox.remove(Removal::Discard).unwrap();
    assert_eq!(rig.finish(closed).unwrap_err(), Failure::Refused(Refusal::Removed));
}

pub fn a_wait_for_room_that_ends_unheard_leaves_the_slot_to_the_next(rig: &impl Rig) {
    let (log, Some(spawner)) = (rig.log(), spawner_of::<3>(rig, Options::new())) else { return };
    let (inbox, permit) = full(rig, log);
    let [(_, unheard), (_, next)] = [(); 2].map(|()| when_room(rig, &spawner, inbox.address()));
    poll_each(rig, &spawner);
    drop((unheard, permit));
    rig.finish(next).unwrap().post(1);
    rig.settle();
    log.assert(&[1]);
}

pub fn a_producer_that_waits_for_room_finishes_through_a_shutdown(rig: &impl Rig) {
    type Wait = (Address<u8>, Completion<Permit<u8>>);

    let (log, Some(spawner)) = (rig.log(), spawner(rig, Options::new())) else { return };
    let (sink, permit) = full(rig, log);
    let waits = rig.mailbox::<Wait, 1>();
    rig.register_with(waits.clone(), Options::new(), waiter(spawner)).unwrap();
    let producer = rig.serve(producer(sink.address(), waits.clone()));
    waits.post((sink.address(), producer.reserve(1, Done::from).unwrap())).unwrap();
    rig.let_pass(Duration::ZERO);
    rig.scheduler().request_shutdown(LONG);
    permit.post(0);
    rig.finish(rig.scheduler().stopped());
    log.assert(&[0, 1, 2, 3, 4, 5]);
    let Figures { refused, discarded, panicked, .. } = rig.scheduler().figures();
    assert_eq!((refused, discarded, panicked, rig.scheduler().timed_out()), (0, 0, 0, false));

    fn waiter(spawner: Spawner) -> impl FnMut(Wait) {
        move |(sink, completion)| drop(spawner.when_room(sink, completion).unwrap())
    }

    fn producer(sink: Address<u8>, waits: Address<Wait>) -> impl Handler<Done<Permit<u8>>> {
        with_context(move |room: Done<Permit<u8>>, cx| {
            room.result.unwrap().post(room.key as u8);
            if room.key < 5 {
                waits.post((sink.clone(), cx.reserve(room.key + 1, Done::from).unwrap())).unwrap();
            }
        })
    }
}

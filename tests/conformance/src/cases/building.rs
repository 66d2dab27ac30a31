use super::life::{Listener, START, STOP};
use super::prelude::*;
use super::requests::assert_room_in_table;

type Built = Result<Registration<u8>, SetupError>;

/// Registers a [`Listener`], unless `build` fails.
fn register_from(
    rig: &impl Rig,
    inbox: &Address<u8>,
    log: &'static Log,
    build: &dyn Fn(&Registration<u8>) -> Result<(), SetupError>,
) -> Option<Built> {
    let build = |me: &Registration<u8>| build(me).map(|()| Listener(log.token(DROPPED)));
    Some(either!(runner(rig)?, |it| it.try_register_from(inbox, "built", build)))
}

pub fn what_arrives_while_a_handler_is_built_waits_for_its_start(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 8>());
    inbox.post(1).unwrap();
    let built = register_from(rig, &inbox, log, &|me| {
        me.post(2).unwrap();
        me.after(Duration::ZERO, 0, |_| 3).unwrap();
        rig.let_pass(SHORT);
        Ok(())
    });
    let Some(built) = built else { return };
    let line = rig.scheduler().handlers().next().unwrap();
    assert_eq!((line.name, line.held, line.mailbox), ("built", false, built.unwrap().id()));
    let again = register_from(rig, &inbox, log, &|_| unreachable!());
    assert_eq!(again.unwrap().unwrap_err(), SetupError::Occupied);
    rig.settle();
    rig.shut_down(LONG);
    log.assert(&[START, 1, 2, 3, STOP, DROPPED]);
}

pub fn a_build_that_fails_leaves_no_registration_backlog_or_source<R: Rig>(rig: &R) {
    let (log, inbox, data) = (rig.log(), rig.mailbox::<u8, 8>(), rig.mailbox::<u8, 4>());
    let built = register_from(rig, &inbox, log, &|me| {
        me.post(1).unwrap();
        me.every(SHORT, 0, |_| 2).unwrap();
        me.add_mailbox(&data, u8::from).unwrap().post(3).unwrap();
        Err(SetupError::BadCapacity)
    });
    let Some(built) = built else { return };
    assert_eq!(built.unwrap_err(), SetupError::BadCapacity);
    rig.until(|| rig.scheduler().handlers().next().is_none());
    assert_eq!([inbox.figures(), data.figures()].map(books), [(1, 0, 1); 2]);
    assert_room_in_table(
        &register_from(rig, &inbox, log, &|_| Ok(())).unwrap().unwrap(),
        R::SOURCES,
    );
    rig.settle();
    log.assert(&[START]);
}

pub fn a_handler_that_is_removed_or_shut_down_as_it_is_built_is_never_called(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 8>());
    for removal in [Some(Removal::Discard), Some(Removal::Drain(LONG)), None] {
        let built = register_from(rig, &inbox, log, &|me| {
            me.post(1).unwrap();
            match removal {
                Some(removal) => me.remove(removal).unwrap(),
                None => rig.scheduler().request_shutdown(LONG),
            }
            Ok(())
        });
        let Some(built) = built else { return };
        assert_eq!(built.unwrap_err(), SetupError::ShuttingDown);
        rig.until(|| rig.scheduler().handlers().next().is_none());
    }
    log.assert(&[DROPPED; 3]);
}

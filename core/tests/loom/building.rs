//! A handler that is built from its own registration, against posts and shutdown.

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_post_that_races_the_building_of_its_handler_waits_for_the_start() {
    model(2, || {
        let (rig, log, inbox) = (Rig::new(1), Log::new(), mailbox(1));
        let (address, handler) = (inbox.clone(), with_life(Some, log.writer()));
        let poster = thread::spawn(move || address.post(None).unwrap());
        let builder = rig.spawn(|rig| {
            rig.register_from(inbox, Options::new(), |_| handler).unwrap();
        });
        rig.serve_until(|| log.len() == 2);
        [poster, builder].into_iter().for_each(|thread| thread.join().unwrap());
        rig.finish();
        assert_eq!(log.entries(), [Some(LifeEvent::Start), None, Some(LifeEvent::Stop)]);
    });
}

#[test]
fn a_handler_that_is_built_as_shutdown_begins_is_refused_or_told_to_start_and_stop() {
    model(3, || {
        let (rig, log, drops) = (Rig::new(1), Log::new(), Plain::default());
        let state = Box::new((Mortal(drops.clone()), log.writer()));
        let handler = with_life(|event| event, move |event| (state.0.touch(), state.1(event)).1);
        let builder =
            rig.spawn(|rig| rig.register_from(mailbox(1), Options::new(), |_| handler).err());
        rig.request_shutdown(AGES);
        rig.serve();
        match builder.join().unwrap() {
            None => assert_eq!(log.entries(), [LifeEvent::Start, LifeEvent::Stop]),
            Some(why) => assert_eq!((why, log.len()), (SetupError::ShuttingDown, 0)),
        }
        assert_eq!(drops.get(), 1);
        rig.finish();
    });
}

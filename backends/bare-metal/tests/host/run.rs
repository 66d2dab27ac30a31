use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use postlude_bare_metal::{Idle, Level, run};
use postlude_core::{Dispatcher, Mailbox, Priority, SetupError};

use crate::keep;

#[test]
fn the_idle_step_does_not_sleep_on_work() {
    let dispatcher = keep(Dispatcher::<0>::new());
    let inbox =
        dispatcher.register_with(keep(Mailbox::<_, 1>::new()), Priority::Low, |()| {}).unwrap();
    let mut sleeps = 0;
    (|| sleeps += 1).idle(dispatcher);
    inbox.post(()).unwrap();
    (|| sleeps += 1).idle(dispatcher);
    assert_eq!(sleeps, 1);
}

#[test]
fn the_loop_sleeps_only_when_all_is_handled_and_ends_with_shutdown() {
    let (dispatcher, sum) = (keep(Dispatcher::<0>::new()), keep(AtomicU32::new(0)));
    let add = |number| _ = sum.fetch_add(number, Relaxed);
    let inbox =
        dispatcher.register_with(keep(Mailbox::<_, 100>::new()), Priority::Low, add).unwrap();
    let mut seen = Vec::new();
    run(&dispatcher.runner(), || {
        seen.push(sum.load(Relaxed));
        match seen.len() {
            ..3 => (0..100).for_each(|_| inbox.post(1).unwrap()),
            _ => dispatcher.request_shutdown(Duration::ZERO),
        }
    });
    assert_eq!(seen, [0, 100, 200]);
}

#[test]
fn a_level_raises_its_interrupt_once_for_each_spell_of_work() {
    static RAISED: AtomicU32 = AtomicU32::new(0);
    static LEVEL: Level = Level::new(|| _ = RAISED.fetch_add(1, Relaxed));
    let dispatcher = keep(Dispatcher::<0>::new());
    let inbox =
        dispatcher.register_with(keep(Mailbox::<_, 99>::new()), Priority::Low, |()| {}).unwrap();
    LEVEL.start(dispatcher).unwrap();
    assert_eq!(LEVEL.start(dispatcher), Err(SetupError::Occupied));
    for spell in 1..4 {
        assert_eq!(RAISED.load(Relaxed), spell);
        LEVEL.serve(&dispatcher.runner());
        assert_eq!(inbox.figures().depth, 0);
        (0..99).for_each(|_| inbox.post(()).unwrap());
    }
}

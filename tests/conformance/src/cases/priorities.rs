use core::num::NonZeroU8;

use super::prelude::*;

pub fn higher_priorities_go_first(rig: &impl Rig) {
    let log = rig.log();
    let [low, normal, high] = [Priority::Low, Priority::Normal, Priority::High]
        .map(|at| rig.serve_with(at, log.recorder()));
    rig.inside(move || {
        for (inbox, number) in [(&low, 5), (&normal, 3), (&high, 1), (&normal, 4), (&high, 2)] {
            inbox.post(number).unwrap();
        }
    });
    rig.settle();
    log.assert(&[1, 2, 3, 4, 5]);
}

pub fn a_higher_priority_waits_for_one_call(rig: &impl Rig) {
    let log = rig.log();
    let high = rig.serve_with(Priority::Normal, log.recorder()).address();
    let low = rig.serve_with(Priority::Low, move |number: u8| {
        high.post(number + 10).unwrap();
        log.push(number);
    });
    rig.inside(move || (1..=3).for_each(|number| low.post(number).unwrap()));
    rig.settle();
    log.assert(&[1, 11, 2, 12, 3, 13]);
}

pub fn equal_priorities_take_turns_of_32(rig: &impl Rig) {
    let log = rig.log();
    let [first, second] = [(); 2].map(|()| {
        rig.register_with(rig.mailbox::<u8, 34>(), Options::new(), log.recorder()).unwrap()
    });
    rig.inside(move || {
        (0..34).for_each(|_| first.post(1).unwrap());
        (0..33).for_each(|_| second.post(2).unwrap());
    });
    rig.settle();
    let turns: [u8; 67] = core::array::from_fn(|call| match call {
        0..32 | 64..66 => 1,
        _ => 2,
    });
    log.assert(&turns);
}

pub fn the_length_of_a_turn_can_be_set(rig: &impl Rig) {
    let log = rig.log();
    rig.scheduler().set_turn(NonZeroU8::new(2).unwrap());
    let (first, second) = (rig.serve(log.recorder()), rig.serve(log.recorder()));
    rig.inside(move || {
        (1..=5).for_each(|number| first.post(number).unwrap());
        (11..=13).for_each(|number| second.post(number).unwrap());
    });
    rig.settle();
    log.assert(&[1, 2, 11, 12, 3, 4, 13, 5]);
}

pub fn a_handler_that_always_posts_to_itself_starves_neither_a_timer_nor_a_stop(rig: &impl Rig) {
    let log = rig.log();
    let spinner = rig.serve(with_context(|(), cx| _ = cx.post(())));
    let stopper = rig.serve(with_context(|_: Tick, cx| {
        log.push(1);
        cx.scheduler().request_shutdown(Duration::ZERO);
    }));
    spinner.post(()).unwrap();
    stopper.after(Duration::ZERO, 0, |tick| tick).unwrap();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[1]);
    assert!(rig.scheduler().timed_out());
}

pub fn a_handlers_posts_and_sources_alternate(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let hold = inbox.hold().unwrap();
    (1..=3).for_each(|number| inbox.post(number).unwrap());
    for key in 11..=14 {
        inbox.flags(key, |raised| raised.key as u8).unwrap().raise(1).unwrap();
    }
    hold.resume();
    rig.settle();
    log.assert(&[11, 1, 12, 2, 13, 3, 14]);
}

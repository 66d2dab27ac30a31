//! Idle steps for a critical section inside which a sleep would never end.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use postlude_bare_metal::{Idle, Unmasked};
use postlude_core::{Dispatcher, Mailbox, Status};

use crate::counter::new;
use crate::keep;

/// Another thread stands for an interrupt: it gets in only while the critical section is free.
fn assert_unmasked() {
    let (entered, heard) = mpsc::channel();
    thread::spawn(move || critical_section::with(|_| entered.send(())));
    heard.recv_timeout(Duration::from_secs(60)).expect("it sleeps inside the critical section");
}

#[test]
fn an_unmasked_step_sleeps_outside_the_critical_section_and_not_on_work() {
    let dispatcher = keep(Dispatcher::<0>::new());
    let inbox = dispatcher.register(keep(Mailbox::<_, 1>::new()), |()| {}).unwrap();
    let mut sleeps = 0;
    let mut step = Unmasked(|| {
        assert_unmasked();
        sleeps += 1;
    });
    step.idle(dispatcher);
    inbox.post(()).unwrap();
    step.idle(dispatcher);
    assert_eq!(sleeps, 1);
}

#[test]
fn a_clocks_unmasked_step_sets_the_alarm_and_then_does_the_same() {
    let ((model, clock), dispatcher) = (new::<1_000, 16>(), keep(Dispatcher::<1>::new()));
    let heard = keep(AtomicBool::new(false));
    clock.start();
    dispatcher.attach(clock).unwrap();
    let inbox = dispatcher.register(keep(Mailbox::<_, 1>::new()), |it| heard.store(it, Relaxed));
    let inbox = inbox.unwrap();
    inbox.after(Duration::from_millis(300), 0, |_| true).unwrap();

    inbox.post(false).unwrap();
    clock.idle_unmasked(|| panic!("it sleeps on work")).idle(dispatcher);
    while dispatcher.poll() == Status::Busy {}
    let sleep = || {
        assert_unmasked();
        model.sleep();
    };
    clock.idle_unmasked(sleep).idle(dispatcher);
    assert!((301..=302).contains(&model.counts.load(Relaxed)));
    clock.on_alarm(&[dispatcher]);
    while dispatcher.poll() == Status::Busy {}
    assert!(heard.load(Relaxed));
}

use super::completions::{lender, receiver};
use super::prelude::*;

type Job = (Shared<u8>, Completion<u8>);

fn fail_on_three((number, done): Job) {
    assert_ne!(*number, 3, "a handler that is meant to panic");
    done.complete(0);
}

/// Gives `register` a mailbox with six jobs in it, and returns their outcomes and its figures.
fn six_jobs(
    rig: &impl Rig,
    register: impl FnOnce(Address<Job>) -> Registration<Job>,
) -> (&'static Log, Figures) {
    let (log, pool, jobs) = (rig.log(), rig.pool::<u8, 6>(), rig.mailbox::<Job, 6>());
    let receiver = receiver(rig, log);
    for number in 1..=6 {
        let done = receiver.reserve(number.into(), |done| done).unwrap();
        jobs.post((pool.take(number).unwrap().share(), done)).unwrap();
    }
    let worker = register(jobs);
    rig.settle();
    assert_eq!((pool.figures().depth, worker.figures().panicked), (0, 1));
    (log, worker.figures())
}

pub fn a_panic_retires_a_serial_handler_and_tells_every_sender(rig: &impl Rig) {
    let (log, figures) =
        six_jobs(rig, |jobs| rig.register_with(jobs, Options::new(), fail_on_three).unwrap());
    log.assert(&[1, 0, 2, 0, 3, ABANDONED, 4, ABANDONED, 5, ABANDONED, 6, ABANDONED]);
    assert_eq!(books(figures), (6, 3, 3));
}

pub fn a_handler_can_opt_to_resume_after_a_panic(rig: &impl Rig) {
    let options = Options::new().resume_after_panic();
    let (log, figures) =
        six_jobs(rig, |jobs| rig.register_with(jobs, options, fail_on_three).unwrap());
    log.assert(&[1, 0, 2, 0, 3, ABANDONED, 4, 0, 5, 0, 6, 0]);
    assert_eq!(books(figures), (6, 6, 0));
}

pub fn a_panic_costs_a_concurrent_batch_one_message(rig: &impl Rig) {
    let register = |jobs| rig.register_concurrent(jobs, Options::new(), fail_on_three).unwrap();
    let (log, figures) = six_jobs(rig, register);
    assert_eq!((log.count(0), log.count(ABANDONED), books(figures)), (5, 1, (6, 6, 0)));
}

pub fn a_loan_returns_after_a_panic(rig: &impl Rig) {
    let log = rig.log();
    let lender = lender(rig, log);
    let borrower = rig.serve(borrowing(|number: &mut u8| {
        *number += 1;
        panic!("a handler that is meant to panic");
    }));
    borrower.post(lender.lend(10, 1, |back| back).unwrap()).unwrap();
    rig.settle();
    log.assert(&[11, PANICKED]);
    assert!(borrower.is_removed());
    assert_eq!(refusal(borrower.post(lender.lend(20, 2, |back| back).unwrap())), Refusal::Panicked);
}

pub fn panicking_destructors_cost_no_slot_and_stop_no_removal(rig: &impl Rig) {
    let (pool, bomb) = (rig.pool::<Bomb, 3>(), Bomb);
    let inbox = rig.serve(move |_: Owned<Bomb>| _ = &bomb);
    let _hold = inbox.hold().unwrap();
    (0..3).for_each(|_| inbox.post(pool.take(Bomb).unwrap()).unwrap());
    inbox.remove(Removal::Discard).unwrap();
    rig.finish(inbox.removed());
    assert_eq!((books(inbox.figures()), inbox.figures().panicked), ((3, 0, 3), 4));
    assert_eq!(pool.figures().depth, 0);
}

pub fn a_panicking_constructor_costs_no_slot(rig: &impl Rig) {
    let options = Options::new().resume_after_panic();
    let receiver = rig.serve_with(options, |()| {});
    let worker = rig.serve_with(options, |done: Completion<u8>| done.complete(0));
    worker
        .post(receiver.reserve(0, |_| panic!("a constructor that is meant to panic")).unwrap())
        .unwrap();
    let flags = receiver.flags(0, |_| panic!("a constructor that is meant to panic")).unwrap();
    flags.raise(1).unwrap();
    rig.settle();
    assert_eq!((worker.figures().panicked, receiver.figures().panicked), (0, 2));
    assert_eq!(books(receiver.figures()), (2, 1, 1));
    assert_eq!((receiver.figures().reserved, flags.cancel()), (0, Race::Won));
}

pub fn a_constructor_that_panics_while_its_completions_holder_does_aborts_nothing(rig: &impl Rig) {
    let receiver = rig.serve(|_: u8| {});
    let worker = rig.serve(|_: Completion<u8>| panic!("a handler that is meant to panic"));
    worker.post(receiver.reserve(0, |done| done.result.unwrap()).unwrap()).unwrap();
    rig.settle();
    assert_eq!((worker.figures().panicked, receiver.figures().panicked), (1, 1));
    assert_eq!((books(receiver.figures()), receiver.figures().reserved), ((1, 0, 1), 0));
    assert!(worker.is_removed() && !receiver.is_removed());
}

//! Requests that one actor makes, and that others answer and withdraw as their time runs out.

use core::time::Duration;

use postlude::{Completion, Done, Failure, Race, Refusal, Request, RequestError};
use postlude_firmware_tests::{Total, println};

use crate::handover::Handover;
use crate::tally::{self, Tally};
use crate::{Actor, paths};

/// One waits for its answer, and each of the three actors may hold another.
pub const MOST_OPEN: usize = 4;

static WORK: Handover<Completion<u32>> = Handover::new();
static REQUEST: Handover<Request> = Handover::new();

static ASKED: Total = Total::new();
static WITHDRAWN: Total = Total::new();
static ANSWERED: Total = Total::new();
static CANCELLED: Total = Total::new();
static TIMED_OUT: Total = Total::new();

pub fn hear(done: Done<u32>) -> Tally {
    match done.result {
        Ok(value) if value == !done.key as u32 => Tally(&ANSWERED, 1),
        Err(Failure::Cancelled) => Tally(&CANCELLED, 1),
        Err(Failure::TimedOut) => Tally(&TIMED_OUT, 1),
        _ => panic!("a request had the wrong outcome"),
    }
}

pub fn act(actor: Actor) {
    if actor.random().is_multiple_of(3) {
        if REQUEST.peek(Request::clone).is_some_and(|it| paths::withdraw(&it) == Race::Won) {
            WITHDRAWN.bump();
        }
        return;
    }
    let is_overdue = actor.random().is_multiple_of(3);
    let limit = Duration::new(0, if is_overdue { 0 } else { actor.random() << 7 });
    match paths::request(&tally::on_main(), limit, actor.random()) {
        Ok((work, request)) => {
            ASKED.bump();
            assert!(!is_overdue || !paths::is_wanted(&work), "a request outlived its limit");
            REQUEST.swap(Some(request));
            pass_on(Some(work));
        }
        Err(error) => assert!(error == RequestError::Mailbox(Refusal::Full)),
    }
}

fn pass_on(next: Option<Completion<u32>>) {
    let Some(work) = WORK.swap(next) else { return };
    let key = work.key() as u32;
    // Half of those that are no longer wanted are answered all the same.
    if key.is_multiple_of(2) || paths::is_wanted(&work) {
        paths::complete(work, !key);
    }
}

pub fn finish() {
    pass_on(None);
}

pub fn check_totals() {
    let [asked, answered, cancelled, timed_out] =
        [&ASKED, &ANSWERED, &CANCELLED, &TIMED_OUT].map(Total::get);
    assert_eq!((asked, WITHDRAWN.get()), (answered + cancelled + timed_out, cancelled));
    assert!(answered > 0 && cancelled > 0 && timed_out > 0);
    println!("storm: {answered} requests answered, {cancelled} withdrawn, {timed_out} timed out");
}

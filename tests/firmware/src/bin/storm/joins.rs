//! Joins of two parts, one of which is left for another actor to finish while they are being made.

use postlude::{Completion, Done, Failure, Join, Outcomes, Pool};
use postlude_firmware_tests::{Total, println};

use crate::handover::Handover;
use crate::tally::{self, Tally};
use crate::{Actor, paths};

static JOINS: Pool<Join<u32, 2>, 2> = Pool::new();
static PART: Handover<Completion<u32>> = Handover::new();

/// Those that wait for all, and those that wait for the first.
static BEGUN: [Total; 2] = [const { Total::new() }; 2];
static HEARD: [Total; 2] = [const { Total::new() }; 2];

fn hear_all(done: Done<Outcomes<u32, 2>>) -> Tally {
    assert!(done.result.is_ok_and(|outcomes| *outcomes == [Ok(10), Ok(11)]));
    Tally(&HEARD[0], 1)
}

fn hear_first(done: Done<u32>) -> Tally {
    assert!(matches!(done.result, Ok::<_, Failure>(10 | 11)));
    Tally(&HEARD[1], 1)
}

fn complete(part: Option<Completion<u32>>) {
    if let Some(part) = part {
        let value = 10 + part.key() as u32;
        paths::complete(part, value);
    }
}

pub fn act(actor: Actor) {
    let (kind, asker) = (actor.random() as usize % 2, tally::on_level());
    let scatter = JOINS.handle().vacancy().and_then(|slot| match kind {
        0 => Ok(slot.join_all(asker.reserve(0, hear_all)?)),
        _ => Ok(slot.join_first(asker.reserve(0, hear_first)?)),
    });
    let Ok(scatter) = scatter else { return finish() };
    BEGUN[kind].bump();
    complete(PART.swap(Some(paths::part(&scatter))));
    complete(Some(paths::part(&scatter)));
    paths::end_scatter(scatter);
}

pub fn finish() {
    complete(PART.swap(None));
}

pub fn check_totals() {
    let ([all, first], pool) = (BEGUN.each_ref().map(Total::get), JOINS.handle().figures());
    assert!(HEARD.each_ref().map(Total::get) == [all, first] && all > 0 && first > 0);
    assert_eq!((pool.depth, pool.discarded), (0, first.into()));
    println!("storm: {all} joins of all parts, and {first} of the first");
}

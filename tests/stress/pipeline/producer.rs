//! The threads that feed the pipeline from outside.

use std::ops::Range;

use postlude::{AddressExt, PoolHandle, Refusal, Refused, Registration};

use crate::plan::{LONG, MOST_RECORDS, Plan};
use crate::record::{Fate, Record};
use crate::stage::Event;

/// Sends records until it has sent its share or shutdown refuses one, and returns their ids.
/// `before` is called ahead of each, with the number sent.
pub fn produce(
    number: usize,
    plan: &Plan,
    intakes: &[Registration<Event>],
    slots: &PoolHandle<usize>,
    mut before: impl FnMut(usize),
) -> Range<usize> {
    let first = number * MOST_RECORDS;
    for sent in 0..plan.records {
        before(sent);
        let intake = &intakes[(number + sent / 32) % intakes.len()];
        let record = Event::Record(Record::new(first + sent, slots));
        if let Err(Refused { reason, payload: Event::Record(record), .. }) =
            intake.post_timeout(record, LONG)
        {
            record.end(Fate::HandedBack);
            assert_ne!(reason, Refusal::Full, "a wait for room took until its limit");
            if reason == Refusal::ShuttingDown {
                return first..first + sent + 1;
            }
        }
    }
    first..first + plan.records
}

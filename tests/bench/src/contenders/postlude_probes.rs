//! postlude's thread pool, with a quiet handler beside busy ones.

use std::thread;

use super::postlude::{new_pool, send};
use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::probes::{BLOCK, Probe, RAPID_HOPS, quiet_handler};
use crate::scenarios::*;
use crate::tally;

pub fn entries() -> Entries {
    vec![
        (&BESIDE_STREAM, beside_stream),
        (&POST_THEN_BLOCK, |budget| block_after(budget, 0)),
        (&HOPS_THEN_BLOCK, |budget| block_after(budget, RAPID_HOPS)),
    ]
}

fn beside_stream(budget: Budget) -> Result<Sample> {
    let pool = new_pool(1)?;
    let (quiet, waits) = quiet_handler();
    let busy = pool.register(CAPACITY, tally::record)?;
    let quiet = pool.register(CAPACITY, move |probe| quiet.handle(probe))?;
    waits.beside_stream(budget, |message| send(&busy, message), |probe| Ok(quiet.post(probe)?))
}

fn block_after(budget: Budget, hops: u64) -> Result<Sample> {
    let pool = new_pool(2)?;
    let (quiet, waits) = quiet_handler();
    let quiet = pool.register(CAPACITY, move |probe| quiet.handle(probe))?.address();
    let (first, second) = (postlude::mailbox(CAPACITY)?, postlude::mailbox(CAPACITY)?);
    for (own, other) in [(&first, &second), (&second, &first)] {
        let (other, quiet) = (other.clone(), quiet.clone());
        pool.register(own.clone(), move |hops_left: u64| {
            if hops_left > 0 {
                assert!(other.post(hops_left - 1).is_ok());
            } else {
                assert!(quiet.post(Probe::now()).is_ok());
                thread::sleep(BLOCK);
            }
        })?;
    }
    waits.behind_block(budget, || Ok(first.post(hops)?))
}

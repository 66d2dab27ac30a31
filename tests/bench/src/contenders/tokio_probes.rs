//! tokio, with a quiet task beside busy ones.

use std::thread;

use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task;

use super::tokio::{new_runtime, send};
use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::probes::{BLOCK, Probe, RAPID_HOPS, Waits, quiet_handler};
use crate::scenarios::*;
use crate::tally;

pub fn entries() -> Entries {
    vec![
        (&BESIDE_STREAM, beside_stream),
        (&POST_THEN_BLOCK, |budget| block_after(budget, 0)),
        (&HOPS_THEN_BLOCK, |budget| block_after(budget, RAPID_HOPS)),
    ]
}

fn spawn_quiet(runtime: &Runtime) -> (mpsc::Sender<Probe>, Waits) {
    let (quiet, waits) = quiet_handler();
    let (sender, mut receiver) = mpsc::channel(CAPACITY);
    runtime.spawn(async move {
        while let Some(probe) = receiver.recv().await {
            quiet.handle(probe);
        }
    });
    (sender, waits)
}

fn beside_stream(budget: Budget) -> Result<Sample> {
    let runtime = new_runtime(1)?;
    let (quiet, waits) = spawn_quiet(&runtime);
    let (busy, mut receiver) = mpsc::channel(CAPACITY);
    runtime.spawn(async move {
        let mut batch = Vec::with_capacity(BATCH);
        while receiver.recv_many(&mut batch, BATCH).await > 0 {
            batch.drain(..).for_each(tally::record);
            // Left to itself, tokio would let this task take 128 batches before any other ran.
            task::yield_now().await;
        }
    });
    waits.beside_stream(budget, |message| send(&busy, message), |probe| Ok(quiet.try_send(probe)?))
}

fn block_after(budget: Budget, hops: u64) -> Result<Sample> {
    let runtime = new_runtime(2)?;
    let (quiet, waits) = spawn_quiet(&runtime);
    let [(first, firsts), (second, seconds)] = [(); 2].map(|()| mpsc::channel::<u64>(CAPACITY));
    for (mut own, other) in [(firsts, second), (seconds, first.clone())] {
        let quiet = quiet.clone();
        runtime.spawn(async move {
            while let Some(hops_left) = own.recv().await {
                if hops_left > 0 {
                    assert!(other.try_send(hops_left - 1).is_ok());
                } else {
                    assert!(quiet.try_send(Probe::now()).is_ok());
                    // tokio asks to be told before a task blocks, so that it can move the others.
                    task::block_in_place(|| thread::sleep(BLOCK));
                }
            }
        });
    }
    waits.behind_block(budget, || Ok(first.try_send(hops)?))
}

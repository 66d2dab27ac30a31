//! tokio's `broadcast`, and its `timeout` on a `oneshot`.

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::*;
use crate::tally::{self, Message, PATIENCE};

pub fn entries() -> Entries {
    vec![
        (&TOPIC, topic::<BATCH>),
        (&TOPIC_SINGLY, topic::<1>),
        (&TOPIC_2, topic_from_outside),
        (&REQUEST_WITH_TIMEOUT, requests::<1, false>),
        (&REQUEST_WITH_TIMEOUT_2, requests::<2, false>),
        (&REQUEST_BESIDE_TIMER, requests::<1, true>),
    ]
}

fn builder(workers: usize) -> Builder {
    let mut builder =
        if workers == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(workers);
    builder
}

fn subscribed(runtime: &Runtime) -> broadcast::Sender<Message> {
    let sender = broadcast::Sender::new(CAPACITY);
    for _ in 0..SUBSCRIBERS {
        let mut receiver = sender.subscribe();
        runtime.spawn(async move {
            while let Ok(message) = receiver.recv().await {
                tally::record(message);
                // It is quicker than `recv` for what is there already.
                while let Ok(message) = receiver.try_recv() {
                    tally::record(message);
                }
            }
        });
    }
    sender
}

fn topic<const BURST: usize>(budget: Budget) -> Result<Sample> {
    let runtime = builder(1).build()?;
    let (sender, mut sequences) = (subscribed(&runtime), budget.sequences());
    let publisher = runtime.spawn(async move {
        while sequences.batch(BURST, |n| Ok(sender.send(Message::new(n)).map(drop)?))? {
            yield_now().await;
        }
        Ok(())
    });
    budget.time_fan_out(SUBSCRIBERS as u64, || runtime.block_on(publisher)?)
}

fn topic_from_outside(budget: Budget) -> Result<Sample> {
    let runtime = builder(2).build()?;
    let sender = subscribed(&runtime);
    publish_in_step(budget, |message| Ok(sender.send(message).map(drop)?))
}

fn requests<const WORKERS: usize, const TIMER: bool>(budget: Budget) -> Result<Sample> {
    let runtime = builder(WORKERS).enable_time().build()?;
    if TIMER {
        runtime.spawn(async { sleep(PATIENCE).await });
    }
    let (echo, mut questions) = mpsc::channel::<(Message, oneshot::Sender<Message>)>(CAPACITY);
    runtime.spawn(async move {
        while let Some((message, answer)) = questions.recv().await {
            assert!(answer.send(message).is_ok());
        }
    });
    let asker = async move {
        for sequence in budget.sequences() {
            let (answer, answered) = oneshot::channel();
            assert!(echo.try_send((Message::new(sequence), answer)).is_ok());
            tally::record(timeout(PATIENCE, answered).await??);
        }
        Ok(())
    };
    budget.time(|| runtime.block_on(runtime.spawn(asker))?)
}

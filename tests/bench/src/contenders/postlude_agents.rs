//! postlude's topics and requests, on its thread pool.

use std::sync::mpsc;

use postlude::{Completion, Done, Published, Topic, WhenFull, with_context};

use super::postlude::new_pool;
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

fn subscribed(pool: &postlude::Runtime) -> Result<Topic<Message, SUBSCRIBERS>> {
    let topic = Topic::new();
    for _ in 0..SUBSCRIBERS {
        let subscriber = pool.register(CAPACITY, tally::record)?;
        topic.subscribe(subscriber.adapt(|it: Published<_>| it.value), WhenFull::Miss)?;
    }
    Ok(topic)
}

fn topic<const BURST: usize>(budget: Budget) -> Result<Sample> {
    let pool = new_pool(1)?;
    let (topic, mut sequences) = (subscribed(&pool)?, budget.sequences());
    let (finished, finish) = mpsc::channel();
    // At a low priority, it goes on once the subscribers have had the batch.
    let publisher = with_context(move |(), cx| {
        match sequences.batch(BURST, |n| Ok(topic.publish(Message::new(n)).map(drop)?)) {
            Ok(true) => assert!(cx.post(()).is_ok()),
            end => drop(finished.send(end.map(drop))),
        }
    });
    let publisher = pool.register_with(1, postlude::Priority::Low, publisher);
    let publisher = publisher.map_err(|refused| refused.reason)?;
    budget.time_fan_out(SUBSCRIBERS as u64, || {
        publisher.post(())?;
        finish.recv_timeout(PATIENCE)?
    })
}

fn topic_from_outside(budget: Budget) -> Result<Sample> {
    let pool = new_pool(2)?;
    let topic = subscribed(&pool)?;
    publish_in_step(budget, |message| Ok(topic.publish(message).map(drop)?))
}

fn requests<const WORKERS: usize, const TIMER: bool>(budget: Budget) -> Result<Sample> {
    let pool = new_pool(WORKERS)?;
    if TIMER {
        pool.register(1, drop)?.after(PATIENCE, 0, drop)?;
    }
    let echo = |(message, done): (Message, Completion<Message>)| done.complete(message);
    let (echo, mut sequences) = (pool.register(CAPACITY, echo)?, budget.sequences());
    let (finished, finish) = mpsc::channel();
    let asker = with_context(move |answer: Option<Done<Message>>, cx| {
        if let Some(answer) = answer {
            tally::record(answer.result.expect("it is answered in time"));
        }
        let Some(sequence) = sequences.next() else { return finished.send(()).unwrap_or(()) };
        let (done, _) = cx.request(PATIENCE, 0, Some).expect("there is room");
        assert!(echo.post((Message::new(sequence), done)).is_ok());
    });
    let asker = pool.register(CAPACITY, asker).map_err(|refused| refused.reason)?;
    budget.time(|| {
        asker.post(None)?;
        Ok(finish.recv_timeout(PATIENCE)?)
    })
}

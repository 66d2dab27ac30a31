//! tokio: a task behind a bounded channel where order matters, and otherwise a task a message.

use tokio::runtime::{self, Builder};
use tokio::sync::{mpsc, oneshot};

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::workers::{self, Job, Record, Runtime, Workers};
use crate::scenarios::*;
use crate::tally::{self, Message};

pub fn entries() -> Entries {
    let own: Entries = vec![
        (&SAME_THREAD, same_thread),
        (&HANDLERS_64, handlers::<64>),
        (&HANDLERS_100, handlers::<100>),
        (&HANDLERS_1000, handlers::<1000>),
        (&PING_PONG, ping_pong),
        (&ROUND_TRIP, round_trip),
    ];
    [own, workers::entries::<Tokio>()].concat()
}

pub fn new_runtime(workers: usize) -> Result<runtime::Runtime> {
    let mut builder = Builder::new_multi_thread();
    Ok(builder.worker_threads(workers).build()?)
}

fn spawn_actor<J: Job>(runtime: &runtime::Runtime) -> mpsc::Sender<Message> {
    let (sender, mut receiver) = mpsc::channel(CAPACITY);
    runtime.spawn(async move {
        let mut batch = Vec::with_capacity(BATCH);
        while receiver.recv_many(&mut batch, BATCH).await > 0 {
            batch.drain(..).for_each(J::run);
        }
    });
    sender
}

/// Sends from outside the runtime, and pays for blocking only when the channel is full.
#[inline]
pub fn send<T>(sender: &mpsc::Sender<T>, value: T) -> Result<()> {
    let Err(refused) = sender.try_send(value) else {
        return Ok(());
    };
    let sent = sender.blocking_send(refused.into_inner());
    sent.map_err(|_| "disconnected".into())
}

struct Tokio {
    actor: Option<mpsc::Sender<Message>>,
    runtime: runtime::Runtime,
}

impl Runtime for Tokio {
    type Workers<J: Job> = Self;
}

impl<J: Job> Workers<J> for Tokio {
    fn start(workers: usize) -> Result<Self> {
        let runtime = new_runtime(workers)?;
        let actor = (workers == 1).then(|| spawn_actor::<J>(&runtime));
        Ok(Self { actor, runtime })
    }

    #[inline]
    fn post(&self, message: Message) -> Result<()> {
        if let Some(actor) = &self.actor {
            return send(actor, message);
        }
        self.runtime.spawn(async move { J::run(message) });
        Ok(())
    }
}

fn same_thread(budget: Budget) -> Result<Sample> {
    let (sender, mut receiver) = mpsc::channel(CAPACITY);
    budget.time(|| {
        let mut sequences = budget.sequences();
        while sequences.batch(BATCH, |n| Ok(sender.try_send(Message::new(n))?))? {
            while let Ok(message) = receiver.try_recv() {
                tally::record(message);
            }
        }
        Ok(())
    })
}

fn handlers<const N: usize>(budget: Budget) -> Result<Sample> {
    let runtime = new_runtime(2)?;
    let actors: Vec<_> = (0..N).map(|_| spawn_actor::<Record>(&runtime)).collect();
    budget.time(|| {
        budget.sequences().try_for_each(|n| send(&actors[n as usize % N], Message::new(n)))
    })
}

/// Two runtimes, since the scenario is about crossing between threads.
fn ping_pong(budget: Budget) -> Result<Sample> {
    let (near, far) = (Builder::new_current_thread().build()?, new_runtime(1)?);
    let (ping, mut pings) = mpsc::channel(CAPACITY);
    let (pong, mut pongs) = mpsc::channel(CAPACITY);
    far.spawn(async move {
        while let Some(message) = pings.recv().await
            && pong.send(message).await.is_ok()
        {}
    });
    budget.time(|| {
        near.block_on(async {
            for sequence in budget.sequences() {
                ping.send(Message::new(sequence)).await?;
                tally::record(pongs.recv().await.ok_or("disconnected")?);
            }
            Ok(())
        })
    })
}

fn round_trip(budget: Budget) -> Result<Sample> {
    let runtime = new_runtime(1)?;
    let (server, mut requests) = mpsc::channel::<(Message, oneshot::Sender<_>)>(CAPACITY);
    runtime.spawn(async move {
        while let Some((message, reply)) = requests.recv().await
            && reply.send(message).is_ok()
        {}
    });
    budget.time(|| {
        budget.sequences().try_for_each(|sequence| {
            let (reply, answer) = oneshot::channel();
            send(&server, (Message::new(sequence), reply))?;
            tally::record(answer.blocking_recv()?);
            Ok(())
        })
    })
}

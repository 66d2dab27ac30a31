//! postlude, through its public API with default features and default settings.

use postlude::backend::{Settings, now};
use postlude::{
    Address, AddressExt, Completion, Done, Options, PoolExt, Router, Shared, Status, ThreadPool,
    wait,
};

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::workers::{self, Job, Runtime, Workers};
use crate::scenarios::*;
use crate::tally::{self, Message, PATIENCE};

pub fn entries() -> Entries {
    let own: Entries = vec![
        (&SAME_THREAD, one_thread::<1>),
        (&IDLE_MAILBOXES, one_thread::<BATCH>),
        (&HANDLERS_64, handlers::<64>),
        (&HANDLERS_100, handlers::<100>),
        (&HANDLERS_1000, handlers::<1000>),
        (&BY_ID, by_id),
        (&PACKETS, packets),
        (&PING_PONG, ping_pong),
        (&ROUND_TRIP, round_trip),
        (&COMPLETIONS, completions),
    ];
    [own, workers::entries::<Served>()].concat()
}

pub fn new_pool(workers: usize) -> Result<ThreadPool> {
    Ok(ThreadPool::builder().workers(workers).build()?)
}

fn recorders(runtime: &postlude::Runtime, count: usize) -> Result<Vec<Address<Message>>> {
    (0..count).map(|_| Ok(runtime.register(CAPACITY, tally::record)?.address())).collect()
}

#[inline]
pub fn send<M>(address: &Address<M>, message: M) -> Result<()> {
    address.post_timeout(message, PATIENCE).map_err(|refused| refused.reason.into())
}

/// One mailbox, and the pool that serves it.
struct Served {
    address: Address<Message>,
    _pool: ThreadPool,
}

impl Runtime for Served {
    type Workers<J: Job> = Self;
}

impl<J: Job> Workers<J> for Served {
    fn start(workers: usize) -> Result<Self> {
        let pool = new_pool(workers)?;
        let registered = match workers {
            1 => pool.register(CAPACITY, J::run),
            _ => pool.register_concurrent(CAPACITY, Options::new(), J::run),
        };
        let address = registered.map_err(|refused| refused.reason)?.address();
        Ok(Self { address, _pool: pool })
    }

    #[inline]
    fn post(&self, message: Message) -> Result<()> {
        send(&self.address, message)
    }
}

/// The runtime has a real clock and catches panics, as every backend on an OS does.
fn one_thread<const MAILBOXES: usize>(budget: Budget) -> Result<Sample> {
    let runtime = postlude::Runtime::new(now, Settings::default())?;
    let drain = || while runtime.runner().poll() == Status::Busy {};
    let mailboxes = recorders(&runtime, MAILBOXES)?;
    let post = |n| Ok(mailboxes[n as usize % MAILBOXES].post(Message::new(n))?);
    let sample = budget.time(|| {
        let mut sequences = budget.sequences();
        while sequences.batch(BATCH, post)? {
            drain();
        }
        Ok(())
    });
    runtime.request_shutdown(PATIENCE);
    drain();
    sample
}

fn handlers<const N: usize>(budget: Budget) -> Result<Sample> {
    let pool = new_pool(2)?;
    let handlers = recorders(&pool, N)?;
    budget.time(|| {
        budget.sequences().try_for_each(|n| send(&handlers[n as usize % N], Message::new(n)))
    })
}

fn by_id(budget: Budget) -> Result<Sample> {
    let pool = new_pool(1)?;
    let router = Router::<Message, { IDS as usize }>::new();
    for (id, address) in (0..).zip(recorders(&pool, IDS as usize)?) {
        router.bind(id, address)?;
    }
    budget.time(|| {
        budget.sequences().try_for_each(|sequence| {
            let id = sequence as u32 % IDS;
            router
                .post(id, Message::new(sequence))
                .or_else(|refused| send(&router.get(id).ok_or(refused.reason)?, refused.payload))
        })
    })
}

fn packets(budget: Budget) -> Result<Sample> {
    let pool = new_pool(2)?;
    let packets = postlude::pool(CAPACITY)?;
    let read = |packet: Shared<Packet>| tally::record(packet[0]);
    let (first, second) = (pool.register(CAPACITY, read)?, pool.register(CAPACITY, read)?);
    budget.time_fan_out(2, || {
        budget.sequences().try_for_each(|sequence| {
            let packet = packets.take_timeout([Message::new(sequence); 16], PATIENCE)?.share();
            send(&first, packet.clone())?;
            send(&second, packet)
        })
    })
}

/// Two pools, since the scenario is about crossing between threads. A refused post stops the
/// rally, which is reported as a wait that timed out.
fn ping_pong(budget: Budget) -> Result<Sample> {
    let (near_pool, far_pool) = (new_pool(1)?, new_pool(1)?);
    let near = postlude::mailbox(CAPACITY)?;
    let way_back = near.clone();
    let far = far_pool.register(CAPACITY, move |message| _ = way_back.post(message))?.address();

    let (finished, finish) = postlude::pool(1)?.vacancy()?.reply();
    let mut finished = Some(finished);
    let mut sequences = budget.sequences();
    let first = sequences.next().ok_or("nothing to send")?;
    let way_out = far.clone();
    let serve = move |message| {
        tally::record(message);
        match sequences.next() {
            Some(sequence) => _ = way_out.post(Message::new(sequence)),
            None => finished.take().into_iter().for_each(|finished| finished.complete(())),
        }
    };
    near_pool.register(near, serve)?;
    budget.time(|| {
        far.post(Message::new(first))?;
        Ok(wait(finish, PATIENCE)??)
    })
}

type Request = (Message, Completion<Message>);

fn round_trip(budget: Budget) -> Result<Sample> {
    let pool = new_pool(1)?;
    let server = pool.register(CAPACITY, |(message, done): Request| done.complete(message))?;
    // The worker may not have let go of one reply when the next is wanted.
    let replies = postlude::pool(2)?;
    budget.time(|| {
        budget.sequences().try_for_each(|sequence| {
            let (done, answer) = replies.vacancy()?.reply();
            server.post((Message::new(sequence), done))?;
            tally::record(wait(answer, PATIENCE)??);
            Ok(())
        })
    })
}

fn completions(budget: Budget) -> Result<Sample> {
    let pool = new_pool(1)?;
    let server = pool.register(CAPACITY, |(message, done): Request| {
        tally::record(message);
        done.complete(message);
    })?;
    let callback =
        pool.register(CAPACITY, |done: Done<Message>| _ = done.result.map(tally::record))?;
    budget.time_fan_out(2, || {
        budget.sequences().try_for_each(|key| {
            let done = callback.permit_timeout(PATIENCE)?.reserve(key, |done| done);
            send(&server, (Message::new(key), done))
        })
    })
}

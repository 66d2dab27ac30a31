//! What `cl_dispatcher` does, in safe Rust.
//!
//! ```text
//!  post ──▶ receivers.get(id) ──▶ one mailbox ──▶ any worker: the receiver, then `done`
//! ```
//!
//! There is one mailbox for all ids, since OpenSM counts on one order among them. Each client is
//! in a pool of its own, and every job that will call it has a `Shared` of it. So unregistering is
//! waiting for its slot to come free.

use std::error::Error;
use std::mem;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pollster::block_on;
use postlude::{
    Address, AddressExt, IdTable, Owned, PoolExt, PoolHandle, Refusal, Report, Route, Shared,
    ThreadPool,
};

use crate::callback::{Callback, Pointer};

/// OpenSM binds about 40.
const MOST_IDS: usize = 256;
/// Slots for callbacks, since they cannot wait for room.
const SPARE_SLOTS: usize = 1024;
/// OpenSM's receiving thread posts with a mutex held, which a callback may be waiting for. So after
/// this long it takes a spare slot too.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// What a C thread gets on Linux.
const STACK_BYTES: usize = 8 << 20;

/// What one of OpenSM's parts has registered. One that only sends has no callback.
struct Client {
    receive: Option<Callback>,
}

struct Job {
    receiver: Shared<Client>,
    data: Pointer,
    /// The sender stays registered until it has been told.
    done: Option<(Callback, Shared<Client>)>,
    posted: Instant,
    ticket: Option<Owned<()>>,
}

impl Job {
    fn run(self) {
        drop(self.ticket);
        if let Some(receive) = &self.receiver.receive {
            receive.call(self.data);
        }
        // The sender's callback may unregister the receiver.
        drop(self.receiver);
        if let Some((done, _sender)) = self.done {
            done.call(self.data);
        }
    }
}

/// A pool of workers behind one queue.
pub struct Dispatcher {
    pool: ThreadPool,
    queue: Address<Job>,
    /// One for each slot of the queue that is not spare.
    tickets: PoolHandle<()>,
    receivers: IdTable<Client, MOST_IDS>,
    /// `Figures::last_wait` is that of a sample, and this is that of the very last message.
    last_wait_millis: Arc<AtomicU64>,
}

impl Dispatcher {
    /// Starts `workers` threads, or one a CPU. Posters wait once `capacity` messages do.
    pub fn new(
        name: &str,
        workers: Option<NonZero<usize>>,
        capacity: NonZero<usize>,
    ) -> Result<Self, Box<dyn Error>> {
        let builder = ThreadPool::builder().name(name).stack_size(STACK_BYTES);
        let pool = match workers {
            Some(workers) => builder.workers(workers.get()).build()?,
            None => builder.build()?,
        };
        let last_wait_millis = Arc::<AtomicU64>::default();
        let last_wait = last_wait_millis.clone();
        let run = move |job: Job| {
            last_wait.store(job.posted.elapsed().as_millis() as u64, Relaxed);
            job.run();
        };
        let tickets = postlude::pool(capacity.get())?;
        let queue = pool.register_concurrent(capacity.get() + SPARE_SLOTS, "jobs", run)?.address();
        Ok(Self { pool, queue, tickets, receivers: IdTable::new(), last_wait_millis })
    }

    /// Adds a client, which receives what is posted to `id` if it has one.
    pub fn register(
        &self,
        id: Option<u32>,
        receive: Option<Callback>,
    ) -> Result<Handle<'_>, Box<dyn Error>> {
        let slots = postlude::pool(2)?;
        let client = slots.take(Client { receive })?.share();
        let route = id.map(|id| self.receivers.bind(id, &client)).transpose()?;
        Ok(Handle { dispatcher: self, slots, route, client: Mutex::new(client) })
    }

    /// Refuses posts but those of callbacks, and returns when all have been handled.
    pub fn shutdown(&self) -> Report {
        self.pool.request_shutdown(Duration::MAX);
        block_on(self.pool.stopped());
        self.pool.report()
    }
}

/// A client's registration.
pub struct Handle<'a> {
    dispatcher: &'a Dispatcher,
    /// One for the client, and one for its stand-in.
    slots: PoolHandle<Client>,
    route: Option<Route>,
    client: Mutex<Shared<Client>>,
}

impl Handle<'_> {
    /// Queues `data` for the receiver of `id`, after which `done` runs on the same worker.
    pub fn post(&self, id: u32, data: Pointer, done: Option<Callback>) -> Result<(), Refusal> {
        let Dispatcher { queue, tickets, receivers, .. } = self.dispatcher;
        let posted = Instant::now();
        let receiver = receivers.get(id).ok_or(Refusal::UnknownId)?;
        // A thread waits here while the queue is full. A callback is refused at once, and goes on
        // with no ticket to a spare slot.
        let ticket = tickets.take_timeout((), LONGEST_WAIT).ok();
        let done = done.map(|done| (done, self.client().clone()));
        Ok(queue.post_timeout(Job { receiver, data, done, posted, ticket }, Duration::MAX)?)
    }

    /// Frees the id, and returns when no callback of this client is running or due.
    ///
    /// Another client's callback may call it, and then keeps its worker while the others do that
    /// work. postlude's own waits refuse to block a handler, so this uses `block_on`.
    pub fn unregister(&self) {
        if let Some(route) = self.route {
            drop(self.dispatcher.receivers.unbind(route));
        }
        // The callbacks that are due may still post through this handle. They get a stand-in, which
        // the next round waits for in turn.
        loop {
            let stand_in = block_on(self.slots.room()).fill(Client { receive: None }).share();
            if Shared::try_unshare(mem::replace(&mut *self.client(), stand_in)).is_ok() {
                return;
            }
        }
    }

    /// How many messages wait, and for how many milliseconds the last one to be taken did.
    pub fn queue_status(&self) -> (usize, u64) {
        (self.dispatcher.queue.figures().depth, self.dispatcher.last_wait_millis.load(Relaxed))
    }

    fn client(&self) -> MutexGuard<'_, Shared<Client>> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

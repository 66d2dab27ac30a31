//! Bounded channels, with a thread that blocks on each receiver.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::workers::{self, Job, Runtime, Workers};
use crate::scenarios::*;
use crate::tally::{self, Message};

pub trait Channel: 'static {
    type Sender<T: Send>: Send + Sync;
    type Receiver<T: Send>: Send;

    fn bounded<T: Send>() -> (Self::Sender<T>, Self::Receiver<T>);
    fn send<T: Send>(sender: &Self::Sender<T>, value: T) -> Result<()>;
    fn receive<T: Send>(receiver: &Self::Receiver<T>) -> Option<T>;
    fn try_receive<T: Send>(receiver: &Self::Receiver<T>) -> Option<T>;

    /// Gives each of several threads a way to receive.
    fn share<T: Send + 'static>(
        receiver: Self::Receiver<T>,
    ) -> impl Fn() -> Option<T> + Clone + Send + 'static;
}

macro_rules! channel {
    ($name:ident, $sender:ty, $receiver:ty, $bounded:path, $try_receive:expr, $share:expr) => {
        pub struct $name;

        impl Channel for $name {
            type Sender<T: Send> = $sender;
            type Receiver<T: Send> = $receiver;

            fn bounded<T: Send>() -> ($sender, $receiver) {
                $bounded(CAPACITY)
            }

            #[inline]
            fn send<T: Send>(sender: &$sender, value: T) -> Result<()> {
                sender.send(value).map_err(|_| "disconnected".into())
            }

            #[inline]
            fn receive<T: Send>(receiver: &$receiver) -> Option<T> {
                receiver.recv().ok()
            }

            #[inline]
            fn try_receive<T: Send>(receiver: &$receiver) -> Option<T> {
                $try_receive(receiver.try_recv())
            }

            fn share<T: Send + 'static>(
                receiver: $receiver,
            ) -> impl Fn() -> Option<T> + Clone + Send + 'static {
                $share(receiver)
            }
        }
    };
}

channel!(
    Crossbeam,
    crossbeam_channel::Sender<T>,
    crossbeam_channel::Receiver<T>,
    crossbeam_channel::bounded,
    Result::ok,
    |receiver| move || Self::receive(&receiver)
);
channel!(
    Kanal,
    kanal::Sender<T>,
    kanal::Receiver<T>,
    kanal::bounded,
    |received| Result::ok(received).flatten(),
    |receiver| move || Self::receive(&receiver)
);
// The standard receiver cannot be cloned, so its users share it behind a mutex.
channel!(Std, mpsc::SyncSender<T>, mpsc::Receiver<T>, mpsc::sync_channel, Result::ok, |receiver| {
    let receiver = Arc::new(Mutex::new(receiver));
    move || Self::receive(&*receiver.lock().ok()?)
});

pub fn entries<C: Channel>() -> Entries {
    let own: Entries = vec![
        (&SAME_THREAD, same_thread::<C>),
        (&IDLE_MAILBOXES, idle_mailboxes::<C>),
        (&HANDLERS_64, handlers::<C, 64>),
        (&PACKETS, packets::<C>),
        (&PING_PONG, ping_pong::<C>),
        (&ROUND_TRIP, ping_pong::<C>),
    ];
    [own, workers::entries::<PhantomData<C>>()].concat()
}

/// A channel and the threads that serve it.
pub struct Served<C: Channel, T: Send> {
    // Declared first, so that the threads see the channel close before they are joined.
    sender: C::Sender<T>,
    _threads: Threads,
}

struct Threads(Vec<JoinHandle<()>>);

impl Drop for Threads {
    fn drop(&mut self) {
        for thread in self.0.drain(..) {
            // A panic has already shown as missing messages.
            let _ = thread.join();
        }
    }
}

impl<C: Channel, T: Send + 'static> Served<C, T> {
    fn by_one(mut handle: impl FnMut(T) + Send + 'static) -> Self {
        let (sender, receiver) = C::bounded();
        let serve = move || {
            while let Some(value) = C::receive(&receiver) {
                handle(value);
            }
        };
        let _threads = Threads(vec![thread::spawn(serve)]);
        Self { sender, _threads }
    }

    #[inline]
    fn send(&self, value: T) -> Result<()> {
        C::send(&self.sender, value)
    }
}

impl<C: Channel> Runtime for PhantomData<C> {
    type Workers<J: Job> = Served<C, Message>;
}

impl<C: Channel, J: Job> Workers<J> for Served<C, Message> {
    fn start(workers: usize) -> Result<Self> {
        if workers == 1 {
            return Ok(Self::by_one(J::run));
        }
        let (sender, receiver) = C::bounded();
        let receive = C::share(receiver);
        let serve = move || std::iter::from_fn(receive).for_each(J::run);
        let _threads = Threads((0..workers).map(|_| thread::spawn(serve.clone())).collect());
        Ok(Self { sender, _threads })
    }

    #[inline]
    fn post(&self, message: Message) -> Result<()> {
        self.send(message)
    }
}

fn same_thread<C: Channel>(budget: Budget) -> Result<Sample> {
    let (sender, receiver) = C::bounded();
    budget.time(|| {
        let mut sequences = budget.sequences();
        while sequences.batch(BATCH, |n| C::send(&sender, Message::new(n)))? {
            while let Some(message) = C::try_receive(&receiver) {
                tally::record(message);
            }
        }
        Ok(())
    })
}

/// The receiving side knows that each channel holds one message, and so never finds one empty.
fn idle_mailboxes<C: Channel>(budget: Budget) -> Result<Sample> {
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..BATCH).map(|_| C::bounded()).unzip();
    budget.time(|| {
        let mut sequences = budget.sequences();
        let send = |n| C::send(&senders[n as usize % BATCH], Message::new(n));
        while sequences.batch(BATCH, send)? {
            let received = receivers.iter().filter_map(C::try_receive);
            received.for_each(tally::record);
        }
        Ok(())
    })
}

/// Each worker has one channel and owns half of the handlers.
fn handlers<C: Channel, const N: usize>(budget: Budget) -> Result<Sample> {
    let workers = [(); 2].map(|()| {
        let new_handler = |_| Box::new(tally::record) as Box<dyn FnMut(Message) + Send>;
        let mut handlers: Vec<_> = (0..N / 2).map(new_handler).collect();
        Served::<C, Message>::by_one(move |m| handlers[m.sequence as usize % N / 2](m))
    });
    budget
        .time(|| budget.sequences().try_for_each(|n| workers[n as usize % 2].send(Message::new(n))))
}

fn packets<C: Channel>(budget: Budget) -> Result<Sample> {
    let read = |packet: Arc<Packet>| tally::record(packet[0]);
    let [first, second] = [(); 2].map(|()| Served::<C, _>::by_one(read));
    budget.time_fan_out(2, || {
        budget.sequences().try_for_each(|sequence| {
            let packet = Arc::new([Message::new(sequence); 16]);
            first.send(Arc::clone(&packet))?;
            second.send(packet)
        })
    })
}

/// With a standing reply channel, which is the cheapest kind, this is also a round trip.
fn ping_pong<C: Channel>(budget: Budget) -> Result<Sample> {
    let (reply, replies) = C::bounded();
    // A failure means that the caller has gone, with an error of its own.
    let echo = Served::<C, _>::by_one(move |message| drop(C::send(&reply, message)));
    budget.time(|| {
        budget.sequences().try_for_each(|sequence| {
            echo.send(Message::new(sequence))?;
            tally::record(C::receive(&replies).ok_or("disconnected")?);
            Ok(())
        })
    })
}

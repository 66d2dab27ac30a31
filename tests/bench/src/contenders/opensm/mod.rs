//! OpenSM's dispatcher. Its queue is unbounded, and only a sequence number travels through it,
//! which spares it allocating a payload.

#[allow(unsafe_code)]
mod ffi;

use std::marker::PhantomData;
use std::sync::{Arc, Condvar, Mutex, OnceLock, Weak};

use self::ffi::Dispatcher;
use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::workers::{self, Job, Record, Runtime, Workers};
use crate::scenarios::*;
use crate::tally::Message;

/// Fails where the library is not installed.
pub fn entries() -> Result<Entries> {
    ffi::probe()?;
    let own: Entries = vec![
        (&BY_ID, by_id),
        (&PING_PONG, ping_pong),
        (&ROUND_TRIP, round_trip),
        (&COMPLETIONS, completions),
    ];
    Ok([own, workers::entries::<OpenSm<Record>>()].concat())
}

type Callback = fn(u64);
const NO_CALLBACK: Option<Callback> = None;

fn run<J: Job>(sequence: u64) {
    J::run(Message::new(sequence));
}

struct OpenSm<J>(Dispatcher<Callback, Callback>, PhantomData<fn(J)>);

impl Runtime for OpenSm<Record> {
    type Workers<J: Job> = OpenSm<J>;
}

impl<J: Job> Workers<J> for OpenSm<J> {
    fn start(workers: usize) -> Result<Self> {
        let dispatcher = Dispatcher::new(workers as u32, 1, run::<J> as Callback, NO_CALLBACK)?;
        Ok(Self(dispatcher, PhantomData))
    }

    #[inline]
    fn post(&self, message: Message) -> Result<()> {
        self.0.post(0, message.sequence)
    }
}

fn by_id(budget: Budget) -> Result<Sample> {
    let dispatcher = Dispatcher::new(1, IDS, run::<Record>, NO_CALLBACK)?;
    budget.time(|| {
        budget.sequences().try_for_each(|sequence| dispatcher.post(sequence as u32 % IDS, sequence))
    })
}

fn completions(budget: Budget) -> Result<Sample> {
    let dispatcher = Dispatcher::new(1, 1, run::<Record>, Some(run::<Record>))?;
    budget.time_fan_out(2, || {
        budget.sequences().try_for_each(|sequence| dispatcher.post(0, sequence))
    })
}

/// A mutex and a condition variable, which is what OpenSM's own `cl_event_t` is.
#[derive(Default)]
struct Event(Mutex<Option<u64>>, Condvar);

impl Event {
    fn signal(&self, value: u64) {
        *self.0.lock().expect("no holder panics") = Some(value);
        self.1.notify_one();
    }

    fn wait(&self) -> Option<u64> {
        let value = self.0.lock().ok()?;
        self.1.wait_while(value, |v| v.is_none()).ok()?.take()
    }
}

fn round_trip(budget: Budget) -> Result<Sample> {
    let event = Arc::new(Event::default());
    let signaller = Arc::clone(&event);
    let done = move |sequence| signaller.signal(sequence);
    let dispatcher = Dispatcher::new(1, 1, |_| {}, Some(done))?;
    budget.time(|| {
        budget.sequences().try_for_each(|sequence| {
            dispatcher.post(0, sequence)?;
            run::<Record>(event.wait().ok_or("a callback panicked")?);
            Ok(())
        })
    })
}

/// Two dispatchers, since the scenario is about crossing between threads.
fn ping_pong(budget: Budget) -> Result<Sample> {
    const START: u64 = u64::MAX;
    type Side = Dispatcher<Box<dyn Fn(u64) + Send + Sync>, Callback>;
    let side = |handler| Side::new(1, 1, handler, NO_CALLBACK).map(Arc::new);
    let finished = Arc::new(Event::default());
    let way_back = Arc::new(OnceLock::<Weak<Side>>::new());

    // A failed post stops the rally, which is reported as missing messages.
    let (near, stopped) = (Arc::clone(&way_back), Arc::clone(&finished));
    let far = side(Box::new(move |sequence| {
        let near = near.get().and_then(Weak::upgrade);
        if near.is_none_or(|near| near.post(0, sequence).is_err()) {
            stopped.signal(sequence);
        }
    }))?;
    let (way_out, stopped) = (Arc::downgrade(&far), Arc::clone(&finished));
    let sequences = Mutex::new(budget.sequences());
    let serve = move || {
        let sequence = sequences.lock().ok()?.next()?;
        way_out.upgrade()?.post(0, sequence).ok()
    };
    let near = side(Box::new(move |sequence| {
        if sequence != START {
            run::<Record>(sequence);
        }
        if serve().is_none() {
            stopped.signal(sequence);
        }
    }))?;
    way_back.get_or_init(|| Arc::downgrade(&near));

    let sample = budget.time(|| {
        near.post(0, START)?;
        finished.wait();
        Ok(())
    });
    // A dispatcher must not be dropped by a worker, so let the last of them go of it first.
    while Arc::strong_count(&near) + Arc::strong_count(&far) > 2 {
        std::thread::yield_now();
    }
    sample
}

//! postlude's event loop: the socket chain, and timers in their thousands.

use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::Duration;

use postlude::epoll::{Interest, Ready};
use postlude::{EventLoop, Race, Timer, with_context};

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample, Scenario};
use crate::scenarios::chain::{CHAIN_100, CHAIN_1000, Link, pass, ring};
use crate::tally::{self, Message, PATIENCE};

/// With this many timers armed, add one, reset it and cancel it. All deadlines are random.
static TIMERS_1000: Scenario = Scenario::new("timers-1000");
static TIMERS_100000: Scenario = Scenario::new("timers-100000");
/// The same steps on timers chosen at random from all that are armed, which no cache holds.
static COLD_TIMERS_1000: Scenario = Scenario::new("cold-timers-1000");
static COLD_TIMERS_100000: Scenario = Scenario::new("cold-timers-100000");

pub fn entries() -> Entries {
    vec![
        (&CHAIN_100, chain::<100>),
        (&CHAIN_1000, chain::<1000>),
        (&TIMERS_1000, timers::<1000, false>),
        (&TIMERS_100000, timers::<100_000, false>),
        (&COLD_TIMERS_1000, timers::<1000, true>),
        (&COLD_TIMERS_100000, timers::<100_000, true>),
    ]
}

/// The input of one link of a ring that the handler shares.
struct Input(Rc<[Link]>, usize);

impl AsFd for Input {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0[self.1].input.as_fd()
    }
}

fn chain<const LINKS: usize>(budget: Budget) -> Result<Sample> {
    let event_loop = EventLoop::builder().build()?;
    let links: Rc<[Link]> = ring(LINKS)?.into();
    let (own, mut sequences) = (links.clone(), budget.sequences());
    let handler = with_context(move |ready: Ready, cx| {
        let link = &own[ready.key as usize];
        // A failure shows in the tally.
        if sequences.next().is_none() || pass(&link.input, &link.output).is_err() {
            cx.scheduler().request_shutdown(PATIENCE);
        }
    });
    let handler = event_loop.register(1, handler).map_err(|refused| refused.reason)?;
    let watch = |index| {
        let input = Input(links.clone(), index);
        let watch =
            event_loop.watcher().watch(&handler, input, Interest::READ, index as u64, |r| r);
        watch.map_err(|refused| refused.reason)
    };
    let _watches = (0..LINKS).map(watch).collect::<Result<Vec<_>, _>>()?;
    budget.time(|| Ok(event_loop.run().map(drop)?))
}

fn timers<const ARMED: usize, const COLD: bool>(budget: Budget) -> Result<Sample> {
    let event_loop = EventLoop::builder().sources(ARMED).build()?;
    let handler = event_loop.register(1, |()| {})?;
    let (mut choices, mut delays) = (fastrand::Rng::with_seed(1), fastrand::Rng::with_seed(2));
    let mut delay = move || Duration::from_micros(delays.u64(3_600_000_000..7_200_000_000));
    let armed = (0..ARMED).map(|_| handler.after(delay(), 0, |_| ()));
    let mut armed = armed.collect::<Result<Vec<Timer>, _>>()?;
    let mut choose = || if COLD { choices.usize(..ARMED) } else { 0 };
    budget.time(|| {
        for sequence in budget.sequences() {
            let replaced = &mut armed[choose()];
            let cancelled = replaced.cancel();
            *replaced = handler.after(delay(), 0, |_| ())?;
            let reset = armed[choose()].reset(delay());
            if (cancelled, reset) == (Race::Won, Race::Won) {
                tally::record(Message::new(sequence));
            }
        }
        Ok(())
    })
}

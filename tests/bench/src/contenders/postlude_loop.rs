//! The socket chain on postlude's event loop.

use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

use postlude::epoll::{Interest, Ready};
use postlude::{EventLoop, with_context};

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::chain::{CHAIN_100, CHAIN_1000, Link, pass, ring};
use crate::tally::PATIENCE;

pub fn entries() -> Entries {
    vec![(&CHAIN_100, chain::<100>), (&CHAIN_1000, chain::<1000>)]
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

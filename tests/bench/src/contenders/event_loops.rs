//! The socket chain on a hand-written epoll loop, on mio and on calloop.
//!
//! There is one token, so each wait gives exactly one event.

use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use calloop::generic::Generic;
use calloop::{EventLoop, Mode, PostAction};
use mio::unix::SourceFd;
use rustix::event::epoll;

use crate::Result;
use crate::budget::Budget;
use crate::case::{Entries, Sample};
use crate::scenarios::chain::{CHAIN_100, CHAIN_1000, Link, pass, ring};

const EVENTS_A_WAIT: usize = 64;

pub fn raw_entries() -> Entries {
    vec![(&CHAIN_100, raw::<100>), (&CHAIN_1000, raw::<1000>)]
}

pub fn mio_entries() -> Entries {
    vec![(&CHAIN_100, mio::<100>), (&CHAIN_1000, mio::<1000>)]
}

pub fn calloop_entries() -> Entries {
    vec![(&CHAIN_100, calloop::<100>), (&CHAIN_1000, calloop::<1000>)]
}

fn raw<const LINKS: usize>(budget: Budget) -> Result<Sample> {
    let links = ring(LINKS)?;
    let poller = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    for (index, link) in (0..).zip(&links) {
        let key = epoll::EventData::new_u64(index);
        epoll::add(&poller, &link.input, key, epoll::EventFlags::IN)?;
    }
    let mut buffer = [MaybeUninit::uninit(); EVENTS_A_WAIT];
    budget.time(|| {
        for _ in budget.sequences() {
            for event in epoll::wait(&poller, &mut buffer, None)?.0 {
                let link = &links[event.data.u64() as usize];
                pass(&link.input, &link.output)?;
            }
        }
        Ok(())
    })
}

/// mio is edge-triggered, but one token is all that a socket can hold, so one read drains it.
fn mio<const LINKS: usize>(budget: Budget) -> Result<Sample> {
    let links = ring(LINKS)?;
    let mut poller = mio::Poll::new()?;
    for (index, link) in links.iter().enumerate() {
        let input = link.input.as_raw_fd();
        let source = &mut SourceFd(&input);
        let registry = poller.registry();
        registry.register(source, mio::Token(index), mio::Interest::READABLE)?;
    }
    let mut ready = mio::Events::with_capacity(EVENTS_A_WAIT);
    budget.time(|| {
        for _ in budget.sequences() {
            poller.poll(&mut ready, None)?;
            for event in &ready {
                let link = &links[event.token().0];
                pass(&link.input, &link.output)?;
            }
        }
        Ok(())
    })
}

fn calloop<const LINKS: usize>(budget: Budget) -> Result<Sample> {
    let mut event_loop = EventLoop::<()>::try_new()?;
    let handle = event_loop.handle();
    for Link { input, output } in ring(LINKS)? {
        let source = Generic::new(input, calloop::Interest::READ, Mode::Level);
        let inserted = handle.insert_source(source, move |_, input, ()| {
            pass(input, &output)?;
            Ok(PostAction::Continue)
        });
        inserted.map_err(|refused| refused.error)?;
    }
    budget.time(|| {
        for _ in budget.sequences() {
            event_loop.dispatch(None, &mut ())?;
        }
        Ok(())
    })
}

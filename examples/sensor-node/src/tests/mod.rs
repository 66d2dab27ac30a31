//! The firmware's handlers, on the host and in virtual time.

mod explore;
mod master;
mod modbus;
mod node;
mod safety;
mod sampler;
mod sequencer;
mod watchdog;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use postlude::{Address, Sim};

type Log<T> = Rc<RefCell<Vec<T>>>;

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Each test has statics of its own, so that they can run side by side.
fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// A neighbour that only keeps what it is sent.
fn recorder<T: Send + 'static>(sim: &Sim) -> (Address<T>, Log<T>) {
    let log = Log::default();
    let kept = log.clone();
    (sim.register(8, move |item| kept.borrow_mut().push(item)).unwrap().address(), log)
}

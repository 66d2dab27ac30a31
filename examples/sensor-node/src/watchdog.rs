//! Feeds the dog only if every handler has answered the last ping, and names those that never do.

use core::time::Duration;

use postlude::{Address, Context, Handler};

use crate::registers::{Register, Registers};

pub const PERIOD: Duration = Duration::from_millis(100);
/// The dog bites once a handler has missed this many rounds in a row.
pub const ROUNDS: u8 = 5;

/// Those that are watched, as bits.
#[derive(Clone, Copy)]
pub enum Name {
    Modbus = 1,
    Sampler = 2,
    Stats = 4,
    Sequencer = 8,
    Safety = 16,
}

const EVERYONE: u8 = 31;

pub enum Event {
    Due,
    Alive(Name),
}

/// The way to tell the watchdog that one is alive.
#[derive(Clone)]
pub struct Ping(pub Address<Event>);

impl Ping {
    #[inline]
    pub fn answer(&self, name: Name) {
        // One that is refused only costs a round.
        let _ = self.0.post(Event::Alive(name));
    }
}

pub trait Dog {
    fn feed(&mut self);
    /// Resets the node. `silent` is a sum of [`Name`]s.
    fn bite(&mut self, silent: u8);
}

pub struct Watchdog<D, F> {
    dog: D,
    ping_all: F,
    registers: &'static Registers,
    /// Those that have not answered in this round.
    silent: u8,
    /// Those that answered in none of the missed rounds.
    suspects: u8,
    missed_rounds: u8,
}

impl<D: Dog, F: FnMut(Ping)> Watchdog<D, F> {
    /// `ping_all` posts a ping to each handler. The sampler needs none: it answers each period.
    pub fn new(dog: D, ping_all: F, registers: &'static Registers) -> Self {
        Self { dog, ping_all, registers, silent: 0, suspects: 0, missed_rounds: 0 }
    }
}

impl<D: Dog, F: FnMut(Ping)> Handler<Event> for Watchdog<D, F> {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        if let Event::Alive(name) = event {
            return self.silent &= !(name as u8);
        }
        self.suspects &= self.silent;
        if self.suspects == 0 {
            (self.suspects, self.missed_rounds) = (self.silent, 0);
        }
        if self.silent == 0 {
            self.dog.feed();
            self.registers.count(Register::Feeds);
        } else if self.missed_rounds == ROUNDS - 1 {
            self.dog.bite(self.suspects);
        } else {
            self.missed_rounds += 1;
        }
        self.silent = EVERYONE;
        (self.ping_all)(Ping(cx.address()));
    }
}

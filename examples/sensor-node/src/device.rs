//! A make-believe device for the sequencer to command. Put your own in its place.

use postlude::{Completion, Context, Handler};

use crate::registers::{Register, Registers};
use crate::sequencer::{Command, TRIES};

/// Answers the command `n` with `100 + n` on its nth try, and is silent on any other.
pub struct Device {
    registers: &'static Registers,
    tries: u16,
    /// Dropping it would be an answer of a kind, and the sequencer would not have to wait.
    unanswered: Option<Completion<u16>>,
}

impl Device {
    pub fn new(registers: &'static Registers) -> Self {
        Self { registers, tries: 0, unanswered: None }
    }
}

impl Handler<Command> for Device {
    fn handle(&mut self, Command { value, done }: Command, _: &Context<Command>) {
        self.registers.count(Register::Commands);
        self.tries += 1;
        if self.tries == value {
            done.complete(100 + value);
        } else {
            self.unanswered = Some(done);
        }
        if self.tries == value || self.tries == u16::from(TRIES) {
            self.tries = 0;
        }
    }
}

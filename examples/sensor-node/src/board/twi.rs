//! The I2C bus of the edge connector's pins 19 and 20, at 100 kHz, with an interrupt for each byte.

use embedded_hal_async::i2c::{ErrorKind, ErrorType, I2c, Operation};
use nrf51_pac::{GPIO, Interrupt, TWI0, interrupt, twi0::RegisterBlock};

use super::{put, waiting};

const SCL_PIN: usize = 0;
const SDA_PIN: usize = 30;

/// A transaction is one read or one write, of a byte or more. That is all that an SHT4x needs, and
/// any other is an error.
pub struct Bus(());

fn twi() -> &'static RegisterBlock {
    // SAFETY: the peripheral is always there, and only this file uses it.
    unsafe { &*TWI0::ptr() }
}

impl Bus {
    pub(super) const INTERRUPT: Interrupt = Interrupt::SPI0_TWI0;

    pub(super) fn start(gpio: &GPIO) -> Self {
        gpio.pin_cnf[SCL_PIN].write(|w| w.input().connect().pull().pullup().drive().s0d1());
        gpio.pin_cnf[SDA_PIN].write(|w| w.input().connect().pull().pullup().drive().s0d1());
        put(&twi().pselscl, SCL_PIN as u32);
        put(&twi().pselsda, SDA_PIN as u32);
        twi().frequency.write(|w| w.frequency().k100());
        twi().enable.write(|w| w.enable().enabled());
        Self(())
    }
}

impl ErrorType for Bus {
    type Error = ErrorKind;
}

impl I2c for Bus {
    fn read(&mut self, address: u8, bytes: &mut [u8]) -> impl Future<Output = Outcome> {
        transfer(address, Operation::Read(bytes))
    }

    fn write(&mut self, address: u8, bytes: &[u8]) -> impl Future<Output = Outcome> {
        transfer(address, Operation::Write(bytes))
    }

    async fn transaction(&mut self, address: u8, operations: &mut [Operation<'_>]) -> Outcome {
        match operations {
            [Operation::Read(bytes)] => self.read(address, bytes).await,
            [Operation::Write(bytes)] => self.write(address, bytes).await,
            _ => Err(ErrorKind::Other),
        }
    }
}

type Outcome = Result<(), ErrorKind>;

fn transfer(address: u8, operation: Operation<'_>) -> impl Future<Output = Outcome> {
    let mut transfer = Transfer { address, operation, done: None, has_failed: false };
    waiting::until(move || transfer.advance())
}

struct Transfer<'a> {
    address: u8,
    operation: Operation<'a>,
    /// How many bytes have been moved, once it has begun.
    done: Option<usize>,
    has_failed: bool,
}

/// Whether an event had happened. It is cleared.
macro_rules! took {
    ($event:ident) => {
        twi().$event.read().bits() != 0 && {
            put(&twi().$event, 0);
            true
        }
    };
}

impl Transfer<'_> {
    /// Acts on what the bus has done. Every transfer ends with a stop, a failed one too.
    fn advance(&mut self) -> Option<Outcome> {
        let length = match &self.operation {
            Operation::Read(bytes) => bytes.len(),
            Operation::Write(bytes) => bytes.len(),
        };
        match self.done {
            None if length == 0 => return Some(Err(ErrorKind::Other)),
            None => self.begin(length),
            Some(done) => {
                // Taken first, since the last byte comes before the stop.
                let has_stopped = took!(events_stopped);
                if took!(events_error) {
                    put(&twi().errorsrc, u32::MAX);
                    put(&twi().tasks_stop, 1);
                    self.has_failed = true;
                }
                if took!(events_rxdready) | took!(events_txdsent) && !self.has_failed {
                    self.after_byte(done, length);
                }
                if has_stopped {
                    let is_whole = !self.has_failed && self.done == Some(length);
                    return Some(if is_whole { Ok(()) } else { Err(ErrorKind::Other) });
                }
            }
        }
        twi().intenset.write(|w| w.rxdready().set().txdsent().set().stopped().set().error().set());
        None
    }

    fn begin(&mut self, length: usize) {
        self.done = Some(0);
        put(&twi().address, self.address.into());
        if let Operation::Write([first, ..]) = self.operation {
            put(&twi().shorts, 0);
            put(&twi().tasks_starttx, 1);
            put(&twi().txd, (*first).into());
        } else {
            expect_bytes(length);
            put(&twi().tasks_startrx, 1);
        }
    }

    fn after_byte(&mut self, index: usize, length: usize) {
        self.done = Some(index + 1);
        match &mut self.operation {
            Operation::Write(bytes) => match bytes.get(index + 1) {
                Some(&next) => put(&twi().txd, next.into()),
                None => put(&twi().tasks_stop, 1),
            },
            Operation::Read(bytes) => {
                let byte = twi().rxd.read().bits() as u8;
                if let Some(place) = bytes.get_mut(index) {
                    *place = byte;
                }
                if index + 1 < length {
                    expect_bytes(length - index - 1);
                    put(&twi().tasks_resume, 1);
                }
            }
        }
    }
}

/// Has the bus pause after the next byte, or stop if that is the last.
fn expect_bytes(left: usize) {
    twi()
        .shorts
        .write(|w| if left == 1 { w.bb_stop().enabled() } else { w.bb_suspend().enabled() });
}

#[interrupt]
fn SPI0_TWI0() {
    // The events stay for the future to take.
    put(&twi().intenclr, u32::MAX);
    waiting::wake();
}

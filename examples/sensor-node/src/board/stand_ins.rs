//! What QEMU's micro:bit lacks: a timer plays the SHT4x, and QEMU's exit the watchdog's reset.

use embedded_hal_async::i2c::{ErrorKind, ErrorType, I2c, Operation};
use nrf51_pac::{GPIO, Interrupt, TIMER1, interrupt, timer0::RegisterBlock};
use semihosting::process::exit;
use sensor_node::watchdog;

use super::{put, waiting};

/// A temperature of 0xBEEF and a humidity of 0x6666, each with its CRC.
const MEASUREMENT: [u8; 6] = [0xBE, 0xEF, 0x92, 0x66, 0x66, 0x93];
const TRANSFER_MICROSECONDS: u32 = 300;

/// Each transfer ends with an interrupt, as on the real bus.
pub struct Bus(());

fn timer() -> &'static RegisterBlock {
    // SAFETY: the peripheral is always there, and only this file uses it.
    unsafe { &*TIMER1::ptr() }
}

impl Bus {
    pub(super) const INTERRUPT: Interrupt = Interrupt::TIMER1;

    pub(super) fn start(_: &GPIO) -> Self {
        put(&timer().prescaler, 4);
        put(&timer().cc[0], TRANSFER_MICROSECONDS);
        Self(())
    }
}

impl ErrorType for Bus {
    type Error = ErrorKind;
}

impl I2c for Bus {
    async fn read(&mut self, _: u8, bytes: &mut [u8]) -> Result<(), ErrorKind> {
        transfer().await;
        *<&mut [u8; 6]>::try_from(bytes).or(Err(ErrorKind::Other))? = MEASUREMENT;
        Ok(())
    }

    async fn write(&mut self, _: u8, _: &[u8]) -> Result<(), ErrorKind> {
        transfer().await;
        Ok(())
    }

    async fn transaction(&mut self, _: u8, _: &mut [Operation<'_>]) -> Result<(), ErrorKind> {
        Err(ErrorKind::Other)
    }
}

fn transfer() -> impl Future<Output = ()> {
    put(&timer().events_compare[0], 0);
    put(&timer().tasks_clear, 1);
    put(&timer().tasks_start, 1);
    timer().intenset.write(|w| w.compare0().set());
    waiting::until(|| (timer().events_compare[0].read().bits() != 0).then_some(()))
}

#[interrupt]
fn TIMER1() {
    put(&timer().tasks_stop, 1);
    put(&timer().intenclr, u32::MAX);
    waiting::wake();
}

pub struct Dog(());

impl Dog {
    pub(super) fn start() -> (Self, u8) {
        (Self(()), 0)
    }
}

impl watchdog::Dog for Dog {
    fn feed(&mut self) {}

    fn bite(&mut self, silent: u8) {
        exit(32 + i32::from(silent));
    }
}

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    exit(101)
}

//! The UART, at 1200 baud with no parity. The micro:bit's USB port shows it as a serial port.

use core::cell::Cell;

use critical_section::Mutex;
use nrf51_pac::{GPIO, UART0, uart0::RegisterBlock};

use super::put;

const TX_PIN: usize = 24;
const RX_PIN: usize = 25;

/// The front byte is on the line. The longest reply takes a quarter of a second, which no handler
/// could wait for.
static OUTGOING: Mutex<Ring> = Mutex::new(Ring {
    front: Cell::new(0),
    length: Cell::new(0),
    bytes: [const { Cell::new(0) }; ROOM],
});
const ROOM: usize = 64;

struct Ring {
    front: Cell<usize>,
    length: Cell<usize>,
    bytes: [Cell<u8>; ROOM],
}

fn uart() -> &'static RegisterBlock {
    // SAFETY: the peripheral is always there, and only this file uses it.
    unsafe { &*UART0::ptr() }
}

pub(super) fn start(gpio: &GPIO) {
    put(&gpio.outset, 1 << TX_PIN);
    gpio.pin_cnf[TX_PIN].write(|w| w.dir().output());
    gpio.pin_cnf[RX_PIN].write(|w| w.input().connect());
    put(&uart().pseltxd, TX_PIN as u32);
    put(&uart().pselrxd, RX_PIN as u32);
    uart().baudrate.write(|w| w.baudrate().baud1200());
    uart().enable.write(|w| w.enable().enabled());
    uart().intenset.write(|w| w.rxdrdy().set().txdrdy().set());
    put(&uart().tasks_starttx, 1);
    put(&uart().tasks_startrx, 1);
}

/// Queues a byte. There is room for two whole replies, and a master waits for each. One that does
/// not finds a reply cut short, which fails its CRC.
pub fn send(byte: u8) {
    critical_section::with(|cs| {
        let Ring { front, length, bytes } = OUTGOING.borrow(cs);
        if length.get() == 0 {
            put(&uart().txd, byte.into());
        }
        if length.get() < ROOM {
            bytes[front.get().wrapping_add(length.get()) % ROOM].set(byte);
            length.update(|length| length + 1);
        }
    });
}

/// Returns a byte that has come, or else sends the next. While there is more to do, the interrupt
/// stays raised.
#[inline]
pub fn on_interrupt() -> Option<u8> {
    if uart().events_rxdrdy.read().bits() != 0 {
        put(&uart().events_rxdrdy, 0);
        return Some(uart().rxd.read().bits() as u8);
    }
    if uart().events_txdrdy.read().bits() != 0 {
        put(&uart().events_txdrdy, 0);
        critical_section::with(|cs| {
            let Ring { front, length, bytes } = OUTGOING.borrow(cs);
            front.update(|front| front.wrapping_add(1));
            length.update(|length| length.saturating_sub(1));
            if length.get() > 0 {
                put(&uart().txd, bytes[front.get() % ROOM].get().into());
            }
        });
    }
    None
}

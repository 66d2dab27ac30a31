//! The chip's watchdog timer, and the reset that a bite or a panic brings.

use cortex_m::peripheral::SCB;
use nrf51_pac::{POWER, WDT, power, wdt};
use sensor_node::watchdog;

use super::put;

/// One second, at 32,768 Hz. The watchdog handler bites sooner, so this runs out only when the
/// dispatcher itself is stuck, and nobody is named.
const TIMEOUT: u32 = 32_768;

pub struct Dog(());

fn wdt() -> &'static wdt::RegisterBlock {
    // SAFETY: the peripheral is always there, and only this file uses it.
    unsafe { &*WDT::ptr() }
}

/// It outlasts a reset that software asks for, and no other.
fn retained() -> &'static power::GPREGRET {
    // SAFETY: the peripheral is always there, and only this file uses the register.
    unsafe { &(*POWER::ptr()).gpregret }
}

impl Dog {
    /// Also returns the handlers that the last bite was for.
    pub(super) fn start() -> (Self, u8) {
        let wedged = retained().read().bits() as u8;
        put(retained(), 0);
        put(&wdt().crv, TIMEOUT);
        put(&wdt().tasks_start, 1);
        // After a bite it is still running.
        let mut dog = Self(());
        watchdog::Dog::feed(&mut dog);
        (dog, wedged)
    }
}

impl watchdog::Dog for Dog {
    fn feed(&mut self) {
        wdt().rr[0].write(|w| w.rr().reload());
    }

    fn bite(&mut self, silent: u8) {
        put(retained(), silent.into());
        SCB::sys_reset();
    }
}

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    SCB::sys_reset()
}

//! The micro:bit v1, and all of the program's `unsafe`.
//!
//! Nothing outside this module touches a peripheral. Each file here reaches its own by address,
//! because interrupts need them too.

mod clock;
mod helpers;
mod masking;
pub mod uart;
mod waiting;

#[cfg(feature = "qemu")]
mod stand_ins;
#[cfg(not(feature = "qemu"))]
mod twi;
#[cfg(not(feature = "qemu"))]
mod wdt;

use core::convert::Infallible;

pub use clock::Timer0;
use cortex_m::peripheral::NVIC;
use embedded_hal::digital::{ErrorType, OutputPin};
use nrf51_pac::generic::{Reg, RegisterSpec, Writable};
use nrf51_pac::{GPIO, Interrupt, Peripherals};
#[cfg(feature = "qemu")]
pub use stand_ins::{Bus, Dog};
#[cfg(not(feature = "qemu"))]
pub use {twi::Bus, wdt::Dog};

/// The ring marked 0 on the edge connector.
const POWER_PIN: usize = 3;

pub struct Board {
    pub bus: Bus,
    pub power: Power,
    pub dog: Dog,
    /// What the dog was told when it last bit, or 0 after any other reset.
    pub wedged: u8,
}

/// Starts the peripherals. Call it once.
pub fn start() -> Board {
    // SAFETY: nothing outside this module uses a peripheral, and none that it uses reaches memory.
    let chip = unsafe { Peripherals::steal() };
    let (dog, wedged) = Dog::start();
    clock::start(&chip.CLOCK);
    uart::start(&chip.GPIO);
    let bus = Bus::start(&chip.GPIO);
    chip.GPIO.pin_cnf[POWER_PIN].write(|w| w.dir().output());
    Board { bus, power: Power(chip.GPIO), dog, wedged }
}

pub fn unmask_interrupts() {
    for line in [Interrupt::UART0, Interrupt::TIMER0, Interrupt::SWI0, Bus::INTERRUPT] {
        // SAFETY: critical sections mask every interrupt, so none relies on a line being off.
        unsafe { NVIC::unmask(line) };
    }
}

/// The pin that switches the device on.
pub struct Power(GPIO);

impl ErrorType for Power {
    type Error = Infallible;
}

impl OutputPin for Power {
    fn set_low(&mut self) -> Result<(), Infallible> {
        put(&self.0.outclr, 1 << POWER_PIN);
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        put(&self.0.outset, 1 << POWER_PIN);
        Ok(())
    }
}

/// Writes a whole register. A 1 triggers a task, and a 0 clears an event.
#[inline(always)]
fn put<R: RegisterSpec<Ux = u32> + Writable>(register: &Reg<R>, value: u32) {
    // SAFETY: it is a register, and none of the peripherals that this module uses reaches memory.
    unsafe { register.as_ptr().write_volatile(value) }
}

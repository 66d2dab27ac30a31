//! Logs the entropy of whatever arrives on a UART.
//!
//! ```text
//! UART interrupt --packet--> Meter --> count --> Accumulator --summary--> Meter --> defmt
//!            timer --flush-----^
//! ```
#![no_std]
#![no_main]

mod board;
#[path = "../../shared/entropy.rs"]
mod entropy;
mod meter;
mod receiver;

use cortex_m::asm::wfi;
use cortex_m_rt::{entry, exception};
use defmt::unwrap;
use defmt_semihosting as _;
use postlude::bare_metal::{self, Clock};
use postlude::{Dispatcher, Mailbox, Pool};

use entropy::{Accumulator, Input, Job, Tally};
use meter::{Event, FLUSH_PERIOD, Meter};

const PACKET_BYTES: usize = 256;
const PACKETS: usize = 4;

// Each mailbox has a slot for every packet, so only the pool can run out.
static METER: Mailbox<Event, { PACKETS + 1 }> = Mailbox::new();
static COUNTER: Mailbox<Job<PACKET_BYTES>, PACKETS> = Mailbox::new();
static ACCUMULATOR: Mailbox<entropy::Event<PACKET_BYTES>, { PACKETS + 1 }> = Mailbox::new();

// A handler of more than two words lives in a pool.
static METER_STATE: Pool<Meter, 1> = Pool::new();
static ACCUMULATOR_STATE: Pool<Accumulator<[Tally; 1]>, 1> = Pool::new();

static DISPATCHER: Dispatcher<1> = Dispatcher::new();
static CLOCK: Clock<board::Timer> = Clock::new(board::Timer);

#[entry]
fn main() -> ! {
    #[cfg(feature = "trace")]
    postlude::trace::set_hook(bare_metal::log_event);
    board::start();
    CLOCK.start();
    let runner = DISPATCHER.runner();
    unwrap!(runner.attach(&CLOCK));

    let input = Input::new(0, COUNTER.address(), ACCUMULATOR.address());
    let meter = unwrap!(METER_STATE.take(Meter::new(input)));
    let accumulator = unwrap!(ACCUMULATOR_STATE.take(Accumulator([Tally::new()])));
    unwrap!(runner.register_with(&COUNTER, "count", entropy::count));
    unwrap!(runner.register_with(&ACCUMULATOR, "accumulate", accumulator));
    let meter = unwrap!(runner.register_with(&METER, "meter", meter));
    unwrap!(meter.every(FLUSH_PERIOD, 0, |_| Event::Flush));

    while cfg!(feature = "overrun") && receiver::lost() == 0 {
        core::hint::spin_loop();
    }
    loop {
        bare_metal::run(&runner, CLOCK.idle(wfi));
    }
}

// With a peripheral access crate, each of these would be an `#[interrupt]` of its own.
#[exception]
unsafe fn DefaultHandler(number: i16) {
    match number {
        board::UART_INTERRUPT => receiver::on_interrupt(),
        board::TIMER_INTERRUPT => CLOCK.on_alarm(&[&DISPATCHER]),
        _ => defmt::panic!("unexpected interrupt {=i16}", number),
    }
}

#[panic_handler]
fn on_panic(panic: &core::panic::PanicInfo) -> ! {
    if let Some(place) = panic.location() {
        defmt::error!("panicked at {=str}:{=u32}", place.file(), place.line());
    }
    semihosting::process::exit(101)
}

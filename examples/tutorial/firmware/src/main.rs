#![no_std]
#![no_main]
use meter::{Event, Meter};
use postlude::{Dispatcher, Mailbox, Pool, bare_metal, bare_metal::Clock};
use semihosting::println;

static EVENTS: Mailbox<Event, 64> = Mailbox::new();
static BURSTS: Mailbox<usize, 4> = Mailbox::new();
static METER: Pool<Meter, 1> = Pool::new(); // for a handler that is too large for its mailbox
static DISPATCHER: Dispatcher<1> = Dispatcher::new(); // with room for one timer
static CLOCK: Clock<board::Timer> = Clock::new(board::Timer);

#[cortex_m_rt::entry]
fn main() -> ! {
    board::start();
    CLOCK.start();
    DISPATCHER.attach(&CLOCK).unwrap();
    DISPATCHER.register(&BURSTS, |bytes| println!("a burst of {bytes} bytes")).unwrap();
    DISPATCHER.register(&EVENTS, METER.take(Meter::new(BURSTS.address())).unwrap()).unwrap();
    bare_metal::run(&DISPATCHER.runner(), CLOCK.idle(cortex_m::asm::wfi));
    unreachable!("nothing asks for a shutdown")
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(interrupt: i16) {
    if interrupt == board::TIMER_INTERRUPT {
        CLOCK.on_alarm(&[&DISPATCHER]);
    } else if interrupt == board::UART_INTERRUPT && board::uart::acknowledge() {
        board::uart::read();
        EVENTS.post(Event::Bytes(1)).unwrap_or_else(|why| println!("a byte is lost: {why}"));
    }
}

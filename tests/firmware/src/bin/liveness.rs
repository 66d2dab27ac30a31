//! An interrupt feeds a watchdog only while no handler has stalled, and names one that is stuck.
#![no_std]
#![no_main]

use core::cell::Cell;
use core::time::Duration;

use critical_section::Mutex;
use postlude::bare_metal::Clock;
use postlude::{Dispatcher, Instant, Mailbox, Platform, Stall, Status};
use postlude_boards::{Interrupt, Noise, Timer, enable, entry, on_interrupt};
use postlude_firmware_tests::{Total, pass, println};

const PERIOD: Duration = Duration::from_millis(1);
const LIMIT: Duration = Duration::from_millis(5);

static CLOCK: Clock<Timer> = Clock::new(Timer);
static DISPATCHER: Dispatcher<1> = Dispatcher::new();
static JOBS: Mailbox<Option<Duration>, 32> = Mailbox::new();
static TICKS: Mailbox<(), 1> = Mailbox::new();

static FEEDS: Total = Total::new();
static CULPRIT: Mutex<Cell<Option<Stall>>> = Mutex::new(Cell::new(None));

on_interrupt!(Alarm, || CLOCK.on_alarm(&[&DISPATCHER]));
on_interrupt!(NoiseLow, || {
    Noise::Low.stop();
    match DISPATCHER.stalled(LIMIT).next() {
        None => _ = FEEDS.bump(),
        stall => critical_section::with(|cs| CULPRIT.borrow(cs).set(stall)),
    }
    Noise::Low.start(PERIOD.as_nanos() as u32);
});

fn take_culprit() -> Option<Stall> {
    critical_section::with(|cs| CULPRIT.borrow(cs).take())
}

fn await_culprit(from: Instant) -> Stall {
    loop {
        let (culprit, waited) = (take_culprit(), CLOCK.now().duration_since(from));
        assert!(waited < LIMIT + 4 * PERIOD && (culprit.is_none() || waited >= LIMIT));
        if let Some(culprit) = culprit {
            return culprit;
        }
    }
}

/// It takes so long, or else until it has been named.
fn work(time: Option<Duration>) {
    let start = CLOCK.now();
    let Some(time) = time else {
        let culprit = await_culprit(start);
        return assert!(culprit.name == "worker" && culprit.running);
    };
    while CLOCK.now() < start + time {}
}

fn run() {
    while DISPATCHER.poll() == Status::Busy {}
}

#[entry]
fn main() -> ! {
    Timer::start();
    CLOCK.start();
    DISPATCHER.attach(&CLOCK).unwrap();
    DISPATCHER.register_with(&JOBS, "worker", work).unwrap();
    let ticks = DISPATCHER.register_with(&TICKS, "ticks", |()| {}).unwrap();
    enable(Interrupt::Alarm);
    enable(Interrupt::NoiseLow);
    Noise::Low.start(PERIOD.as_nanos() as u32);

    // One turn that lasts many times the limit.
    (0..32).for_each(|_| JOBS.post(Some(LIMIT / 2)).unwrap());
    run();
    assert!(take_culprit().is_none() && FEEDS.get() > 40);

    JOBS.post(None).unwrap();
    run();
    take_culprit();

    // The main loop hangs outside any handler.
    let start = CLOCK.now();
    ticks.after(Duration::from_micros(100), 0, drop).unwrap();
    assert_eq!(await_culprit(start).name, "(timers)");

    run();
    let feeds = FEEDS.get();
    while FEEDS.get() < feeds + 2 {}
    println!("liveness: a stuck call and a stuck main loop were named");
    pass()
}

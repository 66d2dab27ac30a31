//! 64 handlers, each with timers and a full backlog, are registered, held, removed in each way,
//! registered again and shut down: does any of that keep interrupts masked for long?
#![no_std]
#![no_main]

use core::array;
use core::time::Duration;

use cortex_m_rt::entry;
use postlude::bare_metal::{self, Clock, Idle};
use postlude::{Dispatcher, Mailbox, Priority, Registration, Removal, Status};
use postlude_boards::{Interrupt, Timer, enable, on_interrupt};
use postlude_footprint::{CAPACITY, Message, Sample, consume, tick};
use semihosting::process::exit;

const CROWD: usize = 64;
/// Handlers meet their fates in groups of this many.
const FATES: usize = 4;
const LIMIT: Duration = Duration::from_millis(25);

/// `None` is a tick.
type Event = Option<Sample>;

static EVENTS: [Mailbox<Event, CAPACITY>; CROWD] = [const { Mailbox::new() }; CROWD];
static DISPATCHER: Dispatcher<{ 2 * CROWD }> = Dispatcher::new();
static CLOCK: Clock<Timer> = Clock::new(Timer);

on_interrupt!(Alarm, || CLOCK.on_alarm(&[&DISPATCHER]));

/// Fails the program without a panic, which would count as postlude's.
fn require<T>(value: Option<T>) -> T {
    value.unwrap_or_else(|| exit(1))
}

fn check(claim: bool) {
    require(claim.then_some(()));
}

fn handle(event: Event) {
    event.map_or_else(tick, |sample| consume(sample.number()));
}

/// Registers a handler, with a periodic timer, a timeout that is never reached, and a backlog.
fn enrol(number: usize) -> Registration<Event> {
    let priority = [Priority::High, Priority::Normal, Priority::Low][number % 3];
    let mailbox = require(EVENTS.get(number));
    let handler = require(DISPATCHER.register_with(mailbox, priority, handle).ok());
    let period = Duration::from_nanos(20_000_000 + 3_000 * number as u64);
    check(handler.every(period, 0, |_| None).is_ok());
    check(handler.after(Duration::from_secs(1), 0, |_| None).is_ok());
    fill(&handler);
    handler
}

fn fill(handler: &Registration<Event>) {
    for number in 0..CAPACITY as u32 {
        check(handler.post(Some(Sample::new(number))).is_ok());
    }
}

fn run_until(done: impl Fn() -> bool) {
    while DISPATCHER.poll() == Status::Busy || !done() {
        CLOCK.idle(cortex_m::asm::wfi).idle(&DISPATCHER);
    }
}

fn discarded_backlogs() -> u64 {
    DISPATCHER.figures().discarded / CAPACITY as u64
}

/// Of each group, one drains, one discards, one is held until its drain runs out of time, and one
/// is held, resumed and stays.
fn remove_most(handlers: &[Registration<Event>; CROWD]) {
    let (groups, _) = handlers.as_chunks::<FATES>();
    let holds: [_; CROWD / FATES] = array::from_fn(|group| {
        let [drained, discarded, stuck, staying] = require(groups.get(group));
        let pause = require(staying.hold().ok());
        let hold = require(stuck.hold().ok());
        check(drained.remove(Removal::Drain(LIMIT)).is_ok());
        check(discarded.remove(Removal::Discard).is_ok());
        check(stuck.remove(Removal::Drain(LIMIT)).is_ok());
        pause.resume();
        hold
    });
    run_until(|| {
        groups.iter().all(|[removed @ .., _]| removed.iter().all(Registration::is_removed))
    });
    drop(holds);
}

/// One handler of each group is held, so that shutdown both drains and runs out of time.
fn shut_down(handlers: &[Registration<Event>; CROWD]) {
    let holds: [_; CROWD / FATES] =
        array::from_fn(|group| require(require(handlers.get(group * FATES)).hold().ok()));
    DISPATCHER.request_shutdown(LIMIT);
    bare_metal::run(&DISPATCHER.runner(), CLOCK.idle(cortex_m::asm::wfi));
    drop(holds);
}

#[entry]
fn main() -> ! {
    const GROUPS: u64 = (CROWD / FATES) as u64;
    Timer::start();
    CLOCK.start();
    enable(Interrupt::Alarm);
    check(DISPATCHER.runner().attach(&CLOCK).is_ok());

    let mut handlers = array::from_fn(enrol);
    remove_most(&handlers);
    check(discarded_backlogs() == 2 * GROUPS);

    for (number, handler) in handlers.iter_mut().enumerate() {
        if handler.is_removed() { *handler = enrol(number) } else { fill(handler) }
    }
    shut_down(&handlers);
    check(DISPATCHER.timed_out() && discarded_backlogs() == 3 * GROUPS);
    exit(0)
}

//! Timeouts that any actor may arm, reset and cancel, among periodic timers that are always armed.

use core::cell::{Cell, RefCell};
use core::time::Duration;

use critical_section::Mutex;
use postlude::bare_metal::{Clock, Idle};
use postlude::{Instant, Mailbox, Platform, Race, Status, Tick, Timer};
use postlude_boards::{self as board, Interrupt, enable, on_interrupt};
use postlude_firmware_tests::{Total, println};

use crate::standing::on_alarm;
use crate::work::{MAIN, URGENT};
use crate::{Actor, paths};

const PERIODIC: usize = 8;
const SLOTS: usize = 6;
/// Each of the three actors may hold one more, on its way into a slot or out of it.
pub const MOST_ARMED: usize = PERIODIC + SLOTS + 3;
pub const MOST_ARMED_ON_LEVEL: usize = 1 + 3;
const LONGEST_DELAY: Duration = Duration::from_nanos(1 << 25);

pub static CLOCK: Clock<board::Timer> = Clock::new(board::Timer);

static TICKS: Mailbox<Tick, 1> = Mailbox::new();
/// The deadline of each periodic timer's latest tick.
static LATEST: [Mutex<Cell<Option<Instant>>>; PERIODIC] =
    [const { Mutex::new(Cell::new(None)) }; PERIODIC];

/// One on the main dispatcher and one on the level.
static TIMEOUTS: [Mailbox<Tick, 1>; 2] = [const { Mailbox::new() }; 2];
static HANDLES: [Mutex<RefCell<Option<Timer>>>; SLOTS] =
    [const { Mutex::new(RefCell::new(None)) }; SLOTS];

static ARMED: Total = Total::new();
static RESET: Total = Total::new();
static CANCELLED: Total = Total::new();
static FIRED: Total = Total::new();

on_interrupt!(Alarm, || on_alarm());

fn period(index: usize) -> Duration {
    Duration::from_millis(20) + Duration::from_micros(1_500) * index as u32
}

/// Half are short enough to fire, and half fall anywhere among the periodic timers.
pub fn delay(actor: Actor) -> Duration {
    let shift = if actor.random().is_multiple_of(2) { 4 } else { 9 };
    Duration::new(0, actor.random() << shift)
}

pub fn assert_not_early(tick: Tick) {
    assert!(tick.deadline <= CLOCK.now(), "a timer was early");
}

fn on_tick(tick: Tick) {
    assert_not_early(tick);
    let index = tick.key as usize;
    let latest = critical_section::with(|cs| LATEST[index].borrow(cs).replace(Some(tick.deadline)));
    let expected = latest.map(|latest| latest + period(index) * (tick.missed + 1));
    assert!(expected.is_none_or(|expected| expected == tick.deadline), "a tick was lost");
}

fn on_timeout(tick: Tick) {
    assert_not_early(tick);
    FIRED.bump();
}

pub fn set_up() {
    board::Timer::start();
    CLOCK.start();
    enable(Interrupt::Alarm);
    MAIN.attach(&CLOCK).unwrap();
    MAIN.register(&TIMEOUTS[0], on_timeout).unwrap();
    URGENT.register(&TIMEOUTS[1], on_timeout).unwrap();
    let ticks = MAIN.register(&TICKS, on_tick).unwrap();
    for index in 0..PERIODIC {
        ticks.every(period(index), index as u64, |tick| tick).unwrap();
    }
}

/// The main loop's idle step, without the sleep.
pub fn set_alarm() {
    CLOCK.idle(|| {}).idle(&MAIN);
}

pub fn act(actor: Actor) {
    let slot = actor.random() as usize % SLOTS;
    let current = || critical_section::with(|cs| HANDLES[slot].borrow_ref(cs).clone());
    match actor.random() % 5 {
        0 => cancel(current()),
        1 | 2 => {
            let race = current().map(|timer| paths::reset(&timer, delay(actor)));
            if race.is_some_and(|race| race != Race::TooLate) {
                RESET.bump();
            }
        }
        _ => {
            let timer = paths::arm(&TIMEOUTS[usize::from(slot == 0)].address(), delay(actor));
            ARMED.bump();
            cancel(critical_section::with(|cs| HANDLES[slot].replace(cs, Some(timer))));
        }
    }
}

fn cancel(timer: Option<Timer>) {
    if timer.is_some_and(|timer| paths::cancel(&timer) != Race::TooLate) {
        CANCELLED.bump();
    }
}

/// Lets every timeout fall due, with interrupts masked, and delivers what has.
pub fn wait_out() {
    let end = CLOCK.now() + LONGEST_DELAY;
    while CLOCK.now() <= end {}
    on_alarm();
    while MAIN.poll() == Status::Busy || URGENT.poll() == Status::Busy {}
}

pub fn check_totals() {
    let storm_ended = CLOCK.now();
    wait_out();
    for latest in &LATEST {
        let latest = critical_section::with(|cs| latest.borrow(cs).get());
        assert!(latest > Some(storm_ended), "a periodic timer stopped");
    }
    let [armed, reset, cancelled, fired] = [&ARMED, &RESET, &CANCELLED, &FIRED].map(Total::get);
    assert_eq!(armed, cancelled + fired);
    assert!(reset > 0 && cancelled > 0 && fired > 0);
    println!("storm: {armed} timeouts, {reset} resets, {cancelled} cancelled, {fired} fired");
}

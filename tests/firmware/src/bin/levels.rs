//! The run loop, the clock, a preemptive level and a local runner, on the board's own timer.
#![no_std]
#![no_main]

use core::cell::Cell;
use core::marker::PhantomData;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use postlude::bare_metal::{self, Clock, Counter, Idle, Level};
use postlude::{
    Context, Dispatcher, Handler, LocalDispatcher, Mailbox, Platform, Priority, Runner, Status,
    Tick, backend::Local,
};
use postlude_boards::{Interrupt, Noise, Timer, enable, entry, on_interrupt, pend_software, wfi};
use postlude_firmware_tests::{Total, pass, println};

static CLOCK: Clock<Timer> = Clock::new(Timer);
static MAIN: LocalDispatcher<2> = LocalDispatcher::new();
static URGENT: Dispatcher<1> = Dispatcher::new();
static LEVEL: Level = Level::new(pend_software).with_clock(&CLOCK);

static KNOCKS: Mailbox<(), 1> = Mailbox::new();
static ALARMS: Total = Total::new();

on_interrupt!(Software, || LEVEL.serve(&URGENT.runner()));
on_interrupt!(Alarm, || {
    ALARMS.bump();
    CLOCK.on_alarm(&[&MAIN, &URGENT]);
});
on_interrupt!(NoiseLow, || {
    Noise::Low.stop();
    KNOCKS.post(()).unwrap();
});

/// The longest that a timer may be late: some thousands of instructions.
const SLACK: Duration = Duration::from_millis(1);
const WRAP: Duration = Duration::from_nanos((1_000_000_000 << Timer::BITS) / Timer::HERTZ as u64);

fn run_until(runner: &Runner<Local>, done: impl Fn() -> bool) {
    loop {
        while runner.poll() == Status::Busy {}
        if done() {
            return;
        }
        CLOCK.idle(wfi).idle(runner);
    }
}

fn assert_on_time(tick: Tick) {
    let now = CLOCK.now();
    assert!(tick.deadline <= now && now < tick.deadline + SLACK && tick.missed == 0);
}

/// The one interrupt moves across every instruction on the way into the sleep.
fn a_post_on_the_way_to_sleep_needs_no_second_interrupt(runner: &Runner<Local>) {
    static HEARD: Total = Total::new();
    runner.register(&KNOCKS, |()| _ = HEARD.bump()).unwrap();
    for tickless in [false, true] {
        for delay in (0..80_000).step_by(64) {
            let (before, limit) = (HEARD.get(), CLOCK.now() + SLACK);
            Noise::Low.start(delay);
            while runner.poll() == Status::Busy || HEARD.get() == before {
                if tickless { CLOCK.idle(wfi).idle(runner) } else { wfi.idle(runner) }
            }
            assert!(CLOCK.now() < limit, "a post at {delay} ns waited for the alarm");
        }
    }
}

fn timers_keep_time_as_the_counter_wraps_and_need_no_tick(runner: &Runner<Local>) {
    static TICKS: Mailbox<Tick, 1> = Mailbox::new();
    static HEARD: Total = Total::new();
    let handler = |tick| {
        assert_on_time(tick);
        HEARD.bump();
    };
    let ticks = runner.register(&TICKS, handler).unwrap();
    let before = ALARMS.get();
    let timer = ticks.every(WRAP * 7 / 4, 0, |tick| tick).unwrap();
    run_until(runner, || HEARD.get() == 4);
    timer.cancel();
    // A period has three half wraps, its deadline, and perhaps a ring that rounding made early.
    assert!((4 * 4..=4 * 5 + 1).contains(&(ALARMS.get() - before)));
}

fn a_level_preempts_a_running_handler(runner: &Runner<Local>) {
    static SLOW: Mailbox<(), 1> = Mailbox::new();
    static FAST: Mailbox<Option<Tick>, 1> = Mailbox::new();
    static HEARD: Total = Total::new();
    static FINISHED: AtomicBool = AtomicBool::new(false);
    let fast = |tick: Option<Tick>| {
        tick.into_iter().for_each(assert_on_time);
        HEARD.bump();
    };
    URGENT.register_with(&FAST, Priority::Low, fast).unwrap();
    let slow = |()| {
        FAST.post(None).unwrap();
        assert_eq!(HEARD.get(), 1, "the level runs before a post to it returns");
        let timer = FAST.address().every(2 * SLACK, 0, Some).unwrap();
        while HEARD.get() < 10 {}
        timer.cancel();
        FINISHED.store(true, Relaxed);
    };
    runner.register_with(&SLOW, Priority::High, slow).unwrap().post(()).unwrap();
    run_until(runner, || FINISHED.load(Relaxed));
}

fn run_serves_a_handler_that_is_not_send_and_returns_after_shutdown(runner: &Runner<Local>) {
    struct Peripheral(PhantomData<*const Cell<u8>>);

    impl Handler<Tick> for Peripheral {
        fn handle(&mut self, _: Tick, cx: &Context<Tick>) {
            cx.scheduler().request_shutdown(SLACK);
        }
    }

    static LAST: Mailbox<Tick, 1> = Mailbox::new();
    let last = runner.register(&LAST, Peripheral(PhantomData)).unwrap();
    last.after(SLACK, 0, |tick| tick).unwrap();
    bare_metal::run(runner, CLOCK.idle(wfi));
    assert!(runner.is_stopped() && last.figures().handled == 1);
}

#[entry]
fn main() -> ! {
    Timer::start();
    CLOCK.start();
    [Interrupt::Software, Interrupt::Alarm, Interrupt::NoiseLow].into_iter().for_each(enable);
    let runner = MAIN.claim().unwrap();
    runner.attach(&CLOCK).unwrap();
    LEVEL.start(&URGENT).unwrap();

    a_post_on_the_way_to_sleep_needs_no_second_interrupt(&runner);
    timers_keep_time_as_the_counter_wraps_and_need_no_tick(&runner);
    a_level_preempts_a_running_handler(&runner);
    run_serves_a_handler_that_is_not_send_and_returns_after_shutdown(&runner);
    println!("levels: passed");
    pass()
}

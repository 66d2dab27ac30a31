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

/// A periodic timer of high priority, and a backlog of slow calls of low priority.
struct Contest {
    ticks: Mailbox<Tick, 1>,
    chores: Mailbox<(), { Self::CHORES }>,
    heard: Total,
    done: Total,
}

impl Contest {
    const CHORES: usize = 40;
    const CHORE: Duration = Duration::from_millis(1);
    const PERIOD: Duration = Duration::from_millis(2);

    const fn new() -> Self {
        let (heard, done) = (Total::new(), Total::new());
        Self { ticks: Mailbox::new(), chores: Mailbox::new(), heard, done }
    }

    fn on_tick(&self, tick: Tick) {
        assert_eq!(tick.missed, 0);
        assert!(CLOCK.now() < tick.deadline + Self::CHORE + SLACK, "it waited for two calls");
        self.heard.bump();
    }

    /// It reads the counter, since a reading of the clock could tell the dispatcher the time.
    fn on_chore(&self) {
        let count = || critical_section::with(|_| Timer.count());
        let (start, counts) = (count(), Timer::HERTZ / 1_000 * Self::CHORE.as_millis() as u32);
        while count().wrapping_sub(start) & (u32::MAX >> (32 - Timer::BITS)) < counts {}
        self.done.bump();
    }

    /// Starts both in one step, and then waits in `main_loop` for the backlog to end.
    fn hold(&'static self, main_loop: &Runner<Local>) {
        let timer = critical_section::with(|_| {
            (0..Self::CHORES).for_each(|_| self.chores.post(()).unwrap());
            self.ticks.address().every(Self::PERIOD, 0, |tick| tick).unwrap()
        });
        run_until(main_loop, || self.done.get() == Self::CHORES as u32);
        timer.cancel();
        assert!(Self::PERIOD * (self.heard.get() + 1) >= Self::CHORE * self.done.get());
    }
}

fn a_high_timer_misses_no_tick_beside_a_low_backlog(runner: &Runner<Local>) {
    static CONTEST: Contest = Contest::new();
    runner.register_with(&CONTEST.ticks, Priority::High, |tick| CONTEST.on_tick(tick)).unwrap();
    runner.register_with(&CONTEST.chores, Priority::Low, |()| CONTEST.on_chore()).unwrap();
    CONTEST.hold(runner);
}

fn a_high_timer_misses_no_tick_beside_a_low_backlog_in_a_level(runner: &Runner<Local>) {
    static CONTEST: Contest = Contest::new();
    URGENT.register_with(&CONTEST.ticks, Priority::High, |tick| CONTEST.on_tick(tick)).unwrap();
    URGENT.register_with(&CONTEST.chores, Priority::Low, |()| CONTEST.on_chore()).unwrap();
    CONTEST.hold(runner);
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
    a_high_timer_misses_no_tick_beside_a_low_backlog(&runner);
    a_high_timer_misses_no_tick_beside_a_low_backlog_in_a_level(&runner);
    run_serves_a_handler_that_is_not_send_and_returns_after_shutdown(&runner);
    println!("levels: passed");
    pass()
}

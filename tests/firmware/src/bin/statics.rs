//! Timers and flags that an interrupt reaches as statics, and a handler that is held by reference.
#![no_std]
#![no_main]

use core::cell::Cell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use critical_section::Mutex;
use postlude::bare_metal::{Clock, Idle};
use postlude::{
    Context, DispatcherClock, Handler, Instant, LocalDispatcher, Mailbox, Platform, Race, Raised,
    Rearm, Runner, StaticFlags, StaticTimer, Status, Tick, TimerClock, backend::Local, by_ref,
};
use postlude_boards::{Interrupt, Noise, Timer, enable, entry, on_interrupt, wfi};
use postlude_firmware_tests::{Total, pass, println};

static CLOCK: Clock<Timer> = Clock::new(Timer);
static MAIN: LocalDispatcher = LocalDispatcher::new();

/// What the next interrupt does.
static JOB: Mutex<Cell<fn()>> = Mutex::new(Cell::new(|| {}));
static JOBS_DONE: Total = Total::new();

static TICKS: Mailbox<Tick, 1> = Mailbox::new();
static BY_DISPATCHER: StaticTimer = StaticTimer::new(&TICKS, |tick| tick);
static BY_ALARM: StaticTimer<Clock<Timer>> = StaticTimer::with_alarm(&CLOCK, &TICKS, |tick| tick);
static HEARD: Total = Total::new();
static LATEST_DEADLINE: Mutex<Cell<Instant>> = Mutex::new(Cell::new(Instant::ZERO));

/// Names one of the two timers, for a job that can capture nothing.
trait Kept: TimerClock + Sized {
    const TIMER: &StaticTimer<Self>;
}

impl Kept for DispatcherClock {
    const TIMER: &StaticTimer = &BY_DISPATCHER;
}

impl Kept for Clock<Timer> {
    const TIMER: &StaticTimer<Self> = &BY_ALARM;
}

on_interrupt!(Alarm, || CLOCK.on_alarm_with_timers(&[&BY_ALARM], &[&MAIN]));
on_interrupt!(NoiseLow, || {
    Noise::Low.stop();
    critical_section::with(|cs| JOB.borrow(cs).get())();
    JOBS_DONE.bump();
});

/// The longest that a timer may be late: some thousands of instructions.
const SLACK: Duration = Duration::from_millis(1);
const GAP: Duration = Duration::from_millis(1);
const TIMEOUT: Duration = Duration::from_millis(4);

fn run_until(runner: &Runner<Local>, done: impl Fn() -> bool) {
    while runner.poll() == Status::Busy || !done() {
        CLOCK
            .idle(|| {
                if !done() {
                    wfi()
                }
            })
            .idle(runner);
    }
}

/// Has an interrupt do `job` one [`GAP`] from now, and returns a test of whether it has.
fn schedule(job: fn()) -> impl Fn() -> bool {
    let before = JOBS_DONE.get();
    critical_section::with(|cs| JOB.borrow(cs).set(job));
    Noise::Low.start(GAP.as_nanos() as u32);
    move || JOBS_DONE.get() > before
}

/// Has an interrupt do `job` while the dispatcher runs and sleeps.
fn interrupt_idle(runner: &Runner<Local>, job: fn()) {
    run_until(runner, schedule(job));
}

/// Has an interrupt do `job` while the dispatcher does not run.
fn interrupt_busy(job: fn()) {
    let is_done = schedule(job);
    while !is_done() {}
}

fn busy_for(time: Duration) {
    let end = CLOCK.now() + time;
    while CLOCK.now() < end {}
}

fn on_tick(tick: Tick) {
    let now = CLOCK.now();
    assert!(tick.deadline <= now && now < tick.deadline + SLACK && tick.missed == 0);
    critical_section::with(|cs| LATEST_DEADLINE.borrow(cs).set(tick.deadline));
    HEARD.bump();
}

/// Runs until the timer's next tick, and returns its deadline.
fn next_deadline(runner: &Runner<Local>) -> Instant {
    let before = HEARD.get();
    run_until(runner, || HEARD.get() > before);
    critical_section::with(|cs| LATEST_DEADLINE.borrow(cs).get())
}

fn a_timeout_that_an_interrupt_puts_off_fires_once_after_the_last<C: Kept>(runner: &Runner<Local>) {
    let before = HEARD.get();
    let mut earliest = Instant::ZERO;
    for _ in 0..20 {
        earliest = CLOCK.now() + GAP * 9 / 10 + TIMEOUT;
        interrupt_idle(runner, || assert!(!C::TIMER.after(TIMEOUT).is_ok_and(Rearm::had_passed)));
        assert!(C::TIMER.is_pending());
    }
    assert!((earliest..earliest + SLACK).contains(&next_deadline(runner)));
    assert!(!C::TIMER.is_pending() && HEARD.get() == before + 1);
}

fn an_interrupt_brings_a_deadline_forward<C: Kept>(runner: &Runner<Local>) {
    _ = C::TIMER.after(Duration::from_secs(1));
    interrupt_idle(runner, || _ = C::TIMER.at(CLOCK.now() + TIMEOUT));
    let latest = CLOCK.now() + TIMEOUT;
    assert!(next_deadline(runner) <= latest);
}

fn an_interrupt_learns_that_a_deadline_passed_while_the_dispatcher_was_busy<C: Kept>() {
    _ = C::TIMER.after(TIMEOUT);
    busy_for(TIMEOUT);
    interrupt_busy(|| assert!(C::TIMER.after(TIMEOUT).is_ok_and(Rearm::had_passed)));
    interrupt_busy(|| assert!(!C::TIMER.after(TIMEOUT).is_ok_and(Rearm::had_passed)));
    assert_eq!(C::TIMER.cancel(), Race::Won);
}

fn an_interrupt_starts_slows_and_cancels_a_periodic_timer<C: Kept>(runner: &Runner<Local>) {
    let period = || {
        let first = next_deadline(runner);
        next_deadline(runner).duration_since(first)
    };
    interrupt_idle(runner, || _ = C::TIMER.every(TIMEOUT).unwrap());
    assert_eq!(period(), TIMEOUT);
    interrupt_idle(runner, || C::TIMER.set_period(2 * TIMEOUT).unwrap());
    assert_eq!(period(), 2 * TIMEOUT);

    interrupt_idle(runner, || assert_eq!(C::TIMER.cancel(), Race::Won));
    let before = HEARD.get();
    for _ in 0..20 {
        interrupt_idle(runner, || assert!(!C::TIMER.is_pending()));
    }
    assert_eq!(HEARD.get(), before);
}

fn check_timer<C: Kept>(runner: &Runner<Local>) {
    a_timeout_that_an_interrupt_puts_off_fires_once_after_the_last::<C>(runner);
    an_interrupt_brings_a_deadline_forward::<C>(runner);
    an_interrupt_learns_that_a_deadline_passed_while_the_dispatcher_was_busy::<C>();
    an_interrupt_starts_slows_and_cancels_a_periodic_timer::<C>(runner);
}

fn flags_raised_from_an_interrupt_wake_the_dispatcher_and_merge(runner: &Runner<Local>) {
    static PRESSES: Mailbox<u32, 1> = Mailbox::new();
    static BUTTONS: StaticFlags = StaticFlags::new(&PRESSES, |raised: Raised| raised.bits);
    static BITS: AtomicU32 = AtomicU32::new(0);
    static CALLS: Total = Total::new();
    let on_press = |bits| {
        BITS.store(bits, Relaxed);
        CALLS.bump();
    };
    runner.register(&PRESSES, on_press).unwrap();

    let limit = CLOCK.now() + GAP + SLACK;
    _ = schedule(|| _ = BUTTONS.raise(0b1000).unwrap());
    run_until(runner, || CALLS.get() == 1);
    assert!(BITS.load(Relaxed) == 0b1000 && CLOCK.now() < limit);

    interrupt_busy(|| _ = BUTTONS.raise(0b011).unwrap());
    interrupt_busy(|| _ = BUTTONS.raise(0b100).unwrap());
    interrupt_busy(|| _ = BUTTONS.lower(0b010).unwrap());
    while runner.poll() == Status::Busy {}
    assert_eq!((BITS.load(Relaxed), CALLS.get()), (0b101, 2));
}

/// It is far over two words, and its raw pointer keeps it from being `Send`.
struct Averager {
    window: [u32; 32],
    next: usize,
    output: *const AtomicU32,
}

impl Handler<u32> for Averager {
    fn handle(&mut self, sample: u32, _: &Context<u32>) {
        self.window[self.next] = sample;
        self.next = (self.next + 1) % self.window.len();
        let mean = self.window.iter().sum::<u32>() / self.window.len() as u32;
        // SAFETY: it points to a static.
        unsafe { &*self.output }.store(mean, Relaxed);
    }
}

fn a_large_handler_that_is_not_send_keeps_its_state_by_reference(runner: &Runner<Local>) {
    static SAMPLES: Mailbox<u32, 1> = Mailbox::new();
    static MEAN: AtomicU32 = AtomicU32::new(0);
    static mut AVERAGER: Averager = Averager { window: [0; 32], next: 0, output: &raw const MEAN };
    let averager = &raw mut AVERAGER;
    // SAFETY: this runs once, and nothing else names the static.
    assert!(runner.register(&SAMPLES, by_ref(unsafe { &mut *averager })).is_ok());
    for sample in 1..=40 {
        SAMPLES.post(2 * sample).unwrap();
        while runner.poll() == Status::Busy {}
    }
    assert_eq!(MEAN.load(Relaxed), 9 + 40);
}

#[entry]
fn main() -> ! {
    Timer::start();
    CLOCK.start();
    [Interrupt::Alarm, Interrupt::NoiseLow].into_iter().for_each(enable);
    let runner = MAIN.claim().unwrap();
    runner.attach(&CLOCK).unwrap();
    runner.register(&TICKS, on_tick).unwrap();

    check_timer::<DispatcherClock>(&runner);
    check_timer::<Clock<Timer>>(&runner);
    flags_raised_from_an_interrupt_wake_the_dispatcher_and_merge(&runner);
    a_large_handler_that_is_not_send_keeps_its_state_by_reference(&runner);
    println!("statics: passed");
    pass()
}

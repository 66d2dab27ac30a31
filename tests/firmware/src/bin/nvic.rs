//! The idle steps, under a critical section that masks in the NVIC as nrf-softdevice's does.
//!
//! With the argument 0 it sleeps inside that section instead, and must hang.
#![no_std]
#![no_main]

use core::sync::atomic::{AtomicBool, Ordering::SeqCst, compiler_fence};
use core::time::Duration;

use postlude::bare_metal::{Clock, Idle, Unmasked};
use postlude::{Dispatcher, Mailbox, Platform, Status, Tick};
use postlude_boards::{Interrupt, Noise, Register, Timer, enable, entry, on_interrupt, wfi};
use postlude_firmware_tests::{Total, argument, pass, println};

/// The longest that a post or a timer may wait: some thousands of instructions.
const SLACK: Duration = Duration::from_millis(1);

static CLOCK: Clock<Timer> = Clock::new(Timer);
static DISPATCHER: Dispatcher<1> = Dispatcher::new();
static KNOCKS: Mailbox<(), 1> = Mailbox::new();
static HEARD: Total = Total::new();

/// Stands for the CPU's event register, which each return from an interrupt sets.
static EVENT: AtomicBool = AtomicBool::new(false);
static SLEEPS: Total = Total::new();

on_interrupt!(Alarm, || {
    CLOCK.on_alarm(&[&DISPATCHER]);
    EVENT.store(true, SeqCst);
});
on_interrupt!(NoiseLow, || {
    Noise::Low.stop();
    KNOCKS.post(()).unwrap();
    EVENT.store(true, SeqCst);
});

/// Turns every line off in the NVIC, and leaves `PRIMASK` clear.
struct LinesOff;
critical_section::set_impl!(LinesOff);

// SAFETY: these are the NVIC's registers that enable and disable lines.
const LINES: (Register, Register) =
    unsafe { (Register::new(0xE000_E100), Register::new(0xE000_E180)) };
const ENABLE: Register = LINES.0;
const DISABLE: Register = LINES.1;

// SAFETY: there is one core, and every interrupt here is a line of the NVIC. An inner section finds
// no line on, and so turns none back on.
unsafe impl critical_section::Impl for LinesOff {
    unsafe fn acquire() -> u32 {
        cortex_m::interrupt::free(|_| {
            let lines = ENABLE.read();
            DISABLE.write(lines);
            cortex_m::asm::dsb();
            cortex_m::asm::isb();
            lines
        })
    }

    unsafe fn release(lines: u32) {
        compiler_fence(SeqCst);
        ENABLE.write(lines);
    }
}

/// What `wfe` does on a real CPU. QEMU's returns at once, and so would hide a lost wake-up.
fn wfe() {
    cortex_m::interrupt::free(|_| {
        if !EVENT.load(SeqCst) {
            SLEEPS.bump();
            wfi();
        }
    });
    cortex_m::asm::isb();
    EVENT.store(false, SeqCst);
}

fn hear_one(idle: &mut impl Idle, before: u32) {
    while DISPATCHER.poll() == Status::Busy || HEARD.get() == before {
        idle.idle(&DISPATCHER);
    }
}

/// The one interrupt moves across every instruction on the way into the sleep, and then past it.
fn a_post_wakes(mut idle: impl Idle) {
    let sleeps = SLEEPS.get();
    for delay in (0..160_000).step_by(64) {
        let (before, limit) = (HEARD.get(), CLOCK.now() + SLACK);
        EVENT.store(false, SeqCst);
        Noise::Low.start(delay);
        hear_one(&mut idle, before);
        assert!(CLOCK.now() < limit, "a post at {delay} ns waited for the alarm");
    }
    assert!(SLEEPS.get() > sleeps, "it never slept");
}

fn a_timer_wakes(mut idle: impl Idle) {
    static TICKS: Mailbox<Tick, 1> = Mailbox::new();
    let on_tick = |tick: Tick| {
        assert!((tick.deadline..tick.deadline + SLACK).contains(&CLOCK.now()));
        HEARD.bump();
    };
    let ticks = DISPATCHER.register(&TICKS, on_tick).unwrap();
    for _ in 0..4 {
        let (before, sleeps) = (HEARD.get(), SLEEPS.get());
        ticks.after(5 * SLACK, 0, |tick| tick).unwrap();
        hear_one(&mut idle, before);
        assert!(SLEEPS.get() > sleeps, "it never slept");
    }
}

#[entry]
fn main() -> ! {
    Timer::start();
    CLOCK.start();
    [Interrupt::Alarm, Interrupt::NoiseLow].into_iter().for_each(enable);
    DISPATCHER.attach(&CLOCK).unwrap();
    DISPATCHER.register(&KNOCKS, |()| _ = HEARD.bump()).unwrap();

    if argument() == 0 {
        a_timer_wakes(CLOCK.idle(wfe));
    } else {
        a_post_wakes(Unmasked(wfe));
        a_post_wakes(CLOCK.idle_unmasked(wfe));
        a_timer_wakes(CLOCK.idle_unmasked(wfe));
    }
    println!("nvic: passed");
    pass()
}

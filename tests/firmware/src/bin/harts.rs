//! Two harts, each with a dispatcher, sleep until their timers are due. Then they post pooled
//! packets to each other: first one at a time, so that they sleep in between, and then as fast as
//! they can.
#![no_std]
#![no_main]

use core::time::Duration;

use postlude::bare_metal::{Clock, Idle};
use postlude::{Dispatcher, Instant, Mailbox, Owned, Platform, Pool, Scheduler, Status, Tick};
use postlude_boards::{Interrupt, Timer, enable, entry, harts, on_interrupt, wfi};
use postlude_firmware_tests::{Total, argument, pass, println};

const IN_STEP: u32 = 500;
const NAPS: u32 = 5;
const NAP: Duration = Duration::from_millis(50);
/// Either hart's alarm wakes both, and a hart that spun would pass this in a millisecond.
const MOST_IDLE_STEPS: u32 = 20 * NAPS;

struct Hart {
    number: usize,
    dispatcher: Dispatcher<1>,
    timeouts: Mailbox<Tick, 1>,
    naps: Total,
    inbox: Mailbox<Owned<[u32; 4]>, 4>,
    heard: Total,
    woken: Total,
}

static HARTS: [Hart; 2] = [Hart::new(0), Hart::new(1)];
static PACKETS: Pool<[u32; 4], 12> = Pool::new();
static CLOCK: Clock<Timer> = Clock::new(Timer);

// Only hart 0 takes it.
on_interrupt!(Alarm, || CLOCK.on_alarm(&[&HARTS[0].dispatcher, &HARTS[1].dispatcher]));

// It takes the critical section too, as the interrupt that must not find its own hart inside.
on_interrupt!(Software, || {
    let _ = PACKETS.take([0; 4]);
    HARTS[harts::current()].woken.bump();
});

impl Platform for Hart {
    fn now(&self) -> Instant {
        CLOCK.now()
    }

    fn wake(&self) {
        harts::interrupt(self.number);
    }
}

struct SleepAlone;

impl Idle for SleepAlone {
    fn idle(&mut self, scheduler: &Scheduler) {
        harts::masked(|| {
            match scheduler.prepare_to_sleep() {
                Status::Idle => {}
                Status::IdleUntil(deadline) => CLOCK.wake_by(deadline),
                Status::Busy | Status::Stopped => return,
            }
            wfi();
        });
    }
}

impl Hart {
    const fn new(number: usize) -> Self {
        Self {
            number,
            dispatcher: Dispatcher::new(),
            timeouts: Mailbox::new(),
            naps: Total::new(),
            inbox: Mailbox::new(),
            heard: Total::new(),
            woken: Total::new(),
        }
    }

    fn sleeps_while_a_timer_is_armed(&'static self) {
        let on_timeout = |tick: Tick| {
            assert!(tick.deadline <= CLOCK.now());
            self.naps.bump();
        };
        let timeouts = self.dispatcher.register(&self.timeouts, on_timeout).unwrap();
        let mut idle_steps = 0;
        for nap in 0..NAPS {
            timeouts.after(NAP, 0, |tick| tick).unwrap();
            while self.dispatcher.poll() == Status::Busy || self.naps.get() == nap {
                SleepAlone.idle(&self.dispatcher);
                idle_steps += 1;
                assert!(idle_steps <= MOST_IDLE_STEPS, "it spins");
            }
        }
    }

    fn hear(&self, count: u32) {
        while self.dispatcher.poll() == Status::Busy || self.heard.get() < count {
            SleepAlone.idle(&self.dispatcher);
        }
    }

    fn talk_to(&'static self, other: &'static Self, messages: u32) {
        let check = |packet: Owned<[u32; 4]>| assert_eq!(*packet, [self.heard.bump(); 4]);
        self.dispatcher.register(&self.inbox, check).unwrap();
        for number in 0..messages {
            if number < IN_STEP {
                self.hear(number);
            }
            let send = |packet| other.inbox.post(packet).is_ok();
            while !PACKETS.take([number; 4]).is_ok_and(send) {
                self.dispatcher.poll();
            }
        }
        self.hear(messages);
    }
}

#[entry]
fn main() -> ! {
    static FINISHED: Total = Total::new();
    let (me, messages) = (harts::current(), argument());
    if me == 0 {
        Timer::start();
        CLOCK.start();
        enable(Interrupt::Alarm);
        harts::interrupt(1);
    }
    enable(Interrupt::Software);
    HARTS[me].dispatcher.attach(&HARTS[me]).unwrap();
    HARTS[me].sleeps_while_a_timer_is_armed();
    HARTS[me].talk_to(&HARTS[1 - me], messages);
    // Masked, so that no interrupt holds a packet while they are counted.
    harts::masked(|| {
        if critical_section::with(|_| FINISHED.bump()) == 1 {
            report(messages);
        }
        loop {
            wfi();
        }
    });
    unreachable!()
}

fn report(messages: u32) -> ! {
    for hart in &HARTS {
        let figures = hart.inbox.address().figures();
        assert_eq!((figures.accepted, figures.handled), (messages.into(), messages.into()));
        assert!(hart.woken.get() > 0);
        println!("hart {}: heard {messages}, woken {} times", hart.number, hart.woken.get());
    }
    assert_eq!(PACKETS.handle().figures().depth, 0);
    pass()
}

//! Two harts, each with a dispatcher, post pooled packets to each other: first one at a time, so
//! that they sleep in between, and then as fast as they can.
#![no_std]
#![no_main]

use postlude::bare_metal::Idle;
use postlude::{Dispatcher, Instant, Mailbox, Owned, Platform, Pool, Scheduler, Status};
use postlude_boards::{Interrupt, enable, entry, harts, on_interrupt, wfi};
use postlude_firmware_tests::{Total, argument, pass, println};

const IN_STEP: u32 = 500;

struct Hart {
    number: usize,
    dispatcher: Dispatcher,
    inbox: Mailbox<Owned<[u32; 4]>, 4>,
    heard: Total,
    woken: Total,
}

static HARTS: [Hart; 2] = [Hart::new(0), Hart::new(1)];
static PACKETS: Pool<[u32; 4], 12> = Pool::new();

// It takes the critical section too, as the interrupt that must not find its own hart inside.
on_interrupt!(Software, || {
    let _ = PACKETS.take([0; 4]);
    HARTS[harts::current()].woken.bump();
});

impl Platform for Hart {
    fn now(&self) -> Instant {
        Instant::ZERO
    }

    fn wake(&self) {
        harts::interrupt(self.number);
    }
}

struct SleepAlone;

impl Idle for SleepAlone {
    fn idle(&mut self, scheduler: &Scheduler) {
        harts::masked(|| {
            if scheduler.prepare_to_sleep() == Status::Idle {
                wfi();
            }
        });
    }
}

impl Hart {
    const fn new(number: usize) -> Self {
        let (heard, woken) = (Total::new(), Total::new());
        Self { number, dispatcher: Dispatcher::new(), inbox: Mailbox::new(), heard, woken }
    }

    fn hear(&self, count: u32) {
        while self.dispatcher.poll() == Status::Busy || self.heard.get() < count {
            SleepAlone.idle(&self.dispatcher);
        }
    }

    fn talk_to(&'static self, other: &'static Self, messages: u32) {
        enable(Interrupt::Software);
        self.dispatcher.attach(self).unwrap();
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
        harts::interrupt(1);
    }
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

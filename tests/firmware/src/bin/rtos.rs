//! An interrupt and the main loop post to one mailbox. Built for an RTOS's target, this shows that
//! the lock is the critical section: the interrupt would spin for ever on a lock that `main` holds.
#![no_std]
#![no_main]

use postlude::{Dispatcher, Mailbox, Status};
use postlude_boards::{Interrupt, Noise, enable, entry, on_interrupt};
use postlude_firmware_tests::{Total, argument, pass, println};

struct Poster {
    accepted: Total,
    refused: Total,
    heard: Total,
}

static INBOX: Mailbox<(&Poster, u32), 4> = Mailbox::new();
static DISPATCHER: Dispatcher = Dispatcher::new();
static MAIN: Poster = Poster::new();
static INTERRUPT: Poster = Poster::new();

impl Poster {
    const fn new() -> Self {
        Self { accepted: Total::new(), refused: Total::new(), heard: Total::new() }
    }

    fn post(&'static self) {
        let is_accepted = INBOX.post((self, self.accepted.get())).is_ok();
        if is_accepted { &self.accepted } else { &self.refused }.bump();
    }
}

// The delay varies, so that the interrupt lands all over the main loop.
on_interrupt!(NoiseLow, || {
    static INTERRUPTS: Total = Total::new();
    Noise::Low.stop();
    INTERRUPT.post();
    Noise::Low.start(100_000 + INTERRUPTS.bump() % 1_000 * 130);
});

#[entry]
fn main() -> ! {
    let rounds = argument();
    let check = |(poster, number): (&Poster, u32)| {
        assert_eq!(number, poster.heard.bump(), "lost or out of order");
    };
    DISPATCHER.register(&INBOX, check).unwrap();
    enable(Interrupt::NoiseLow);
    Noise::Low.start(1_000);
    while MAIN.accepted.get() < rounds || INTERRUPT.accepted.get() < rounds {
        (0..4).for_each(|_| MAIN.post());
        while DISPATCHER.poll() == Status::Busy {}
    }
    critical_section::with(|_| {
        while DISPATCHER.poll() == Status::Busy {}
        for poster in [&MAIN, &INTERRUPT] {
            assert_eq!(poster.heard.get(), poster.accepted.get());
        }
        let refused = MAIN.refused.get() + INTERRUPT.refused.get();
        assert_eq!(INBOX.address().figures().refused, refused.into());
        let (main, interrupt) = (MAIN.heard.get(), INTERRUPT.heard.get());
        println!("rtos: {main} posts from main, {interrupt} from an interrupt, {refused} refusals");
        pass()
    })
}

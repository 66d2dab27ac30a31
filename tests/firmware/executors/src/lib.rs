//! What runs inside either executor: an interrupt posts samples, a handler adds them up and counts
//! a timer's ticks, and another of the executor's tasks awaits the result.
#![no_std]

use core::time::Duration;

use postlude::{Completion, Context, Dispatcher, Handler, Mailbox, Pool, Reply};
use postlude_boards::Noise;
use postlude_firmware_tests::{Total, pass, println};

const SAMPLES: u32 = 100;
const TICKS: u32 = 10;
const PERIOD: Duration = Duration::from_millis(20);

/// The executor's task runs this.
pub static DISPATCHER: Dispatcher<1> = Dispatcher::new();
static EVENTS: Mailbox<Event, 8> = Mailbox::new();
static ADDER: Pool<Adder, 1> = Pool::new();
static REPLIES: Pool<Reply<u32>, 1> = Pool::new();
static ANSWERED: Total = Total::new();

enum Event {
    Sample(u32),
    Tick,
    Ask(Completion<u32>),
}

#[derive(Default)]
struct Adder {
    sum: u32,
    ticks: u32,
    asker: Option<Completion<u32>>,
}

impl Handler<Event> for Adder {
    fn handle(&mut self, event: Event, _: &Context<Event>) {
        match event {
            Event::Sample(sample) => self.sum += sample,
            Event::Tick => self.ticks += 1,
            Event::Ask(asker) => self.asker = Some(asker),
        }
        // The samples have ended long before, so only the executor's timer can get here.
        if let Some(asker) = self.asker.take_if(|_| self.ticks >= TICKS) {
            asker.complete(self.sum);
        }
    }
}

/// The body of the handler for [`Noise::Low`].
pub fn on_sample() {
    static TAKEN: Total = Total::new();
    Noise::Low.stop();
    let sample = TAKEN.bump() + 1;
    EVENTS.post(Event::Sample(sample)).unwrap();
    if sample < SAMPLES {
        Noise::Low.start(500_000);
    }
}

/// Starts everything, awaits the sum, and asks the dispatcher to shut down.
pub async fn ask() {
    let adder = ADDER.take(Adder::default()).unwrap();
    let events = DISPATCHER.register(&EVENTS, adder).unwrap();
    let earliest = DISPATCHER.now() + PERIOD * TICKS;
    events.every(PERIOD, 0, |_| Event::Tick).unwrap();
    Noise::Low.start(500_000);

    let (completion, sum) = REPLIES.handle().room().await.reply();
    events.room().await.unwrap().post(Event::Ask(completion));
    assert_eq!(sum.await, Ok(SAMPLES * (SAMPLES + 1) / 2));
    assert!((earliest..earliest + PERIOD).contains(&DISPATCHER.now()));
    ANSWERED.bump();
    DISPATCHER.request_shutdown(PERIOD);
}

/// Ends the program, once the dispatcher's future has finished.
pub fn finish(executor: &str) -> ! {
    assert!(ANSWERED.get() == 1 && DISPATCHER.is_stopped());
    println!("inside {executor}: passed");
    pass()
}

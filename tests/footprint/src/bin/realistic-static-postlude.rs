//! `realistic`, with static timers that the alarm keeps.
#![no_std]
#![no_main]

use core::hint::black_box;
use core::time::Duration;

use cortex_m_rt::{entry, exception};
use postlude::bare_metal::{self, Clock};
use postlude::{Completion, Context, Dispatcher, Done, Handler, Mailbox, Owned, Pool, StaticTimer};
use postlude_boards::{Interrupt, Timer, enable, on_interrupt};
use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start, tick};

type Packet = Owned<[u32; 4]>;
type Request = (Packet, Completion<Packet>);

enum Event {
    Tick,
    Reply(Option<Packet>),
    TimedOut,
}

static SAMPLES: Mailbox<Sample, CAPACITY> = Mailbox::new();
static EVENTS: Mailbox<Event, 1> = Mailbox::new();
static REQUESTS: Mailbox<Request, 2> = Mailbox::new();
static PACKETS: Pool<[u32; 4], 2> = Pool::new();
static TICKER: StaticTimer<Clock<Timer>> =
    StaticTimer::with_alarm(&CLOCK, &EVENTS, |_| Event::Tick);
static TIMEOUT: StaticTimer<Clock<Timer>> =
    StaticTimer::with_alarm(&CLOCK, &EVENTS, |_| Event::TimedOut);
static DISPATCHER: Dispatcher = Dispatcher::new();
static CLOCK: Clock<Timer> = Clock::new(Timer);

on_interrupt!(Alarm, || CLOCK.on_alarm_with_timers(&[&TICKER, &TIMEOUT], &[]));

#[exception]
fn SysTick() {
    produce(|number| _ = SAMPLES.post(Sample::new(number)));
}

struct Client;

impl Handler<Event> for Client {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        match event {
            Event::Tick => {
                let Ok(packet) = PACKETS.take([1; 4]) else { return };
                let to_event = |done: Done<Packet>| Event::Reply(done.result.ok());
                let Ok(reply) = cx.reserve(0, to_event) else { return };
                _ = REQUESTS.post((packet, reply));
                _ = TIMEOUT.after(Duration::from_millis(5));
            }
            Event::Reply(packet) => {
                TIMEOUT.cancel();
                if let Some(packet) = packet {
                    black_box(packet[0]);
                    tick();
                }
            }
            Event::TimedOut => _ = black_box(0),
        }
    }
}

fn serve((mut packet, reply): Request) {
    packet[0] += 1;
    reply.complete(packet);
}

#[entry]
fn main() -> ! {
    Timer::start();
    CLOCK.start();
    enable(Interrupt::Alarm);
    let runner = DISPATCHER.runner();
    _ = runner.register(&SAMPLES, |sample: Sample| consume(sample.number()));
    _ = runner.register(&REQUESTS, serve);
    _ = runner.register(&EVENTS, Client);
    _ = TICKER.every(Duration::from_millis(10));
    start();
    loop {
        bare_metal::run(&runner, cortex_m::asm::wfi);
    }
}

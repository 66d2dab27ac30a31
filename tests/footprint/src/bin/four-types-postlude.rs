//! Four mailboxes and four handlers.
#![no_std]
#![no_main]

use cortex_m_rt::{entry, exception};
use postlude::{Dispatcher, Mailbox, bare_metal};
use postlude_footprint::{
    Button, CAPACITY, Command, Message, Motion, Sample, consume, produce, start,
};

static SAMPLES: Mailbox<Sample, CAPACITY> = Mailbox::new();
static BUTTONS: Mailbox<Button, CAPACITY> = Mailbox::new();
static MOTIONS: Mailbox<Motion, CAPACITY> = Mailbox::new();
static COMMANDS: Mailbox<Command, CAPACITY> = Mailbox::new();
static DISPATCHER: Dispatcher = Dispatcher::new();

#[exception]
fn SysTick() {
    produce(|number| match number % 4 {
        0 => _ = SAMPLES.post(Sample::new(number)),
        1 => _ = BUTTONS.post(Button::new(number)),
        2 => _ = MOTIONS.post(Motion::new(number)),
        _ => _ = COMMANDS.post(Command::new(number)),
    });
}

fn handle(message: impl Message) {
    consume(message.number());
}

#[entry]
fn main() -> ! {
    _ = DISPATCHER.register(&SAMPLES, handle);
    _ = DISPATCHER.register(&BUTTONS, handle);
    _ = DISPATCHER.register(&MOTIONS, handle);
    _ = DISPATCHER.register(&COMMANDS, handle);
    start();
    loop {
        bare_metal::run(&DISPATCHER.runner(), cortex_m::asm::wfi);
    }
}

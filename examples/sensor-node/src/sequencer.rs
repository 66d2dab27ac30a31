//! Takes one command at a time to a device: power on, warm up, and then up to three tries.
//!
//! Commands come through a second mailbox, which is on hold while one is under way. So later ones
//! wait there, and the sequencer still hears its timer, the device and the watchdog.

use core::time::Duration;

use embedded_hal::digital::OutputPin;
use postlude::{
    Address, Completion, Context, Done, Failure, Handler, Hold, Registration, StaticTimer,
    TimerClock,
};

use crate::watchdog::{Name, Ping};

pub const WARM_UP: Duration = Duration::from_millis(5);
/// How long the device has to answer each try.
pub const TIMEOUT: Duration = Duration::from_millis(50);
pub const TRIES: u8 = 3;

pub struct Command {
    pub value: u16,
    /// It gets the device's answer, or [`Failure::TimedOut`] after the last try.
    pub done: Completion<u16>,
}

pub enum Event {
    Command(Command),
    /// The timer's tick.
    Ready,
    Answered(Result<u16, Failure>),
    Ping(Ping),
}

struct Job {
    command: Command,
    tries: u8,
    _later_commands: Option<Hold>,
}

pub struct Sequencer<P, C: TimerClock> {
    power: P,
    timer: &'static StaticTimer<C>,
    commands: Registration<Command>,
    device: Address<Command>,
    job: Option<Job>,
}

impl<P: OutputPin, C: TimerClock> Sequencer<P, C> {
    /// `commands` is its second mailbox.
    pub fn new(
        power: P,
        timer: &'static StaticTimer<C>,
        commands: Registration<Command>,
        device: Address<Command>,
    ) -> Self {
        Self { power, timer, commands, device, job: None }
    }

    fn start(&mut self, command: Command) {
        self.job = Some(Job { command, tries: 0, _later_commands: self.commands.hold().ok() });
        let _ = self.power.set_high();
        _ = self.timer.after(WARM_UP);
    }

    fn try_again(&mut self, cx: &Context<Event>) {
        let Some(job) = self.job.as_mut().filter(|job| job.tries < TRIES) else {
            return self.finish(Err(Failure::TimedOut));
        };
        job.tries += 1;
        match cx.request(TIMEOUT, 0, |done: Done<u16>| Event::Answered(done.result)) {
            // A command that is refused is dropped, and so heard of as a failure.
            Ok((done, _)) => _ = self.device.post(Command { value: job.command.value, done }),
            Err(_) => _ = self.timer.after(TIMEOUT),
        }
    }

    fn finish(&mut self, result: Result<u16, Failure>) {
        let _ = self.power.set_low();
        if let Some(job) = self.job.take() {
            job.command.done.finish(result);
        }
    }
}

impl<P: OutputPin, C: TimerClock> Handler<Event> for Sequencer<P, C> {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        match event {
            Event::Command(command) => self.start(command),
            Event::Ready | Event::Answered(Err(Failure::TimedOut)) => self.try_again(cx),
            Event::Answered(Ok(answer)) => self.finish(Ok(answer)),
            // A device that fails at once gets as long to recover as a silent one.
            Event::Answered(Err(_)) => _ = self.timer.after(TIMEOUT),
            Event::Ping(ping) => ping.answer(Name::Sequencer),
        }
    }
}

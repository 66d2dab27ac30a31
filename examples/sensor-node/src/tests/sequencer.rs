use std::cell::Cell;
use std::convert::Infallible;
use std::error::Error;
use std::rc::Rc;

use crate::sequencer::{Command, Event, Sequencer, TIMEOUT, WARM_UP};
use crate::watchdog::{self, Name, Ping};
use embedded_hal::digital::{ErrorType, OutputPin};
use postlude::{Address, Done, Failure, Mailbox, Sim, StaticTimer};

use super::{Log, leak, ms, recorder};

pub struct Power(pub Rc<Cell<bool>>);

impl ErrorType for Power {
    type Error = Infallible;
}

impl OutputPin for Power {
    fn set_low(&mut self) -> Result<(), Infallible> {
        self.0.set(false);
        Ok(())
    }

    fn set_high(&mut self) -> Result<(), Infallible> {
        self.0.set(true);
        Ok(())
    }
}

struct Bench {
    sim: Sim,
    events: Address<Event>,
    commands: Address<Command>,
    client: Address<Done<u16>>,
    power: Rc<Cell<bool>>,
    at_device: Log<Command>,
    outcomes: Log<Done<u16>>,
}

impl Bench {
    /// The capacities are the firmware's.
    fn new() -> Self {
        let (sim, power) = (Sim::new(), Rc::<Cell<bool>>::default());
        let ((device, at_device), (client, outcomes)) = (recorder(&sim), recorder(&sim));
        let (events, commands) = (leak(Mailbox::<_, 2>::new()), leak(Mailbox::<_, 2>::new()));
        let timer = leak(StaticTimer::new(events, |_| Event::Ready));
        sim.try_register_from(events, "sequencer", |me| {
            let commands = me.add_mailbox(commands, Event::Command)?;
            Ok::<_, Box<dyn Error>>(Sequencer::new(Power(power.clone()), timer, commands, device))
        })
        .unwrap();
        let (events, commands) = (events.address(), commands.address());
        Self { sim, events, commands, client, power, at_device, outcomes }
    }

    /// Returns whether it was accepted. Its value is its key too.
    fn command(&self, value: u16) -> bool {
        let done = self.client.reserve(value.into(), Done::from).unwrap();
        let refused = self.commands.post(Command { value, done }).err();
        self.sim.run_until_idle();
        refused.map(|refused| refused.payload.done.cancel()).is_none()
    }

    fn outcomes(&self) -> Vec<(u64, Result<u16, Failure>)> {
        self.sim.run_until_idle();
        self.outcomes.take().iter().map(|done| (done.key, done.result)).collect()
    }
}

#[test]
fn the_sequence_retries_defers_and_ignores_a_late_answer() {
    let bench = Bench::new();
    assert_eq!([1, 2, 3, 4].map(|value| bench.command(value)), [true, true, true, false]);
    bench.sim.advance(WARM_UP - ms(1));
    assert!(bench.power.get() && bench.at_device.borrow().is_empty());

    bench.sim.advance(ms(1) + TIMEOUT * 3 + WARM_UP);
    let tries = bench.at_device.take();
    assert_eq!(Vec::from_iter(tries.iter().map(|it| it.value)), [1, 1, 1, 2]);
    (0..).zip(tries).for_each(|(answer, it)| it.done.complete(answer));
    bench.sim.advance(WARM_UP);
    bench.at_device.take().pop().unwrap().done.complete(7);

    assert_eq!(bench.outcomes(), [(1, Err(Failure::TimedOut)), (2, Ok(3)), (3, Ok(7))]);
    assert!(!bench.power.get());
}

#[test]
fn an_answer_in_time_is_not_retried_when_the_dispatcher_is_late() {
    // What goes first can depend on what went last, so try it behind another message too.
    for strays in 0..2 {
        let bench = Bench::new();
        let ping = Ping(recorder(&bench.sim).0);
        bench.command(1);
        bench.sim.advance(ms(15));
        (0..strays).for_each(|_| bench.events.post(Event::Ping(ping.clone())).unwrap());
        bench.at_device.take().pop().unwrap().done.complete(7);
        bench.sim.clock().jump(TIMEOUT);
        assert_eq!(bench.outcomes(), [(1, Ok(7))]);
        assert!(bench.at_device.borrow().is_empty(), "the command was sent again");
    }
}

#[test]
fn a_try_that_fails_at_once_is_followed_by_a_pause() {
    let bench = Bench::new();
    bench.command(1);
    bench.sim.advance(WARM_UP);
    for _ in 0..3 {
        bench.at_device.take().pop().unwrap().done.fail(Failure::Code(1));
        bench.sim.advance(TIMEOUT - ms(1));
        assert!(bench.at_device.borrow().is_empty() && bench.outcomes().is_empty());
        bench.sim.advance(ms(1));
    }
    assert_eq!(bench.outcomes(), [(1, Err(Failure::TimedOut))]);
}

#[test]
fn it_answers_a_ping_while_commands_wait() {
    let bench = Bench::new();
    let (watchdog, heard) = recorder(&bench.sim);
    assert_eq!([1, 2, 3].map(|value| bench.command(value)), [true; 3]);
    bench.events.post(Event::Ping(Ping(watchdog))).unwrap();
    bench.sim.run_until_idle();
    assert!(matches!(heard.borrow()[..], [watchdog::Event::Alive(Name::Sequencer)]));
    assert_eq!(bench.commands.figures().depth, 2);
}

//! A state machine on the `statig` crate: a turnstile that locks again if nobody goes through.
//!
//! `statig` has the states, and postlude the queue and the time. A handler has one message at a
//! time, so each transition is over before the next event comes, whichever thread posted it.
#![allow(missing_docs, reason = "statig makes public enums that have none")]

use std::sync::mpsc;
use std::time::Duration;

use postlude::{Address, ThreadPool, Timer};
use statig::prelude::*;

const OPEN_FOR: Duration = Duration::from_millis(50);

#[derive(Debug)]
enum Event {
    Coin,
    Push,
    TimedOut,
}

struct Turnstile {
    me: Address<Event>,
    timeout: Option<Timer>,
}

#[state_machine(initial = "State::locked()", state(derive(Debug)))]
impl Turnstile {
    #[state]
    fn locked(event: &Event) -> Outcome<State> {
        match event {
            Event::Coin => Transition(State::unlocked()),
            Event::Push | Event::TimedOut => Handled,
        }
    }

    #[state(entry_action = "start_timeout", exit_action = "cancel_timeout")]
    fn unlocked(event: &Event) -> Outcome<State> {
        match event {
            Event::Coin => Handled,
            Event::Push | Event::TimedOut => Transition(State::locked()),
        }
    }

    #[action]
    fn start_timeout(&mut self) {
        let timer = self.me.after(OPEN_FOR, 0, |_| Event::TimedOut);
        self.timeout = timer.inspect_err(|error| eprintln!("it stays unlocked: {error}")).ok();
    }

    /// Even a timer that is due already is withdrawn, so no state hears that of an earlier one.
    #[action]
    fn cancel_timeout(&mut self) {
        if let Some(timer) = self.timeout.take() {
            timer.cancel();
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A timeout comes after whatever was posted before its deadline, so only the last coin has one.
    let events = postlude::mailbox(8)?;
    for event in [Event::Push, Event::Coin, Event::Push, Event::Coin] {
        events.post(event)?;
    }

    let pool = ThreadPool::builder().build()?;
    let (log, steps) = mpsc::channel();
    let mut machine = Turnstile { me: events.clone(), timeout: None }.state_machine();
    pool.register(&events, move |event| {
        machine.handle(&event);
        log.send(format!("{event:?} -> {:?}", machine.state())).expect("main is listening");
    })?;

    steps.iter().take(5).for_each(|step| println!("{step}"));
    println!("{}", pool.shutdown(Duration::from_secs(60)));
    Ok(())
}

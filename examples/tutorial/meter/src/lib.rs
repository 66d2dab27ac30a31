#![no_std]
use core::time::Duration;
use postlude::{Address, Context, Handler, KeepAlive, Timer};

pub enum Event {
    Bytes(usize),
    Quiet,
}

pub struct Meter {
    bursts: Address<usize>,
    bytes: usize,
    waiting: Option<(KeepAlive, Timer)>,
}

impl Meter {
    pub fn new(bursts: Address<usize>) -> Self {
        Self { bursts, bytes: 0, waiting: None }
    }
}

impl Handler<Event> for Meter {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        let guard = cx.keep_alive(); // a shutdown waits while the meter has one
        if let Some((_, timer)) = self.waiting.take() {
            timer.cancel();
        }
        match event {
            Event::Bytes(count) => self.bytes += count,
            Event::Quiet if self.bursts.post(self.bytes).is_ok() => self.bytes = 0,
            Event::Quiet => {} // the report was refused, so try again later
        }
        if self.bytes > 0 {
            let timer = cx.after(Duration::from_secs(1), 0, |_| Event::Quiet);
            self.waiting = Some((guard, timer.expect("room for one timer")));
        }
    }
}

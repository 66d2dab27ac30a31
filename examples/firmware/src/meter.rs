//! Feeds packets to the entropy handlers, decides when the input has ended, and logs the result.

use core::time::Duration;

use postlude::{Context, Done, Handler, Owned};
use semihosting::process::exit;

use crate::PACKET_BYTES;
use crate::board::uart;
use crate::entropy::{Input, Summary};
use crate::receiver::{self, Packet};

/// The longest that a byte waits in a partial packet.
pub const FLUSH_PERIOD: Duration = Duration::from_millis(10);
/// A UART has no end of file, so this many flushes in a row with nothing new stand for one.
const QUIET_FLUSHES: u32 = 100;

pub enum Event {
    Packet(Owned<Packet>),
    Flush,
    Measured(Done<Summary>),
}

pub struct Meter {
    input: Input<PACKET_BYTES>,
    quiet: u32,
}

impl Meter {
    pub fn new(input: Input<PACKET_BYTES>) -> Self {
        Self { input, quiet: 0 }
    }

    fn send(&mut self, packet: Owned<Packet>) {
        self.quiet = 0;
        if let Err(refused) = self.input.send(packet) {
            receiver::count_lost(refused.payload.len);
        }
    }

    fn flush(&mut self, cx: &Context<Event>) {
        self.quiet += 1;
        if let Some(packet) = receiver::take_partial() {
            self.send(packet);
        }
        if uart::has_a_byte() {
            self.quiet = 0;
            uart::retry();
        }
        if self.quiet == QUIET_FLUSHES {
            let done = defmt::unwrap!(cx.reserve(0, Event::Measured));
            defmt::unwrap!(self.input.end(done));
        }
    }
}

impl Handler<Event> for Meter {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        match event {
            Event::Packet(packet) => self.send(packet),
            Event::Flush => self.flush(cx),
            Event::Measured(done) => report(defmt::unwrap!(done.result)),
        }
    }
}

fn report(Summary { microbits, bytes }: Summary) -> ! {
    let (whole, fraction) = (microbits / 1_000_000, microbits % 1_000_000);
    defmt::info!("{=u32}.{=u32:06} bits a byte in {=u64} bytes", whole, fraction, bytes);
    if receiver::lost() > 0 {
        defmt::warn!("overrun: at least {=u32} bytes were lost", receiver::lost());
    }
    exit(0)
}

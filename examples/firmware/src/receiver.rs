//! The UART's side: it fills pooled packets, and posts each when it is full.

use core::cell::RefCell;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use critical_section::Mutex;
use postlude::{Owned, Pool};

use crate::board::uart;
use crate::meter::Event;
use crate::{METER, PACKET_BYTES, PACKETS};

pub type Packet = crate::entropy::Packet<PACKET_BYTES>;

static POOL: Pool<Packet, PACKETS> = Pool::new();
static FILLING: Mutex<RefCell<Option<Owned<Packet>>>> = Mutex::new(RefCell::new(None));
static LOST: AtomicU32 = AtomicU32::new(0);

/// The body of the UART's interrupt handler.
pub fn on_interrupt() {
    // The hardware says only that it happened, so this counts one byte for one or more.
    count_lost(uart::overran().into());
    if !uart::acknowledge() {
        return;
    }
    let Some(mut packet) = take_partial().or_else(take_empty) else {
        // The byte waits in the UART for the next tick. That pauses a sender with flow control,
        // such as QEMU. Any other overruns the UART.
        if cfg!(feature = "overrun") {
            uart::read();
            count_lost(1);
        }
        return;
    };
    let Packet { bytes, len, .. } = &mut *packet;
    bytes[*len] = uart::read();
    *len += 1;
    if *len < PACKET_BYTES {
        critical_section::with(|cs| FILLING.replace(cs, Some(packet)));
    } else if METER.post(Event::Packet(packet)).is_err() {
        count_lost(PACKET_BYTES);
    }
}

fn take_empty() -> Option<Owned<Packet>> {
    let mut packet = POOL.handle().vacancy().ok()?.reuse(Packet::new);
    packet.len = 0;
    Some(packet)
}

/// The packet that is being filled, if it has any bytes.
pub fn take_partial() -> Option<Owned<Packet>> {
    critical_section::with(|cs| FILLING.take(cs))
}

pub fn count_lost(bytes: usize) {
    LOST.fetch_add(bytes as u32, Relaxed);
}

/// How many bytes are known to be lost.
pub fn lost() -> u32 {
    LOST.load(Relaxed)
}

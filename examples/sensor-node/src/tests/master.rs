//! A Modbus master, whose bytes come by the UART's interrupt.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use crate::modbus::{SLAVE, crc};
use postlude::Sim;

use super::modbus::frame;
use super::ms;
use super::node::{Node, Outcome};

/// At 1200 baud.
const BYTE_TIME: Duration = Duration::from_micros(8333);

/// A frame, less its address and its CRC.
pub type Request = [u8; 5];

#[derive(Clone, Copy)]
pub enum Pace {
    Bytes,
    /// A whole request at a time, for a lateness that would put a gap between two bytes.
    Requests,
}

/// What it waits for after each request.
#[derive(Clone, Copy)]
pub enum Wait {
    Reply,
    Time(Duration),
}

/// What it has heard, and what is still on the line.
pub struct Master(Arc<Mutex<(Vec<u8>, mpsc::Receiver<u8>)>>);

impl Master {
    /// Starts a node, and a master that sends it `requests`.
    pub fn with_node(
        sim: &Sim,
        pace: Pace,
        wait: Wait,
        requests: &[Request],
    ) -> Outcome<(Self, Node)> {
        let (line, incoming) = mpsc::channel();
        let (node, state) = (Node::start(sim, line)?, Arc::new(Mutex::new((vec![], incoming))));
        let (receiver, master) = (node.receiver, Self(state.clone()));
        let mut frames = VecDeque::from_iter(requests.iter().map(|request| frame(request)));
        let mut sent = 0;
        sim.outside("uart", move || {
            let frame = frames.front_mut()?;
            if matches!(wait, Wait::Reply) && master.replies().len() < sent {
                return Some(ms(10));
            }
            let count = if matches!(pace, Pace::Bytes) { 1 } else { frame.len() };
            frame.drain(..count).for_each(|byte| receiver.on_byte(byte));
            if frame.is_empty() {
                frames.pop_front();
                sent += 1;
                if let Wait::Time(pause) = wait {
                    return Some(pause);
                }
            }
            Some(BYTE_TIME)
        });
        Ok((Self(state), node))
    }

    /// Every whole reply so far, less its address and its CRC, which must be right.
    pub fn replies(&self) -> Vec<Vec<u8>> {
        let (heard, incoming) = &mut *self.0.lock().unwrap();
        heard.extend(incoming.try_iter());
        let (mut rest, mut replies) = (&heard[..], Vec::new());
        while !rest.is_empty() {
            let length = match rest[1] {
                3 => 5 + usize::from(rest[2]),
                6 => 8,
                _ => 5,
            };
            let reply = rest.split_off(..length).expect("a whole reply");
            assert_eq!((reply[0], crc(reply)), (SLAVE, 0), "{reply:?}");
            replies.push(reply[1..length - 2].to_vec());
        }
        replies
    }
}

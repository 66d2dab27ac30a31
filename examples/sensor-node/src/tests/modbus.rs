use crate::framing::{GAP, Receiver};
use crate::modbus::{Event, Modbus, Port, SLAVE, crc};
use crate::registers::{Register, Registers};
use crate::sequencer::Command;
use postlude::{DispatcherClock, Failure, Mailbox, Sim, StaticTimer};

use super::{Log, leak, ms};

const NOTHING: [u8; 0] = [];

/// It has one register of its own, at 1.
struct Wire(Log<u8>);

impl Port for Wire {
    fn send(&mut self, byte: u8) {
        self.0.borrow_mut().push(byte);
    }

    fn write(&mut self, register: u16, _: u16) -> bool {
        register == 1
    }
}

struct Slave {
    sim: Sim,
    receiver: &'static Receiver<DispatcherClock>,
    registers: &'static Registers,
    /// It has room for one, and no handler.
    commands: &'static Mailbox<Command, 1>,
    sent: Log<u8>,
}

impl Slave {
    fn new() -> Self {
        let (sim, sent, events) = (Sim::new(), Log::default(), leak(Mailbox::<Event, 8>::new()));
        let receiver = leak(Receiver::new(leak(StaticTimer::new(events, |_| Event::Gap))));
        let (registers, commands) = (leak(Registers::new()), leak(Mailbox::new()));
        let (port, sequencer) = (Wire(sent.clone()), commands.address());
        sim.register(events, Modbus { port, receiver, registers, sequencer }).unwrap();
        Self { sim, receiver, registers, commands, sent }
    }

    fn receive(&self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.receiver.on_byte(byte));
    }

    fn reply_to(&self, bytes: &[u8]) -> Vec<u8> {
        self.receive(bytes);
        self.sim.advance(GAP);
        self.sent.take()
    }
}

pub fn frame(body: &[u8]) -> Vec<u8> {
    let bytes = [&[SLAVE], body].concat();
    [&bytes[..], &crc(&bytes).to_le_bytes()].concat()
}

/// Its reply is the same bytes.
fn write(value: u8) -> Vec<u8> {
    frame(&[6, 0, 1, 0, value])
}

#[test]
fn the_crc_is_modbuss() {
    assert_eq!(crc(b"123456789"), 0x4B37);
}

#[test]
fn each_byte_rearms_the_gap() {
    let slave = Slave::new();
    for round in 1..=3 {
        for byte in write(round) {
            slave.receive(&[byte]);
            slave.sim.advance(GAP - ms(1));
        }
        assert_eq!(slave.sent.take(), NOTHING);
        slave.sim.advance(ms(1));
        assert_eq!(slave.sent.take(), write(round));
    }
}

#[test]
fn a_busy_dispatcher_does_not_join_two_frames() {
    let slave = Slave::new();
    slave.receive(&write(1));
    slave.sim.clock().jump(GAP * 2);
    assert_eq!(slave.reply_to(&write(2)), [write(1), write(2)].concat());
}

#[test]
fn a_frame_that_is_split_long_damaged_or_anothers_is_ignored() {
    let (slave, good) = (Slave::new(), write(1));
    let mut damaged = good.clone();
    damaged[5] ^= 4;
    let mut anothers = vec![SLAVE + 1, 6, 0, 1, 0, 1];
    anothers.extend(crc(&anothers).to_le_bytes());
    for bytes in [&good[..4], &good[4..], &good.repeat(40), &damaged, &anothers] {
        assert_eq!(slave.reply_to(bytes), NOTHING, "{bytes:?}");
    }
    assert_eq!(slave.reply_to(&good), good);
}

#[test]
fn a_read_gives_the_registers_high_byte_first() {
    let slave = Slave::new();
    slave.registers.set(Register::Commands, 0x1234);
    slave.registers.set(Register::Wedged, 4);
    assert_eq!(slave.reply_to(&frame(&[3, 0, 11, 0, 2])), frame(&[3, 4, 0x12, 0x34, 0, 4]));
}

#[test]
fn a_request_that_cannot_be_served_gets_its_exception() {
    let slave = Slave::new();
    for (request, exception) in [
        ([4, 0, 0, 0, 1], [0x84, 1]),
        ([3, 0, 12, 0, 2], [0x83, 2]),
        ([3, 255, 255, 0, 1], [0x83, 2]),
        ([3, 0, 0, 0, 0], [0x83, 3]),
        ([3, 0, 0, 0, 14], [0x83, 3]),
        ([6, 0, 2, 0, 0], [0x86, 2]),
    ] {
        assert_eq!(slave.reply_to(&frame(&request)), frame(&exception), "{request:?}");
    }
}

#[test]
fn a_command_is_answered_with_its_outcome_or_at_once_as_busy() {
    for (outcome, reply) in [
        (Ok(0x0102), &[6, 0, 0x10, 1, 2][..]),
        (Err(Failure::TimedOut), &[0x86, 11]),
        (Err(Failure::Code(9)), &[0x86, 4]),
    ] {
        let (slave, request) = (Slave::new(), frame(&[6, 0, 0x10, 0, 7]));
        assert_eq!(slave.reply_to(&request), NOTHING);
        assert_eq!(slave.reply_to(&request), frame(&[0x86, 6]));
        let sequencer = move |command: Command| {
            assert_eq!(command.value, 7);
            command.done.finish(outcome);
        };
        slave.sim.register(slave.commands, sequencer).unwrap();
        assert_eq!(slave.reply_to(&[]), frame(reply));
    }
}

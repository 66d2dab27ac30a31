//! A Modbus RTU slave, with functions 3 (read registers) and 6 (write one).

use postlude::{Address, Context, Done, Failure, Handler, Shared, TimerClock};

use crate::framing::{Frame, Receiver};
use crate::registers::{self, Register, Registers};
use crate::sampler::Reading;
use crate::sequencer::Command;
use crate::watchdog::{Name, Ping};

pub const SLAVE: u8 = 17;
/// A write here is a command for the device, and the reply has its answer.
pub const DEVICE_REGISTER: u16 = 0x10;

const READ: u8 = 3;
const WRITE: u8 = 6;

/// The codes that Modbus refuses a request with.
pub mod exception {
    pub const NO_SUCH_FUNCTION: u8 = 1;
    pub const NO_SUCH_REGISTER: u8 = 2;
    pub const BAD_VALUE: u8 = 3;
    pub const FAILED: u8 = 4;
    pub const BUSY: u8 = 6;
    pub const NO_ANSWER: u8 = 11;
}

pub enum Event {
    Gap,
    Reading(Shared<Reading>),
    Answered(Result<u16, Failure>),
    Ping(Ping),
}

/// What the slave needs of its board.
pub trait Port {
    /// Queues a byte for the line.
    fn send(&mut self, byte: u8);
    /// Writes one of the board's own registers, and returns whether there is such a one.
    fn write(&mut self, register: u16, value: u16) -> bool;
}

pub struct Modbus<P, C: TimerClock> {
    pub port: P,
    pub receiver: &'static Receiver<C>,
    pub registers: &'static Registers,
    pub sequencer: Address<Command>,
}

impl<P: Port, C: TimerClock> Handler<Event> for Modbus<P, C> {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        match event {
            Event::Gap => {
                while let Some(frame) = self.receiver.take_ended() {
                    self.serve(frame, cx);
                }
            }
            Event::Reading(reading) => self.show(&reading),
            Event::Answered(Ok(answer)) => self.confirm(DEVICE_REGISTER, answer),
            Event::Answered(Err(Failure::TimedOut)) => self.refuse(WRITE, exception::NO_ANSWER),
            Event::Answered(Err(Failure::Abandoned)) => self.refuse(WRITE, exception::BUSY),
            Event::Answered(Err(_)) => self.refuse(WRITE, exception::FAILED),
            Event::Ping(ping) => ping.answer(Name::Modbus),
        }
    }
}

impl<P: Port, C: TimerClock> Modbus<P, C> {
    fn serve(&mut self, frame: Frame, cx: &Context<Event>) {
        let ([SLAVE, function, a, b, c, d, _, _], 0) = (frame, crc(&frame)) else { return };
        let (register, value) = (u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d]));
        let served = match function {
            READ => self.read(register.into(), value.into()),
            WRITE => self.write(register, value, cx),
            _ => Err(exception::NO_SUCH_FUNCTION),
        };
        served.unwrap_or_else(|code| self.refuse(function, code));
    }

    fn show(&self, reading: &Reading) {
        self.registers.set(Register::Sequence, reading.sequence);
        self.registers.set(Register::Temperature, reading.temperature);
        self.registers.set(Register::Humidity, reading.humidity);
        self.registers.set(Register::ModbusSaw, reading.place());
    }

    fn read(&mut self, first: usize, count: usize) -> Result<(), u8> {
        if !(1..=registers::COUNT).contains(&count) {
            return Err(exception::BAD_VALUE);
        } else if first + count > registers::COUNT {
            return Err(exception::NO_SUCH_REGISTER);
        }
        let mut reply = Reply::begin(&mut self.port, READ);
        reply.byte(2 * count as u8);
        for address in first..first + count {
            reply.word(self.registers.at(address).unwrap_or_default());
        }
        reply.end();
        Ok(())
    }

    fn write(&mut self, register: u16, value: u16, cx: &Context<Event>) -> Result<(), u8> {
        if register == DEVICE_REGISTER {
            let Ok(done) = cx.reserve(0, |done: Done<u16>| Event::Answered(done.result)) else {
                return Err(exception::BUSY);
            };
            // A command that is refused is dropped, and so heard of as abandoned.
            let _ = self.sequencer.post(Command { value, done });
        } else if self.port.write(register, value) {
            self.confirm(register, value);
        } else {
            return Err(exception::NO_SUCH_REGISTER);
        }
        Ok(())
    }

    fn confirm(&mut self, register: u16, value: u16) {
        let mut reply = Reply::begin(&mut self.port, WRITE);
        reply.word(register);
        reply.word(value);
        reply.end();
    }

    fn refuse(&mut self, function: u8, code: u8) {
        let mut reply = Reply::begin(&mut self.port, function | 0x80);
        reply.byte(code);
        reply.end();
    }
}

/// A frame on its way out, and the CRC of what has gone.
struct Reply<'a, P> {
    port: &'a mut P,
    crc: u16,
}

impl<'a, P: Port> Reply<'a, P> {
    fn begin(port: &'a mut P, function: u8) -> Self {
        let mut reply = Self { port, crc: crc(&[]) };
        reply.word(u16::from_be_bytes([SLAVE, function]));
        reply
    }

    fn byte(&mut self, byte: u8) {
        self.crc = add_to_crc(self.crc, byte);
        self.port.send(byte);
    }

    fn word(&mut self, word: u16) {
        self.byte((word >> 8) as u8);
        self.byte(word as u8);
    }

    /// The CRC alone goes low byte first.
    fn end(mut self) {
        self.word(self.crc.swap_bytes());
    }
}

/// It is 0 for a frame that ends in its own CRC.
pub fn crc(bytes: &[u8]) -> u16 {
    bytes.iter().copied().fold(0xFFFF, add_to_crc)
}

fn add_to_crc(crc: u16, byte: u8) -> u16 {
    (0..8).fold(crc ^ u16::from(byte), |crc, _| (crc >> 1) ^ if crc & 1 == 1 { 0xA001 } else { 0 })
}

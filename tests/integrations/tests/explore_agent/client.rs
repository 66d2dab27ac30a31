//! A client that follows a script, and the check of what it was told.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use postlude::{Instant, Platform, Sim};

use crate::listener::{self, GREETING};
use crate::ms;

const NAMES: [&str; 6] = ["client 0", "client 1", "client 2", "client 3", "client 4", "client 5"];

#[derive(Clone, Copy)]
pub enum Step {
    /// In milliseconds.
    Wait(u64),
    Connect,
    /// So many bytes.
    Send(usize),
    /// Half-closes.
    Finish,
    /// Closes, which resets the connection if it has been accepted.
    Leave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum End {
    Answered,
    Idle,
    TooSlow,
    CutOff,
    Refused,
    /// It was told of a failure in the agent.
    Failed,
    /// It was accepted, and told nothing.
    Dropped,
    NotAccepted,
    Left,
}

#[derive(Default)]
struct State {
    socket: Option<UnixStream>,
    sent: Vec<u8>,
    has_finished: bool,
    has_left: bool,
    /// When it connected, and when it took each step after that.
    times: Vec<Instant>,
}

pub struct Client(Arc<Mutex<State>>);

impl Client {
    pub fn start(sim: &Sim, index: usize, script: Vec<Step>) -> Self {
        let (state, clock) = (Arc::<Mutex<State>>::default(), sim.clock());
        let (shared, mut script) = (state.clone(), script.into_iter());
        sim.outside(NAMES[index], move || match script.next()? {
            Step::Wait(time) => Some(ms(time)),
            step => shared.lock().unwrap().take(step, index, clock.now()).map(|()| ms(0)),
        });
        Self(state)
    }

    pub fn bytes_sent(&self) -> u64 {
        self.0.lock().unwrap().sent.len() as u64
    }

    /// Reads all that it was told, which must be one line at most, and true.
    pub fn end(&self, idle_timeout: Duration) -> End {
        let state = self.0.lock().unwrap();
        let Some(mut socket) = state.socket.as_ref() else {
            return if state.has_left { End::Left } else { End::NotAccepted };
        };
        let mut text = Vec::new();
        if let Err(error) = socket.read_to_end(&mut text) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection is still open");
        }
        let text = String::from_utf8(text).unwrap();
        match text.strip_prefix(GREETING) {
            None => End::NotAccepted,
            Some("") => End::Dropped,
            Some(line) => {
                assert_eq!(line.find('\n'), Some(line.len() - 1), "not one line: {line:?}");
                state.judge(line.trim_end(), idle_timeout)
            }
        }
    }
}

impl State {
    /// It gives up once the agent takes no more.
    fn take(&mut self, step: Step, index: usize, now: Instant) -> Option<()> {
        self.times.push(now);
        match step {
            Step::Wait(_) => {}
            Step::Connect => {
                let socket = UnixStream::connect_addr(&listener::address().unwrap()).ok()?;
                self.socket.insert(socket).set_nonblocking(true).unwrap();
            }
            Step::Send(length) => {
                // No two clients or pieces have the same mix of values.
                let values = 2 + 7 * index + self.times.len();
                let bytes = Vec::from_iter((0..length).map(|at| (at * at % values) as u8));
                self.socket.as_ref()?.write_all(&bytes).ok()?;
                self.sent.extend(bytes);
            }
            Step::Finish => {
                self.socket.as_ref()?.shutdown(Shutdown::Write).ok()?;
                self.has_finished = true;
            }
            Step::Leave => (self.socket, self.has_left) = (None, true),
        }
        Some(())
    }

    fn judge(&self, line: &str, idle_timeout: Duration) -> End {
        match line.strip_prefix("error: ") {
            Some("idle for too long") => {
                let is_long = |pair: &[Instant]| pair[1].duration_since(pair[0]) >= idle_timeout;
                let was_silent = !self.has_finished || self.times.windows(2).any(is_long);
                assert!(was_silent, "it was called idle, but took steps at {:?}", self.times);
                End::Idle
            }
            Some("connected for too long") => End::TooSlow,
            Some("stopping") => End::CutOff,
            Some("too many connections") => End::Refused,
            Some(_) => End::Failed,
            None => {
                assert!(self.has_finished, "it was answered before it had finished");
                let (bits, bytes) = line.split_once('\t').unwrap();
                assert_eq!(bytes.parse(), Ok(self.sent.len()));
                let (found, expected) = (bits.parse::<f64>().unwrap(), entropy(&self.sent));
                assert!((found - expected).abs() < 1e-6, "{found} bits, not {expected}");
                End::Answered
            }
        }
    }
}

fn entropy(bytes: &[u8]) -> f64 {
    let mut counts = [0_u32; 256];
    bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    let shares = counts.iter().filter(|&&it| it > 0).map(|&it| f64::from(it) / bytes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}

/// Connects at `start`, sends so many `pieces` with `pause` after each, and finishes.
pub fn asks(start: u64, pieces: usize, pause: u64) -> Vec<Step> {
    let sends = (0..pieces).flat_map(|piece| [Step::Send(10 + piece), Step::Wait(pause)]);
    [Step::Wait(start), Step::Connect].into_iter().chain(sends).chain([Step::Finish]).collect()
}

/// Connects at `start`, sends a little, and then does nothing.
pub fn falls_silent(start: u64) -> Vec<Step> {
    vec![Step::Wait(start), Step::Connect, Step::Send(9)]
}

/// Connects at `start`, sends a little, and leaves after `pause`.
pub fn resets(start: u64, pause: u64) -> Vec<Step> {
    [falls_silent(start), vec![Step::Wait(pause), Step::Leave]].concat()
}

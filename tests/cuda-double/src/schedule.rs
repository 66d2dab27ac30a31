//! Runs queued work: as late as it may, and in any order that streams and events allow.

use std::ffi::c_void;

use crate::kernels::Ending;
use crate::machine::{Answer, Capture, Handle, IN_HOST_FUNCTION, Machine, Point};
use crate::{STREAM_ROOM, code};

pub(crate) type HostFunction = unsafe extern "C" fn(*mut c_void);

#[derive(Clone)]
pub(crate) enum Operation {
    Copy { to: u64, from: u64, len: usize },
    Fill { to: u64, byte: u8, len: usize },
    Launch { function: Handle, arguments: Vec<u64>, threads: [u64; 3] },
    Host { function: HostFunction, data: usize },
    Record,
    Wait(Point),
}

impl Machine {
    /// Queues `operation` and says where it ends. A capturing stream swallows it.
    pub fn enqueue(&mut self, handle: Handle, operation: Operation) -> Option<Point> {
        let stream = self.stream_mut(handle);
        if stream.capture != Capture::Off {
            return None;
        }
        stream.queue.push_back(operation);
        let (device, excess) = (stream.device, stream.queue.len().saturating_sub(STREAM_ROOM));
        let room = Point { stream: handle, count: stream.finished + excess as u64 };
        self.overfilled = (excess > 0).then_some((device, room));
        Some(self.end_of(handle))
    }

    pub fn end_of(&self, stream: Handle) -> Point {
        let state = &self.streams[&stream];
        let count = state.finished + state.queue.len() as u64;
        Point { stream, count }
    }

    pub fn has_passed(&self, point: Point) -> bool {
        let stream = self.streams.get(&point.stream);
        stream.is_none_or(|stream| stream.finished >= point.count)
    }

    /// Answers a query about `point`, after letting the devices work a little, or not at all.
    pub fn query(&mut self, device: usize, point: Option<Point>) -> Answer {
        while self.random.u8(..3) == 0 {
            self.advance_any_stream();
        }
        self.healthy(device)?;
        match point {
            Some(point) if !self.has_passed(point) => Err(code::NOT_READY),
            _ => Ok(()),
        }
    }

    fn advance_any_stream(&mut self) {
        let busy = self.streams.iter().filter(|(_, s)| !s.queue.is_empty());
        let busy: Vec<Handle> = busy.map(|(handle, _)| *handle).collect();
        if let Some(handle) = self.random.choice(busy) {
            self.advance(handle);
        }
    }

    fn advance(&mut self, handle: Handle) {
        let stream = &self.streams[&handle];
        let (device, operation) = (stream.device, stream.queue[0].clone());
        if self.healthy(device).is_err() {
            return;
        }
        match self.run(device, operation) {
            Ok(Ending::Finished) => {
                let stream = self.stream_mut(handle);
                stream.queue.pop_front();
                stream.finished += 1;
            }
            Ok(Ending::StillRunning) => {}
            Ok(Ending::Faulted) => self.fault(device, code::ILLEGAL_ADDRESS),
            Err(violation) => {
                self.violations.push(violation);
                self.fault(device, code::ILLEGAL_ADDRESS);
            }
        }
    }

    fn run(&mut self, device: usize, operation: Operation) -> Result<Ending, String> {
        match operation {
            Operation::Copy { to, from, len } => {
                let bytes = self.memory.read(from, len)?;
                self.memory.write(to, &bytes)?;
            }
            Operation::Fill { to, byte, len } => self.memory.write(to, &vec![byte; len])?,
            Operation::Launch { function, arguments, threads } => {
                let function = self.functions[&function];
                if !self.modules.contains_key(&function.module) {
                    return Err("a module was unloaded under its kernel".into());
                }
                return function.stand_in.launch(&mut self.memory, device, &arguments, threads);
            }
            Operation::Host { function, data } => {
                IN_HOST_FUNCTION.set(true);
                // SAFETY: whoever called `cuLaunchHostFunc` vouched for this call.
                unsafe { function(std::ptr::with_exposed_provenance_mut(data)) };
                IN_HOST_FUNCTION.set(false);
            }
            // An event of a faulted context never completes: the worst that a driver could do.
            Operation::Wait(point) if !self.has_passed(point) => return Ok(Ending::StillRunning),
            Operation::Wait(_) | Operation::Record => {}
        }
        Ok(Ending::Finished)
    }
}

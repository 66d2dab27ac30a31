//! The state of the pretended driver: devices, contexts, streams, events and modules.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};

use crate::code;
use crate::kernels::StandIn;
use crate::memory::Memory;
use crate::schedule::Operation;

pub(crate) const DEVICES: usize = 2;
const FIRST_CONTEXT: Handle = 0x100;

/// A context, stream, event, module or function. None is ever issued twice.
pub(crate) type Handle = usize;
pub(crate) type Answer<T = ()> = Result<T, u32>;

thread_local! {
    pub(crate) static CURRENT_CONTEXT: Cell<Handle> = const { Cell::new(0) };
    pub(crate) static CAPTURE_MODE: Cell<u32> = const { Cell::new(0) };
    pub(crate) static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

/// A device's primary context.
#[derive(Default)]
pub(crate) struct Context {
    pub retained: usize,
    pub fault: Option<u32>,
    pub reaches_peer: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Capture {
    Off,
    Active,
    Invalidated,
}

pub(crate) struct Stream {
    pub device: usize,
    pub queue: VecDeque<Operation>,
    pub finished: u64,
    pub capture: Capture,
    /// A destroyed stream still finishes its work.
    pub destroyed: bool,
}

/// The place in a stream after `count` operations.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub stream: Handle,
    pub count: u64,
}

pub(crate) struct Event {
    pub device: usize,
    pub recorded: Option<Point>,
}

pub(crate) struct Module {
    pub device: usize,
    pub text: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Function {
    pub module: Handle,
    pub stand_in: &'static StandIn,
}

pub(crate) struct Machine {
    pub initialised: bool,
    pub devices: usize,
    pub peers: bool,
    pub contexts: [Context; DEVICES],
    pub streams: BTreeMap<Handle, Stream>,
    pub events: BTreeMap<Handle, Event>,
    pub modules: BTreeMap<Handle, Module>,
    pub functions: BTreeMap<Handle, Function>,
    pub memory: Memory,
    pub random: fastrand::Rng,
    /// How many calls from now to fail one, and with what.
    pub injection: Option<(u64, u32)>,
    /// The entry point that does not go on until this is cleared.
    pub held: Option<&'static str>,
    pub calls: BTreeMap<&'static str, u64>,
    pub violations: Vec<String>,
    last_handle: Handle,
}

impl Machine {
    pub fn new() -> Self {
        Self {
            initialised: false,
            devices: DEVICES,
            peers: false,
            contexts: Default::default(),
            streams: BTreeMap::new(),
            events: BTreeMap::new(),
            modules: BTreeMap::new(),
            functions: BTreeMap::new(),
            memory: Memory::new(),
            random: fastrand::Rng::with_seed(0),
            injection: None,
            held: None,
            calls: BTreeMap::new(),
            violations: Vec::new(),
            last_handle: 0x1000,
        }
    }

    /// Starts over as a new process would, except that no old handle or address comes back.
    pub fn restart(&mut self, seed: u64) {
        let old = std::mem::replace(self, Self::new());
        self.last_handle = old.last_handle;
        self.memory = old.memory.restarted();
        self.random = fastrand::Rng::with_seed(seed);
    }

    /// Counts a call, and fails it if its turn has come.
    pub fn enter(&mut self, name: &'static str) -> Answer {
        *self.calls.entry(name).or_default() += 1;
        match self.injection {
            Some((0, code)) => {
                self.injection = None;
                if let (true, Some(device)) = (code::is_sticky(code), current_device()) {
                    self.fault(device, code);
                }
                return Err(code);
            }
            Some((left, code)) => self.injection = Some((left - 1, code)),
            None => {}
        }
        if !self.initialised && name != "cuInit" {
            return self.violate(code::NOT_INITIALIZED, format!("{name} before cuInit"));
        }
        Ok(())
    }

    pub fn violate<T>(&mut self, code: u32, rule: impl Into<String>) -> Answer<T> {
        self.violations.push(rule.into());
        Err(code)
    }

    /// Ruins a context: nothing queued on it will ever run.
    pub fn fault(&mut self, device: usize, code: u32) {
        self.contexts[device].fault.get_or_insert(code);
    }

    pub fn healthy(&self, device: usize) -> Answer {
        self.contexts[device].fault.map_or(Ok(()), Err)
    }

    pub fn new_handle(&mut self) -> Handle {
        self.last_handle += 0x10;
        self.last_handle
    }

    pub fn device(&self, ordinal: i32) -> Answer<usize> {
        let known = usize::try_from(ordinal).ok().filter(|&n| n < self.devices);
        known.ok_or(code::INVALID_DEVICE)
    }

    pub fn context(&mut self, handle: Handle) -> Answer<usize> {
        match device_of(handle) {
            Some(device) if self.contexts[device].retained > 0 => Ok(device),
            _ => self.violate(code::INVALID_CONTEXT, "no live context"),
        }
    }

    /// The device of the calling thread's context, which must be live and healthy.
    pub fn current(&mut self) -> Answer<usize> {
        let device = self.context(CURRENT_CONTEXT.get())?;
        self.healthy(device).map(|()| device)
    }

    pub fn add_stream(&mut self, handle: Handle, device: usize) {
        self.streams.entry(handle).or_insert(Stream {
            device,
            queue: VecDeque::new(),
            finished: 0,
            capture: Capture::Off,
            destroyed: false,
        });
    }

    /// Resolves a stream of the current context. The null stream is filed under its context.
    pub fn stream(&mut self, handle: Handle) -> Answer<Handle> {
        let device = self.current()?;
        if handle == 0 {
            self.add_stream(context_of(device), device);
            return Ok(context_of(device));
        }
        match self.streams.get(&handle).filter(|stream| !stream.destroyed) {
            Some(stream) if stream.device == device => Ok(handle),
            Some(_) => self.violate(code::INVALID_CONTEXT, "a stream of another context"),
            None => self.violate(code::INVALID_HANDLE, "a stream used after its destruction"),
        }
    }

    pub fn stream_mut(&mut self, handle: Handle) -> &mut Stream {
        self.streams.get_mut(&handle).expect("a resolved stream")
    }

    /// An event's device, and where it was last recorded.
    pub fn event(&mut self, handle: Handle) -> Answer<(usize, Option<Point>)> {
        match self.events.get(&handle) {
            Some(event) => Ok((event.device, event.recorded)),
            None => self.violate(code::INVALID_HANDLE, "an event used after its destruction"),
        }
    }

    pub fn record(&mut self, handle: Handle, stream: Handle) -> Answer {
        let stream = self.stream(stream)?;
        let (device, earlier) = self.event(handle)?;
        if device != self.streams[&stream].device {
            return self.violate(code::INVALID_HANDLE, "an event recorded in another context");
        }
        if earlier.is_some_and(|point| !self.has_passed(point)) {
            return self.violate(code::ILLEGAL_STATE, "an event reused before it completed");
        }
        let recorded = self.enqueue(stream, Operation::Record);
        self.events.insert(handle, Event { device, recorded });
        Ok(())
    }

    /// A query is illegal during anyone's capture, unless this thread's mode is relaxed.
    pub fn respect_captures(&mut self) -> Answer {
        const RELAXED: u32 = 2;
        let mut answer = Ok(());
        if CAPTURE_MODE.get() != RELAXED {
            for stream in self.streams.values_mut() {
                if stream.capture == Capture::Active {
                    stream.capture = Capture::Invalidated;
                    answer = Err(code::STREAM_CAPTURE_UNSUPPORTED);
                }
            }
        }
        answer.or_else(|code| self.violate(code, "a query broke a capture"))
    }

    /// How many contexts, streams, events, modules and allocations have not been given back.
    pub fn live_objects(&self) -> usize {
        let streams = self.streams.iter();
        let streams = streams.filter(|(handle, s)| !s.destroyed && device_of(**handle).is_none());
        let contexts: usize = self.contexts.iter().map(|context| context.retained).sum();
        contexts + streams.count() + self.events.len() + self.modules.len() + self.memory.live()
    }
}

pub(crate) fn context_of(device: usize) -> Handle {
    FIRST_CONTEXT + device
}

fn device_of(context: Handle) -> Option<usize> {
    context.checked_sub(FIRST_CONTEXT).filter(|&n| n < DEVICES)
}

fn current_device() -> Option<usize> {
    device_of(CURRENT_CONTEXT.get())
}

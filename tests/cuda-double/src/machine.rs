//! The state of the pretended driver: devices, contexts, streams, events and modules.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};

use crate::code;
use crate::kernels::StandIn;
use crate::memory::Memory;
use crate::schedule::Operation;
use crate::thread::Thread;

pub(crate) const DEVICES: usize = 2;
const FIRST_CONTEXT: Handle = 0x100;
const PER_THREAD_STREAM: Handle = 2;
const RELAXED: u32 = 2;

/// The entry points that ruin anyone's capture, unless the calling thread's mode is relaxed.
const UNSAFE_IN_A_CAPTURE: [&str; 9] = [
    "cuEventQuery",
    "cuEventSynchronize",
    "cuMemAlloc_v2",
    "cuMemFree_v2",
    "cuMemFreeHost",
    "cuMemHostAlloc",
    "cuModuleLoadData",
    "cuModuleUnload",
    "cuStreamSynchronize",
];

/// A context, stream, event, module or function. None is ever issued twice.
pub(crate) type Handle = usize;
pub(crate) type Answer<T = ()> = Result<T, u32>;

thread_local! {
    pub(crate) static CURRENT_CONTEXT: Cell<Handle> = const { Cell::new(0) };
    /// The contexts that were current before each push.
    pub(crate) static CONTEXTS_BELOW: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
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
    /// Nobody made it: it is a context's default stream, or a thread's.
    pub is_implicit: bool,
    pub priority: i32,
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
    /// The entry point that the injection waits for, if it is not any.
    pub injected_into: Option<&'static str>,
    /// Threads whose names start with this are never told that an event has completed.
    pub blinded: Option<&'static str>,
    /// The thread whose query last found a recorded event complete.
    pub last_finder: Option<Thread>,
    /// The device, and the point that it must pass before the current call returns.
    pub overfilled: Option<(usize, Point)>,
    per_thread_streams: BTreeMap<(Thread, usize), Handle>,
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
            injected_into: None,
            blinded: None,
            last_finder: None,
            overfilled: None,
            per_thread_streams: BTreeMap::new(),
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
        match self.injection.filter(|_| self.injected_into.is_none_or(|only| only == name)) {
            Some((0, code)) => {
                self.injection = None;
                if let (true, Some(device)) = (code::is_sticky(code, name), current_device()) {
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
        let is_unsafe = UNSAFE_IN_A_CAPTURE.contains(&name) && CAPTURE_MODE.get() != RELAXED;
        // No mode lets a thread wait for a stream that is being captured.
        if is_unsafe || name == "cuCtxSynchronize" { self.break_captures(name) } else { Ok(()) }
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

    pub fn add_stream(&mut self, handle: Handle, device: usize) -> &mut Stream {
        self.streams.entry(handle).or_insert(Stream {
            device,
            queue: VecDeque::new(),
            finished: 0,
            capture: Capture::Off,
            destroyed: false,
            is_implicit: false,
            priority: 0,
        })
    }

    /// Resolves a stream of the current context. The null stream is filed under its context.
    pub fn stream(&mut self, handle: Handle) -> Answer<Handle> {
        let device = self.current()?;
        let implicit = match handle {
            0 => Some(context_of(device)),
            PER_THREAD_STREAM => {
                let new = self.new_handle();
                Some(*self.per_thread_streams.entry((Thread::current(), device)).or_insert(new))
            }
            _ => None,
        };
        if let Some(handle) = implicit {
            self.add_stream(handle, device).is_implicit = true;
            return Ok(handle);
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

    fn break_captures(&mut self, name: &str) -> Answer {
        let mut answer = Ok(());
        for stream in self.streams.values_mut().filter(|it| it.capture == Capture::Active) {
            stream.capture = Capture::Invalidated;
            answer = Err(code::STREAM_CAPTURE_UNSUPPORTED);
        }
        answer.or_else(|code| self.violate(code, format!("{name} broke a capture")))
    }

    /// How many contexts, streams, events, modules and allocations have not been given back.
    pub fn live_objects(&self) -> usize {
        let streams = self.streams.values().filter(|it| !it.destroyed && !it.is_implicit);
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

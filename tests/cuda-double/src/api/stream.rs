//! Streams, events and capture.

use super::{Out, give};
use crate::machine::{CAPTURE_MODE, Capture, Event, Handle};
use crate::schedule::Operation;
use crate::{Thread, code};

const MOST_URGENT: i32 = -5;

entry_points! {
    fn cuStreamCreate(machine, stream: Out<Handle>, _flags: u32) {
        let (device, handle) = (machine.current()?, machine.new_handle());
        machine.add_stream(handle, device);
        give(stream, handle)
    }

    fn cuStreamCreateWithPriority(machine, stream: Out<Handle>, _flags: u32, priority: i32) {
        let (device, handle) = (machine.current()?, machine.new_handle());
        machine.add_stream(handle, device).priority = priority.clamp(MOST_URGENT, 0);
        give(stream, handle)
    }

    fn cuStreamGetPriority(machine, stream: Handle, priority: Out<i32>) {
        let stream = machine.stream(stream)?;
        give(priority, machine.stream_mut(stream).priority)
    }

    fn cuStreamDestroy_v2(machine, stream: Handle) {
        match machine.streams.get_mut(&stream) {
            Some(stream) if !stream.destroyed => stream.destroyed = true,
            _ => return machine.violate(code::INVALID_HANDLE, "a stream destroyed twice"),
        }
        Ok(())
    }

    fn cuStreamWaitEvent(machine, stream: Handle, event: Handle, _flags: u32) {
        let stream = machine.stream(stream)?;
        if let (_, Some(point)) = machine.event(event)? {
            machine.enqueue(stream, Operation::Wait(point));
        }
        Ok(())
    }

    fn cuEventCreate(machine, event: Out<Handle>, _flags: u32) {
        let (device, handle) = (machine.current()?, machine.new_handle());
        machine.events.insert(handle, Event { device, recorded: None });
        give(event, handle)
    }

    fn cuEventDestroy_v2(machine, event: Handle) {
        machine.event(event)?;
        machine.events.remove(&event);
        Ok(())
    }

    fn cuEventRecord(machine, event: Handle, stream: Handle) {
        machine.record(event, stream)
    }

    fn cuEventQuery(machine, event: Handle) {
        let (device, recorded) = machine.event(event)?;
        if machine.current()? != device {
            return machine.violate(code::INVALID_CONTEXT, "an event queried in another context");
        }
        if machine.blinded.is_some_and(Thread::is_named) {
            return Err(code::NOT_READY);
        }
        machine.query(device, recorded)?;
        machine.last_finder = recorded.map(|_| Thread::current()).or(machine.last_finder);
        Ok(())
    }

    fn cuThreadExchangeStreamCaptureMode(_, mode: &mut u32) {
        *mode = CAPTURE_MODE.replace(*mode);
        Ok(())
    }

    fn cuStreamBeginCapture_v2(machine, stream: Handle, _mode: u32) {
        let stream = machine.stream(stream)?;
        machine.stream_mut(stream).capture = Capture::Active;
        Ok(())
    }

    fn cuStreamIsCapturing(machine, stream: Handle, status: Out<u32>) {
        let stream = machine.stream(stream)?;
        give(status, machine.stream_mut(stream).capture as u32)
    }

    // It makes no graph: what was captured never runs.
    fn cuStreamEndCapture(machine, stream: Handle, graph: Out<Handle>) {
        let stream = machine.stream(stream)?;
        match std::mem::replace(&mut machine.stream_mut(stream).capture, Capture::Off) {
            Capture::Off => Err(code::ILLEGAL_STATE),
            Capture::Active => give(graph, 0),
            Capture::Invalidated => Err(code::STREAM_CAPTURE_INVALIDATED),
        }
    }
}

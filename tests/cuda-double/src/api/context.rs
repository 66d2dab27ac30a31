//! Devices and their contexts.

use std::ffi::{CStr, c_char};

use super::{Out, give};
use crate::machine::{CONTEXTS_BELOW, CURRENT_CONTEXT, Context, Handle, context_of};
use crate::{DEVICE_NAME, code};

/// Works before `cuInit` and after a fault, as the real one does.
#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(_code: u32, text: Out<*const c_char>) -> u32 {
    const TEXT: &CStr = c"an error from the test double";
    text.write(TEXT.as_ptr());
    0
}

entry_points! {
    fn cuInit(machine, _flags: u32) {
        machine.initialised = machine.devices > 0;
        if machine.initialised { Ok(()) } else { Err(code::NO_DEVICE) }
    }

    fn cuDeviceGetCount(machine, count: Out<i32>) {
        give(count, machine.devices as i32)
    }

    fn cuDeviceGet(machine, device: Out<i32>, ordinal: i32) {
        machine.device(ordinal)?;
        give(device, ordinal)
    }

    fn cuDeviceGetName(machine, name: *mut u8, len: i32, device: i32) {
        machine.device(device)?;
        let text = format!("{DEVICE_NAME}\0");
        if text.len() > len as usize {
            return Err(code::INVALID_VALUE);
        }
        // SAFETY: the caller has `len` bytes at `name`, and the text is no longer.
        unsafe { name.copy_from(text.as_ptr(), text.len()) };
        Ok(())
    }

    fn cuDeviceGetAttribute(machine, value: Out<i32>, _attribute: u32, device: i32) {
        machine.device(device)?;
        give(value, 0)
    }

    fn cuDevicePrimaryCtxRetain(machine, context: Out<Handle>, device: i32) {
        let device = machine.device(device)?;
        machine.contexts[device].retained += 1;
        give(context, context_of(device))
    }

    fn cuDevicePrimaryCtxRelease_v2(machine, device: i32) {
        let device = machine.device(device)?;
        machine.context(context_of(device))?;
        machine.contexts[device].retained -= 1;
        if machine.contexts[device].retained == 0 {
            machine.contexts[device] = Context::default();
            machine.streams.retain(|_, stream| stream.device != device || !stream.destroyed);
        }
        Ok(())
    }

    fn cuCtxGetCurrent(_, context: Out<Handle>) {
        give(context, CURRENT_CONTEXT.get())
    }

    fn cuCtxSetCurrent(machine, context: Handle) {
        if context != 0 {
            machine.context(context)?;
        }
        CURRENT_CONTEXT.set(context);
        Ok(())
    }

    fn cuCtxPushCurrent_v2(machine, context: Handle) {
        machine.context(context)?;
        CONTEXTS_BELOW.with_borrow_mut(|below| below.push(CURRENT_CONTEXT.replace(context)));
        Ok(())
    }

    fn cuCtxPopCurrent_v2(machine, _popped: usize) {
        match CONTEXTS_BELOW.with_borrow_mut(Vec::pop) {
            Some(below) => CURRENT_CONTEXT.set(below),
            None => return machine.violate(code::INVALID_CONTEXT, "a pop with no push"),
        }
        Ok(())
    }

    fn cuDeviceCanAccessPeer(machine, can: Out<i32>, device: i32, peer: i32) {
        let distinct = machine.device(device)? != machine.device(peer)?;
        give(can, i32::from(distinct && machine.peers))
    }

    fn cuCtxEnablePeerAccess(machine, peer: Handle, _flags: u32) {
        let device = machine.current()?;
        if machine.context(peer)? == device || !machine.peers {
            return machine.violate(code::PEER_ACCESS_UNSUPPORTED, "peer access without asking");
        }
        if std::mem::replace(&mut machine.contexts[device].reaches_peer, true) {
            return Err(code::PEER_ACCESS_ALREADY_ENABLED);
        }
        Ok(())
    }
}

//! Modules, kernels and host functions.

use std::ffi::{CStr, c_char, c_void};

use super::{Out, give, wait_for};
use crate::code;
use crate::kernels::StandIn;
use crate::machine::{Function, Handle, Module};
use crate::schedule::{HostFunction, Operation};

const MOST_THREADS_IN_A_BLOCK: u64 = 1024;

entry_points! {
    fn cuModuleLoadData(machine, module: Out<Handle>, image: *const c_char) {
        let device = machine.current()?;
        // SAFETY: PTX is passed as a C string.
        let text = unsafe { CStr::from_ptr(image) }.to_string_lossy().into_owned();
        if !text.contains(".version") {
            return Err(code::INVALID_PTX);
        }
        let handle = machine.new_handle();
        machine.modules.insert(handle, Module { device, text });
        give(module, handle)
    }

    fn cuModuleUnload(machine, module: Handle) {
        match machine.modules.remove(&module) {
            Some(_) => Ok(()),
            None => machine.violate(code::INVALID_HANDLE, "a module unloaded twice"),
        }
    }

    fn cuModuleGetFunction(machine, function: Out<Handle>, module: Handle, name: *const c_char) {
        // SAFETY: the name is passed as a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let text = &machine.modules.get(&module).ok_or(code::INVALID_HANDLE)?.text;
        let (_, rest) = text.split_once(&format!(".entry {name}(")).ok_or(code::NOT_FOUND)?;
        let declared = rest.split(')').next().unwrap_or_default().split(".param .").skip(1);
        let declared: Vec<_> = declared.map(|it| if it[1..].starts_with("64") { 8 } else { 4 }).collect();
        let Some(stand_in) = StandIn::named(&name).filter(|s| s.parameters() == declared) else {
            return machine.violate(code::NOT_FOUND, format!("no stand-in matches {name}"));
        };
        let handle = machine.new_handle();
        machine.functions.insert(handle, Function { module, stand_in });
        give(function, handle)
    }

    fn cuLaunchKernel(
        machine, function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32,
        block_y: u32, block_z: u32, _shared: u32, stream: Handle, parameters: *const *const c_void,
        _extra: *mut c_void
    ) {
        let (device, stream) = (machine.current()?, machine.stream(stream)?);
        let Some(&Function { stand_in, .. }) = machine.functions.get(&function).filter(|found| {
            machine.modules.get(&found.module).is_some_and(|module| module.device == device)
        }) else {
            return machine.violate(code::INVALID_HANDLE, "a kernel not loaded in this context");
        };
        let threads = u64::from(block_x) * u64::from(block_y) * u64::from(block_z);
        if [grid_x, grid_y, grid_z].contains(&0)
            || !(1..=MOST_THREADS_IN_A_BLOCK).contains(&threads)
        {
            return Err(code::INVALID_VALUE);
        }
        // SAFETY: the caller passes a pointer to each parameter that the kernel declares, and
        // `cuModuleGetFunction` checked that those are of these sizes.
        let argument = |(index, size)| unsafe {
            let value = *parameters.add(index);
            if size == 8 { *value.cast::<u64>() } else { u64::from(*value.cast::<u32>()) }
        };
        let arguments = stand_in.parameters().into_iter().enumerate().map(argument).collect();
        let threads = [(grid_x, block_x), (grid_y, block_y), (grid_z, block_z)];
        let threads = threads.map(|(blocks, each)| u64::from(blocks) * u64::from(each));
        machine.enqueue(stream, Operation::Launch { function, arguments, threads });
        Ok(())
    }

    fn cuLaunchHostFunc(machine, stream: Handle, function: HostFunction, data: usize) {
        let (device, stream) = (machine.current()?, machine.stream(stream)?);
        let end = machine.enqueue(stream, Operation::Host { function, data });
        // Its caller may never query, so the driver's own thread sees it through.
        std::thread::spawn(move || wait_for(device, end.as_slice()));
        Ok(())
    }
}

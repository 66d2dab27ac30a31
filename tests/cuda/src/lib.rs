//! The kernels that the tests and the benchmark launch.
#![allow(unsafe_code)]

use postlude::cuda::{CudaError, CudaStream, Device, Kernel, Launch};
use postlude::stream::Input;

/// Their source.
pub const PTX: &str = include_str!("kernels.ptx");

/// What to launch a kernel with if it reads nothing.
pub const NO_INPUTS: [Input<'static, CudaStream>; 0] = [];

/// Each entry of [`PTX`], loaded on one device.
#[derive(Debug)]
#[allow(missing_docs, reason = "the PTX describes each")]
pub struct Kernels {
    pub add_bytes: Kernel,
    pub wait_at_gate: Kernel,
    pub do_nothing: Kernel,
    pub store_to_null: Kernel,
}

impl Kernels {
    /// Loads them.
    ///
    /// # Errors
    ///
    /// What the driver says.
    pub fn load(device: &Device) -> Result<Self, CudaError> {
        let bytewise = |lens: &[usize]| match *lens {
            [a, b] if a == b => Some(Launch::new(a.div_ceil(256).try_into().ok()?, 256, a)),
            _ => None,
        };
        let address = |lens: &[usize]| (lens == [8]).then_some(Launch::new(1, 1, 0));
        let nothing = |lens: &[usize]| lens.is_empty().then_some(Launch::new(1, 1, 0));
        // SAFETY: each shape accepts only what its entry takes. The gate's address is always of
        // live pinned memory, and the GPU traps the store to null, which is its purpose.
        unsafe {
            Ok(Self {
                add_bytes: device.load_kernel(PTX, "add_bytes", bytewise)?,
                wait_at_gate: device.load_kernel(PTX, "wait_at_gate", address)?,
                do_nothing: device.load_kernel(PTX, "do_nothing", nothing)?,
                store_to_null: device.load_kernel(PTX, "store_to_null", nothing)?,
            })
        }
    }
}

//! The driver's objects, each of which is given back when it is dropped.
//!
//! Calls go through cudarc's `sys` layer. Its safe layer keeps the error of any destructor for the
//! next unrelated call, which here would fault a healthy stream.

mod context;
mod objects;
mod stream;

use std::mem::MaybeUninit;

pub(crate) use context::{Context, Relaxation};
use cudarc::driver::{DriverError, sys};
pub(crate) use objects::{DeviceMemory, Event, Function, PinnedMemory};
pub(crate) use stream::{RawStream, is_capturing, record};

/// The codes of `cuda.h` that get treatment of their own.
pub(crate) mod code {
    pub const OUT_OF_MEMORY: u32 = 2;
    pub const STUB_LIBRARY: u32 = 34;
    pub const NO_DEVICE: u32 = 100;
    pub const NOT_READY: u32 = 600;
    pub const PEER_ACCESS_ALREADY_ENABLED: u32 = 704;
    pub const STREAM_CAPTURE_IMPLICIT: u32 = 906;
    pub const CAPTURED_EVENT: u32 = 907;
    pub const EXTERNAL_DEVICE: u32 = 911;
}

/// A refusal by the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(pub u32);

impl Code {
    /// Whether it has ruined its context for good. `cuda.h` says so of each but 214 and 220, which
    /// are uncorrectable errors of memory and of a link.
    pub fn is_sticky(self) -> bool {
        matches!(self.0, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }
}

impl From<DriverError> for Code {
    fn from(error: DriverError) -> Self {
        Self(error.0 as u32)
    }
}

fn ok(result: sys::CUresult) -> Result<(), Code> {
    Ok(result.result()?)
}

/// Runs a call that leaves its result behind a pointer.
///
/// # Safety
///
/// `call` writes a `T` if it succeeds.
unsafe fn out<T>(call: impl FnOnce(*mut T) -> sys::CUresult) -> Result<T, Code> {
    let mut value = MaybeUninit::uninit();
    ok(call(value.as_mut_ptr()))?;
    // SAFETY: it succeeded.
    Ok(unsafe { value.assume_init() })
}

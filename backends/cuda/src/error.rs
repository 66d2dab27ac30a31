//! Why something could not be set up, or the application's work not queued.

use std::{error, fmt, io};

use postlude_core::SetupError;
use postlude_core::stream::StreamError;

use crate::driver::{Code, code};

/// Why a device, a stream or a kernel could not be set up. Printing it never calls the driver.
///
/// ```
/// # mod postlude { pub use postlude_cuda as cuda; }
/// use postlude::cuda::{CudaError, Device};
///
/// match Device::open(9999) {
///     Err(CudaError::NoDriver | CudaError::NoDevice) => println!("using the CPU"),
///     other => assert!(other.is_err()),
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum CudaError {
    /// NVIDIA's driver is not installed.
    NoDriver,
    /// The driver sees no GPU.
    NoDevice,
    /// There is no device of this number.
    WrongOrdinal {
        /// The number asked for.
        ordinal: usize,
        /// How many devices there are.
        devices: usize,
    },
    /// The driver could not compile the PTX, or it has no such entry.
    BadKernel(u32),
    /// A stream to adopt belongs to another context, or is a different stream on each thread.
    ForeignStream,
    /// A stream to adopt is being captured into a graph.
    Capturing,
    /// A depth is out of range, there is no memory, or the device has shut down.
    Setup(SetupError),
    /// The OS would not start the device's thread.
    Os(io::Error),
    /// Any other refusal by the driver, with its code.
    Driver(u32),
}

impl From<Code> for CudaError {
    fn from(Code(number): Code) -> Self {
        match number {
            code::OUT_OF_MEMORY => Self::Setup(SetupError::OutOfMemory),
            code::STUB_LIBRARY => Self::NoDriver,
            code::NO_DEVICE => Self::NoDevice,
            _ => Self::Driver(number),
        }
    }
}

impl From<SetupError> for CudaError {
    fn from(cause: SetupError) -> Self {
        Self::Setup(cause)
    }
}

impl fmt::Display for CudaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDriver => f.write_str("no CUDA driver is installed"),
            Self::NoDevice => f.write_str("the CUDA driver sees no GPU"),
            Self::WrongOrdinal { ordinal, devices } => {
                write!(f, "there is no CUDA device {ordinal}: the driver sees {devices}")
            }
            Self::BadKernel(code) => write!(f, "cannot load the kernel: CUDA error {code}"),
            Self::ForeignStream => f.write_str("the stream is not one of this device's context"),
            Self::Capturing => f.write_str("the stream is being captured into a graph"),
            Self::Setup(cause) => cause.fmt(f),
            Self::Os(cause) => write!(f, "cannot start the device's thread: {cause}"),
            Self::Driver(code) => write!(f, "the CUDA driver failed with error {code}"),
        }
    }
}

impl error::Error for CudaError {}

/// Why [`enqueue`](crate::CudaStream::enqueue) failed. It prints as its cause does.
///
/// ```
/// # mod postlude { pub use postlude_cuda as cuda; pub use postlude_core::*; }
/// use postlude::stream::StreamError;
/// use postlude::cuda::EnqueueError;
///
/// fn is_worth_retrying<E>(error: &EnqueueError<E>) -> bool {
///     matches!(error, EnqueueError::Stream(StreamError::Full))
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnqueueError<E> {
    /// The stream refused the operation, and the closure was not called.
    Stream(StreamError),
    /// The closure returned this. The outputs hold whatever its work so far leaves in them.
    Closure(E),
}

impl<E: fmt::Display> fmt::Display for EnqueueError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stream(cause) => cause.fmt(f),
            Self::Closure(cause) => cause.fmt(f),
        }
    }
}

/// `E` need not be an `Error`, so that it may be a `Box<dyn Error>`.
impl<E: fmt::Debug + fmt::Display> error::Error for EnqueueError<E> {}

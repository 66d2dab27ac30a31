//! Streams on NVIDIA GPUs. It builds with no CUDA toolkit, and loads the driver at run time.
//!
//! Each operation records a pooled event. An idle worker, or else the [`Device`]'s own thread,
//! queries the oldest event of each busy stream, and posts completions to ordinary mailboxes. The
//! driver never calls back. The `cudarc` that it uses is re-exported under that name.
//!
//! ```no_run
//! # mod postlude { pub use postlude_cuda as cuda; pub mod stream { pub use {postlude_core::stream::*, postlude_std::stream::*}; } }
//! use postlude::stream::Stream;
//! use postlude::stream::Allocate;
//!
//! let device = postlude::cuda::Device::open(0)?;
//! let stream = device.stream(64)?;
//! let (pinned, on_device) = (stream.host_packets(4, 4096)?, stream.device_packets(4, 4096)?);
//!
//! let mut packet = pinned.take()?;
//! packet.write(b"hello")?;
//! let uploading = stream.copy(&packet.share(), on_device.take()?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod device;
#[allow(unsafe_code)]
mod driver;
mod ending;
#[allow(unsafe_code)]
mod enqueue;
mod error;
mod interop;
#[allow(unsafe_code)]
mod kernel;
mod member;
#[allow(unsafe_code)]
mod memory;
mod pace;
mod retired;
#[allow(unsafe_code)]
mod stream;
#[allow(unsafe_code)]
mod view;
mod watcher;

// rustdoc would copy its thousand pages into `postlude`'s.
#[cfg(not(postlude_docs))]
pub use cudarc;
pub use device::{Device, DeviceReport};
pub use error::{CudaError, EnqueueError};
pub use kernel::{Kernel, Launch};
pub use stream::CudaStream;
pub use view::View;

//! Copies and kernels that the CPU performs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{fmt, slice};

use postlude_core::Failure;
use postlude_core::backend::{Engine, Work};
use postlude_core::stream::{MAX_INPUTS, Span, StreamError};

type Body = dyn Fn(&[&[u8]], &mut [u8]) + Send + Sync;

/// A Rust function as a kernel, for the streams of the thread pool and the simulator. If it panics,
/// its stream faults with [`Failure::Panicked`].
///
/// ```
/// # use postlude_std as postlude;
/// use postlude::stream::HostKernel;
///
/// let shout = HostKernel::new(
///     |lens| if let [len] = lens { Some(*len) } else { None },
///     |inputs, output| {
///         output.copy_from_slice(inputs[0]);
///         output.make_ascii_uppercase();
///     },
/// );
/// ```
#[derive(Clone)]
pub struct HostKernel {
    output_len: fn(&[usize]) -> Option<usize>,
    body: Arc<Body>,
}

impl HostKernel {
    /// A kernel that calls `body` with its inputs and its output. At each launch, `output_len`
    /// gets the inputs' lengths, and gives the output's or turns them down.
    pub fn new(
        output_len: fn(&[usize]) -> Option<usize>,
        body: impl Fn(&[&[u8]], &mut [u8]) + Send + Sync + 'static,
    ) -> Self {
        Self { output_len, body: Arc::new(body) }
    }

    /// All that [`Engine::prepare`] has to do for this kind of kernel.
    ///
    /// # Errors
    ///
    /// [`StreamError::WrongInputs`] if the kernel turns the lengths down.
    pub fn prepare(&self, input_lens: &[usize]) -> Result<(Self, usize), StreamError> {
        let len = (self.output_len)(input_lens).ok_or(StreamError::WrongInputs)?;
        Ok((self.clone(), len))
    }
}

impl fmt::Debug for HostKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostKernel").finish_non_exhaustive()
    }
}

/// Does a copy, a fill or a launch on the calling thread.
///
/// # Errors
///
/// [`Failure::Panicked`] if the kernel did.
///
/// # Safety
///
/// The caller is the [`Engine::check`] that was given `work`, and the CPU can reach its spans.
pub unsafe fn perform<E: Engine<Kernel = HostKernel>>(work: &Work<E>) -> Result<(), Failure> {
    // SAFETY: during `check`, the queue keeps each span alive, and nobody writes to an input.
    let read = |span: &Span| unsafe { slice::from_raw_parts(span.as_ptr(), span.len) };
    // SAFETY: the output's packet is exclusive, so it is no input, and nobody else uses it.
    let write = |span: &Span| unsafe { slice::from_raw_parts_mut(span.as_ptr(), span.len) };
    match work {
        Work::Copy { from, to } => write(to).copy_from_slice(read(from)),
        Work::Fill { to, byte } => write(to).fill(*byte),
        Work::Launch { kernel, inputs, output } => {
            let slices: [&[u8]; MAX_INPUTS] =
                std::array::from_fn(|index| inputs.get(index).map_or(&[][..], read));
            let call = || (kernel.body)(&slices[..inputs.len()], write(output));
            if let Err(payload) = catch_unwind(AssertUnwindSafe(call)) {
                crate::incidents::dispose(payload);
                return Err(Failure::Panicked);
            }
        }
        _ => {}
    }
    Ok(())
}

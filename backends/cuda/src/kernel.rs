//! Kernels, loaded from PTX.

use std::ffi::{CString, c_void};
use std::fmt;
use std::sync::Arc;

use postlude_core::stream::{Location, MAX_INPUTS, Span, StreamError};

use crate::driver::{Code, Function, RawStream};
use crate::retired::Retiring;
use crate::{CudaError, Device};

const INVALID_VALUE: u32 = 1;
/// From `CUDA_ERROR_INVALID_IMAGE` to `CUDA_ERROR_JIT_COMPILATION_DISABLED`, less those that are
/// about a context, and `CUDA_ERROR_NOT_FOUND`.
const BAD_KERNEL: [u32; 7] = [200, 209, 218, 221, 222, 223, 500];

/// The shape of one launch, in one dimension.
///
/// ```
/// # mod postlude { pub use postlude_cuda as cuda; }
/// use postlude::cuda::Launch;
///
/// /// A thread for each byte of one input, and as many bytes of output.
/// fn bytewise(lens: &[usize]) -> Option<Launch> {
///     let &[len] = lens else { return None };
///     Some(Launch::new(len.div_ceil(256).try_into().ok()?, 256, len))
/// }
/// assert_eq!(bytewise(&[1000]), Some(Launch::new(4, 256, 1000)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// How many blocks. With none, nothing runs.
    pub blocks: u32,
    /// How many threads in each.
    pub threads: u32,
    /// How many bytes the kernel writes.
    pub output_len: usize,
}

impl Launch {
    /// A launch of this shape.
    pub const fn new(blocks: u32, threads: u32, output_len: usize) -> Self {
        Self { blocks, threads, output_len }
    }
}

/// A kernel on one device. A value is a handle: its clones are the same kernel.
///
/// ```no_run
/// # use postlude_cuda::{Device, Launch};
/// const PTX: &str = ".version 7.0 .target sm_75 .address_size 64
///     .visible .entry idle(.param .u64 output, .param .u64 output_len) { ret; }";
///
/// let one_thread = |lens: &[usize]| lens.is_empty().then_some(Launch::new(1, 1, 0));
/// // SAFETY: it takes an output and no input, and touches nothing.
/// let idle = unsafe { Device::open(0)?.load_kernel(PTX, "idle", one_thread) }?;
/// # Ok::<(), postlude_cuda::CudaError>(())
/// ```
#[derive(Clone)]
pub struct Kernel {
    code: Arc<Loaded>,
    /// Set in the copy that one launch carries.
    launch: Launch,
}

struct Loaded {
    function: Retiring<Function>,
    location: Location,
    shape: fn(&[usize]) -> Option<Launch>,
}

impl Device {
    /// Compiles `ptx` and finds its `entry`. At each launch, `shape` gets the inputs' lengths, and
    /// gives the launch's shape or turns them down.
    ///
    /// # Errors
    ///
    /// [`CudaError::BadKernel`], or what the driver says.
    ///
    /// # Safety
    ///
    /// The entry's parameters are an address and a length in bytes, both 64 bits wide, for each
    /// input and then for the output. For any lengths that `shape` accepts, and any contents, it
    /// reads only those bytes and writes only the output's.
    pub unsafe fn load_kernel(
        &self,
        ptx: &str,
        entry: &str,
        shape: fn(&[usize]) -> Option<Launch>,
    ) -> Result<Kernel, CudaError> {
        let text = |text| CString::new(text).map_err(|_| CudaError::BadKernel(INVALID_VALUE));
        let context = self.own_context()?;
        let function = Function::load(context, &text(ptx)?, &text(entry)?).map_err(|code| {
            if BAD_KERNEL.contains(&code.0) { CudaError::BadKernel(code.0) } else { code.into() }
        })?;
        let (function, location) = (Retiring::new(function, context), context.location());
        let code = Arc::new(Loaded { function, location, shape });
        Ok(Kernel { code, launch: Launch::new(0, 0, 0) })
    }
}

impl Kernel {
    pub(crate) fn prepare(
        &self,
        at: Location,
        lens: &[usize],
    ) -> Result<(Self, usize), StreamError> {
        if at != self.code.location {
            return Err(StreamError::WrongDevice);
        }
        let launch = (self.code.shape)(lens).ok_or(StreamError::WrongInputs)?;
        Ok((Self { code: self.code.clone(), launch }, launch.output_len))
    }

    /// # Safety
    ///
    /// [`prepare`](Self::prepare) made this for these spans, which are on its device, as `stream`
    /// is. They are the stream's to use until it has passed the launch.
    pub(crate) unsafe fn launch(
        &self,
        stream: &RawStream,
        inputs: &[Span],
        output: &Span,
    ) -> Result<(), Code> {
        if self.launch.blocks == 0 {
            return Ok(());
        }
        let mut words = [0_u64; 2 * (MAX_INPUTS + 1)];
        for (pair, span) in words.chunks_exact_mut(2).zip(inputs.iter().chain([output])) {
            pair.copy_from_slice(&[span.address as u64, span.len as u64]);
        }
        let mut parameters = words.each_mut().map(|word| std::ptr::from_mut(word).cast::<c_void>());
        // SAFETY: whoever loaded it vouched for these parameters, in this shape.
        unsafe { stream.launch(&self.code.function, self.launch, &mut parameters) }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.code.location).finish()
    }
}

//! What a program would do with the driver alone.

use std::ffi::{CString, c_void};
use std::sync::{Arc, mpsc};

use postlude::cuda::cudarc::driver::{
    CudaContext, CudaEvent, CudaStream, DriverError, result, sys,
};
use postlude_cuda_tests::PTX;

use crate::{Contender, Outcome, heard};

/// The kernel that does nothing, with a byte for its output.
#[derive(Clone, Copy)]
pub struct Idle(sys::CUfunction, u64);

impl Idle {
    pub fn load(context: &CudaContext) -> Outcome<Self> {
        context.bind_to_thread()?;
        // SAFETY: the PTX is a C string. Its module and the byte are never freed.
        unsafe {
            let module = result::module::load_data(CString::new(PTX)?.as_ptr().cast())?;
            let kernel = result::module::get_function(module, c"do_nothing".into())?;
            Ok(Self(kernel, result::malloc_sync(1)?))
        }
    }

    pub fn launch(self, stream: &CudaStream) -> Result<(), DriverError> {
        let mut output = [self.1, 0];
        let mut parameters = output.each_mut().map(|word| std::ptr::from_mut(word).cast());
        let one = (1, 1, 1);
        // SAFETY: the kernel takes two 64-bit words, and does nothing.
        unsafe { result::launch_kernel(self.0, one, one, 0, stream.cu_stream(), &mut parameters) }
    }
}

struct Plain<F> {
    stream: Arc<CudaStream>,
    kernel: Idle,
    after: F,
}

impl<F: FnMut(&CudaStream) -> Outcome> Contender for Plain<F> {
    fn launch(&mut self) -> Outcome {
        self.kernel.launch(&self.stream)?;
        (self.after)(&self.stream)
    }
}

type Named = (&'static str, Box<dyn Contender>);

/// The first is the spinning synchronise, which the others are compared with.
pub fn contenders(context: &Arc<CudaContext>) -> Outcome<Vec<Named>> {
    fn plain(
        (context, kernel): (&Arc<CudaContext>, Idle),
        after: impl FnMut(&CudaStream) -> Outcome + 'static,
    ) -> Outcome<Box<dyn Contender>> {
        Ok(Box::new(Plain { stream: context.new_stream()?, kernel, after }))
    }

    // With fewer contexts than CPUs, the driver's default is to spin.
    let synchronise = |stream: &CudaStream| {
        // SAFETY: the stream is live.
        unsafe { result::stream::synchronize(stream.cu_stream()) }?;
        heard();
        Ok(())
    };

    let event = context.new_event(None)?;
    let query = move |stream: &CudaStream| {
        event.record(stream)?;
        while !event.try_is_complete()? {}
        heard();
        Ok(())
    };

    extern "C" fn callback(_: *mut c_void) {
        heard();
    }
    let host_function = |stream: &CudaStream| {
        let (stream, nothing) = (stream.cu_stream(), std::ptr::null_mut());
        // SAFETY: the stream is live, and the callback neither unwinds nor calls CUDA.
        Ok(unsafe { result::stream::launch_host_function(stream, callback, nothing) }?)
    };

    let (events, queued) = mpsc::channel::<CudaEvent>();
    std::thread::spawn(move || {
        queued.iter().try_for_each(|event| event.synchronize().map(|()| heard()))
    });
    let event_thread = move |stream: &CudaStream| Ok(events.send(stream.record_event(None)?)?);

    let on = (context, Idle::load(context)?);
    Ok(vec![
        ("`cuStreamSynchronize`, spinning", plain(on, synchronise)?),
        ("one event, queried by the caller", plain(on, query)?),
        ("`cuLaunchHostFunc`", plain(on, host_function)?),
        ("a thread that waits on a new event each time", plain(on, event_thread)?),
    ])
}

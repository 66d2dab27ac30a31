//! What a program would do with the driver alone.

use std::ffi::{CString, c_void};
use std::sync::{Arc, mpsc};

use postlude::cuda::cudarc::driver::{CudaContext, CudaEvent, CudaStream, result, sys};
use postlude_cuda_tests::PTX;

use crate::{Contender, Outcome, heard};

struct Plain<F> {
    stream: Arc<CudaStream>,
    kernel: sys::CUfunction,
    output: [u64; 2],
    after: F,
}

impl<F: FnMut(&CudaStream) -> Outcome> Contender for Plain<F> {
    fn launch(&mut self) -> Outcome {
        let mut parameters = self.output.each_mut().map(|word| std::ptr::from_mut(word).cast());
        let (one, stream) = ((1, 1, 1), self.stream.cu_stream());
        // SAFETY: the kernel takes two 64-bit words, and does nothing.
        unsafe { result::launch_kernel(self.kernel, one, one, 0, stream, &mut parameters) }?;
        (self.after)(&self.stream)
    }
}

type Named = (&'static str, Box<dyn Contender>);

/// The first is the spinning synchronise, which the others are compared with.
pub fn contenders(context: &Arc<CudaContext>) -> Outcome<Vec<Named>> {
    context.bind_to_thread()?;
    // SAFETY: the PTX is a C string, and its module is never unloaded.
    let kernel = unsafe {
        let module = result::module::load_data(CString::new(PTX)?.as_ptr().cast())?;
        result::module::get_function(module, c"do_nothing".into())?
    };
    fn plain(
        (context, kernel): (&Arc<CudaContext>, sys::CUfunction),
        after: impl FnMut(&CudaStream) -> Outcome + 'static,
    ) -> Outcome<Box<dyn Contender>> {
        // SAFETY: nothing reads the byte, which is never freed.
        let output = [unsafe { result::malloc_sync(1) }?, 0];
        Ok(Box::new(Plain { stream: context.new_stream()?, kernel, output, after }))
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

    let on = (context, kernel);
    Ok(vec![
        ("`cuStreamSynchronize`, spinning", plain(on, synchronise)?),
        ("one event, queried by the caller", plain(on, query)?),
        ("`cuLaunchHostFunc`", plain(on, host_function)?),
        ("a thread that waits on a new event each time", plain(on, event_thread)?),
    ])
}

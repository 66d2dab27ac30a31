//! The same with postlude, at its default settings.

use postlude::cuda::{CudaStream, Device, Kernel};
use postlude::stream::{Allocate, InFlight, Stream};
use postlude::{Done, Task, ThreadPool};
use postlude_cuda_tests::{Kernels, NO_INPUTS};

use crate::{Contender, Outcome, WINDOW, heard};

struct Ours<F> {
    stream: CudaStream,
    kernel: Kernel,
    output: Option<InFlight<CudaStream>>,
    after: F,
}

impl<F: FnMut(&CudaStream) -> Outcome> Contender for Ours<F> {
    fn launch(&mut self) -> Outcome {
        let output = self.output.take().ok_or("an earlier launch failed")?;
        self.output = Some(self.stream.launch(&self.kernel, NO_INPUTS, output)?);
        (self.after)(&self.stream)
    }
}

fn ours(
    device: &Device,
    after: impl FnMut(&CudaStream) -> Outcome + 'static,
) -> Outcome<Box<dyn Contender>> {
    let (stream, kernel) = (device.stream(4 * WINDOW as usize)?, Kernels::load(device)?.do_nothing);
    let output = stream.launch(&kernel, NO_INPUTS, stream.device_packets(1, 1)?.take()?)?;
    Ok(Box::new(Ours { stream, kernel, output: Some(output), after }))
}

pub fn contenders(device: &Device) -> Outcome<Vec<(&'static str, Box<dyn Contender>)>> {
    let one_worker = || ThreadPool::builder().workers(1).build();
    let hear = |status: Result<(), _>| status.into_iter().for_each(|()| heard());

    let pool = one_worker()?;
    let inbox = pool.register(2 * WINDOW as usize, move |done: Done<()>| hear(done.result))?;
    let completion = move |stream: &CudaStream| {
        let _running = &pool;
        Ok(stream.notify(inbox.reserve(0, |done| done)?)?)
    };

    let pool = one_worker()?;
    let tasks = pool.register(2 * WINDOW as usize, Task::run)?;
    let closure = move |stream: &CudaStream| {
        let _running = &pool;
        Ok(stream.then(&tasks, hear)?)
    };

    Ok(vec![
        ("postlude, a completion to a handler", ours(device, completion)?),
        ("postlude, a closure", ours(device, closure)?),
    ])
}

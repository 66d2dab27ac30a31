//! The same with postlude, at its default settings. A pool has one worker unless its row says.

use postlude::cuda::{CudaStream, Device};
use postlude::stream::{Allocate, InFlight, Input, Stream};
use postlude::{Done, Task, ThreadPool};
use postlude_cuda_tests::Kernels;

use crate::driver::Idle;
use crate::{Contender, Outcome, WINDOW, heard_from, this_thread};

type Packet = InFlight<CudaStream>;

struct Ours<L, A> {
    stream: CudaStream,
    output: Option<Packet>,
    launch: L,
    after: A,
}

impl<L, A> Contender for Ours<L, A>
where
    L: Fn(&CudaStream, Packet) -> Outcome<Packet>,
    A: Fn(&CudaStream) -> Outcome,
{
    fn launch(&mut self) -> Outcome {
        let output = self.output.take().ok_or("an earlier launch failed")?;
        self.output = Some((self.launch)(&self.stream, output)?);
        (self.after)(&self.stream)
    }
}

fn ours(
    device: &Device,
    launch: impl Fn(&CudaStream, Packet) -> Outcome<Packet> + 'static,
    after: impl Fn(&CudaStream) -> Outcome + 'static,
) -> Outcome<Box<dyn Contender>> {
    let stream = device.stream(4 * WINDOW as usize)?;
    let output = Some(stream.device_packets(1, 1)?.take()?.into());
    Ok(Box::new(Ours { stream, output, launch, after }))
}

fn completion(workers: usize) -> Outcome<impl Fn(&CudaStream) -> Outcome> {
    let pool = ThreadPool::builder().workers(workers).build()?;
    let hear = |finder: Option<usize>| finder.into_iter().for_each(heard_from);
    let inbox = pool.register(2 * WINDOW as usize, hear)?;
    Ok(move |stream: &CudaStream| {
        let _running = &pool;
        // A constructor runs on the thread that finds the work over.
        let note_finder = |done: Done<()>| done.result.ok().map(|()| this_thread());
        Ok(stream.notify(inbox.reserve(0, note_finder)?)?)
    })
}

fn closure() -> Outcome<impl Fn(&CudaStream) -> Outcome> {
    let pool = ThreadPool::builder().workers(1).build()?;
    let tasks = pool.register(2 * WINDOW as usize, Task::run)?;
    Ok(move |stream: &CudaStream| {
        let _running = &pool;
        Ok(stream.then(&tasks, |status| status.into_iter().for_each(|()| heard_from(0)))?)
    })
}

pub fn contenders(device: &Device) -> Outcome<Vec<(&'static str, Box<dyn Contender>)>> {
    let kernel = Kernels::load(device)?.do_nothing;
    let launch =
        move |stream: &CudaStream, output| Ok(stream.launch(&kernel, Input::NONE, output)?);
    let idle = Idle::load(device.context())?;
    let enqueue = move |stream: &CudaStream, output| {
        let [output] = stream.enqueue(Input::NONE, [(output, 0)], |own, _, _| idle.launch(own))?;
        Ok(output)
    };
    Ok(vec![
        ("postlude, a completion to a handler", ours(device, launch.clone(), completion(1)?)?),
        ("the same, on a pool of four", ours(device, launch.clone(), completion(4)?)?),
        ("postlude, a closure", ours(device, launch, closure()?)?),
        ("postlude, `enqueue` and a completion", ours(device, enqueue, completion(1)?)?),
    ])
}

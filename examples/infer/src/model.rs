//! The model, which is one dense layer, and the only code that differs between backends.

use std::array;
use std::sync::Arc;

use cudarc::driver::{CudaFunction, LaunchConfig, PushKernelArg};
use postlude::cuda::{CudaStream, Device};
use postlude::stream::bytemuck::{cast_slice, cast_slice_mut};
use postlude::stream::{Allocate, Buffer, HostStream, InFlight, Input, Stream};
use postlude::{Owned, Shared};

use crate::Outcome;

const FEATURES: usize = 64;
const CLASSES: usize = 24;
const BIAS: f32 = 0.25;

pub type Features = [f32; FEATURES];
pub type Scores = [f32; CLASSES];

/// Numbers between -1 and 1 that stand in for real weights and requests.
pub fn made_up(seed: u64) -> Features {
    array::from_fn(|index| ((seed * 131 + index as u64) as f32).sin())
}

pub fn weights() -> [Features; CLASSES] {
    array::from_fn(|class| made_up(5000 + class as u64))
}

/// Queues the layer over a batch: from rows of features to as many rows of scores.
pub trait Layer<S: Stream>: Send + 'static {
    fn run(&self, on: &S, batch: &mut InFlight<S>, scores: Owned<Buffer>) -> Outcome<InFlight<S>>;
}

fn rows_in(batch: &InFlight<impl Stream>) -> usize {
    batch.len() / size_of::<Features>()
}

/// What every backend must agree with.
pub fn plain_loop(weights: &[Features; CLASSES], features: &Features) -> Scores {
    let mut scores = [BIAS; CLASSES];
    for class in 0..CLASSES {
        for index in 0..FEATURES {
            scores[class] += features[index] * weights[class][index];
        }
    }
    scores.map(|score| score.max(0.0))
}

pub struct OnCpu(pub Arc<[Features; CLASSES]>);

impl<S: HostStream> Layer<S> for OnCpu {
    fn run(&self, on: &S, batch: &mut InFlight<S>, scores: Owned<Buffer>) -> Outcome<InFlight<S>> {
        let (weights, len) = (self.0.clone(), rows_in(batch) * size_of::<Scores>());
        let [scores] = on.enqueue([batch], [(scores, len)], move |[batch], [scores]| {
            let rows = cast_slice::<_, f32>(batch).chunks(FEATURES);
            let pairs = rows.flat_map(|row| weights.iter().map(move |class| row.iter().zip(class)));
            for (score, pairs) in cast_slice_mut::<_, f32>(scores).iter_mut().zip(pairs) {
                *score = pairs.fold(BIAS, |sum, (a, b)| sum + a * b).max(0.0);
            }
            Ok(())
        })?;
        Ok(scores)
    }
}

pub struct OnGpu {
    kernel: CudaFunction,
    weights: Shared<Buffer>,
}

impl OnGpu {
    pub fn load(device: &Device) -> Outcome<Self> {
        let module = device.context().load_module(include_str!("dense.ptx").into())?;
        let (stream, weights) = (device.stream(2)?, weights());
        let mut pinned = stream.host_packets(1, size_of_val(&weights))?.take()?;
        pinned.write(cast_slice(weights.as_flattened()))?;
        let there = stream.device_packets(1, pinned.len())?.take()?;
        let (done, arrival) = postlude::pool(1)?.vacancy()?.reply();
        stream.deliver(stream.copy(&pinned.share(), there)?, done)?;
        let weights = postlude::wait(arrival, crate::LIMIT)??.share();
        Ok(Self { kernel: module.load_function("dense")?, weights })
    }
}

impl Layer<CudaStream> for OnGpu {
    #[allow(unsafe_code)]
    fn run(
        &self,
        on: &CudaStream,
        batch: &mut InFlight<CudaStream>,
        scores: Owned<Buffer>,
    ) -> Outcome<InFlight<CudaStream>> {
        let [rows, depth, columns] = [rows_in(batch), FEATURES, CLASSES].map(|size| size as u32);
        let grid_dim = (columns.div_ceil(16), rows.div_ceil(8), 1);
        let shape = LaunchConfig { grid_dim, block_dim: (16, 8, 1), shared_mem_bytes: 0 };
        let outputs = [(scores, rows as usize * size_of::<Scores>())];
        let inputs: [Input<_>; 2] = [batch.into(), (&self.weights).into()];
        let [scores] = on.enqueue(inputs, outputs, |stream, [batch, weights], [scores]| {
            let mut launch = stream.launch_builder(&self.kernel);
            launch.arg(&batch.address).arg(&weights.address).arg(&scores.address);
            launch.arg(&rows).arg(&depth).arg(&columns).arg(&BIAS);
            // SAFETY: these are the kernel's parameters, and the sizes are those of the packets.
            unsafe { launch.launch(shape) }.map(drop)
        })?;
        Ok(scores)
    }
}

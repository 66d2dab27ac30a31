//! Two streams that pass packets to each other, and now and then fault.
//!
//! They have a runtime of their own, so that their traffic stays out of the round's books.

use fastrand::Rng;
use postlude::backend::Queue;
use postlude::stream::*;
use postlude::{Completion, Failure, Owned};

use crate::faults::Site;

/// Streams of any kind.
pub trait Device: Send + Sync {
    /// Completes `done` with the bytes of its key, inverted.
    fn invert(&self, done: Completion<Owned<Buffer>>, rng: &mut Rng);

    /// Checks its books, once its runtime has shut down.
    fn audit(&self);
}

pub struct Streams<S> {
    copies: S,
    compute: S,
    kernel: HostKernel,
    host: Packets,
    device: Packets,
}

impl<S: Allocate<Kernel = HostKernel>> Streams<S> {
    pub fn new(mut stream: impl FnMut() -> S) -> Self {
        let (copies, compute) = (stream(), stream());
        let (host, device) = (copies.host_packets(6, 8), copies.device_packets(6, 8));
        let kernel = HostKernel::new(
            |lens| {
                Site::KernelLength.maybe_panic_uncounted(16);
                lens.first().copied()
            },
            |inputs, output| {
                Site::Kernel.maybe_panic_uncounted(32);
                output.iter_mut().zip(inputs[0]).for_each(|(to, from)| *to = !from);
            },
        );
        Self { copies, compute, kernel, host: host.unwrap(), device: device.unwrap() }
    }

    fn start(&self, key: u64) -> Result<InFlight<S>, StreamError> {
        let mut data = self.host.take()?;
        data.write(&key.to_le_bytes())?;
        let mut input = self.copies.copy(&data.share(), self.device.take()?)?;
        let mut output = self.compute.launch(&self.kernel, [&mut input], self.device.take()?)?;
        Ok(self.copies.copy(&mut output, self.host.take()?)?)
    }
}

impl<S: Allocate<Kernel = HostKernel>> Device for Streams<S> {
    fn invert(&self, done: Completion<Owned<Buffer>>, rng: &mut Rng) {
        if let Ok(result) = self.start(done.key()) {
            drop(self.copies.deliver(result, done));
        }
        if rng.u8(..) == 0 {
            Queue::abort(if rng.bool() { &self.copies } else { &self.compute }, Failure::Device(1));
        }
    }

    fn audit(&self) {
        let [copies, compute] = [&self.copies, &self.compute].map(Stream::figures);
        assert_eq!((copies.pending, compute.pending), (0, 0), "operations never ended");
        let out = self.host.figures().depth + self.device.figures().depth;
        assert_eq!(out as u64, copies.quarantined + compute.quarantined, "quarantined packets");
    }
}

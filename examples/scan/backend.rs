//! The only part of a scan that knows where the counting is done.

use std::error::Error;

use postlude::ThreadPool;
use postlude::stream::{HostKernel, Stream};
use postlude::threads::ThreadStream;

use crate::entropy;
use crate::pipeline::{DEPTH, PACKETS, TABLE_BYTES};

/// Where a scan copies and counts.
pub struct Backend<S: Stream> {
    pub copies: S,
    /// Packets go to each of these in turn.
    pub counters: Vec<S>,
    /// It writes one or more tables, which add up to the counts of its input.
    pub kernel: S::Kernel,
}

/// A stream keeps one worker busy, so each worker gets one.
pub fn threads(pool: &ThreadPool) -> Result<Backend<ThreadStream>, Box<dyn Error>> {
    let count = |inputs: &[&[u8]], table: &mut [u8]| {
        let mut counts = [0; 256];
        entropy::count_bytes(inputs[0], &mut counts);
        table.copy_from_slice(counts.map(u32::to_le_bytes).as_flattened());
    };
    let counters = (0..pool.workers().min(PACKETS)).map(|_| pool.stream_with(DEPTH, "count"));
    Ok(Backend {
        copies: pool.stream_with(DEPTH, "upload")?,
        counters: counters.collect::<Result<_, _>>()?,
        kernel: HostKernel::new(|lens| (lens.len() == 1).then_some(TABLE_BYTES), count),
    })
}

#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
pub fn cuda(
    device: &postlude::cuda::Device,
) -> Result<Backend<postlude::cuda::CudaStream>, Box<dyn Error>> {
    let shape = |lens: &[usize]| {
        let &[len] = lens else { return None };
        let blocks = len.div_ceil(4096).clamp(1, crate::pipeline::MOST_TABLES);
        Some(postlude::cuda::Launch::new(blocks as u32, 256, blocks * TABLE_BYTES))
    };
    // SAFETY: the kernel takes one input, stays within its length, and in blocks of 256 threads
    // writes one table for each block.
    let kernel = unsafe { device.load_kernel(include_str!("count.ptx"), "count_bytes", shape) }?;
    Ok(Backend { copies: device.stream(DEPTH)?, counters: vec![device.stream(DEPTH)?], kernel })
}

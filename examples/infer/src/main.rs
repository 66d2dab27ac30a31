//! The inner loop of a batching inference server, with a client that checks every answer.
//!
//! ```sh
//! cargo run --release --package infer -- threads
//! cargo run --release --package infer -- cuda
//! ```

mod batcher;
mod model;

use std::error::Error;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use postlude::cuda::Device;
use postlude::{Address, AddressExt, Done, Failure, Group, ThreadPool};

use crate::batcher::{BACKLOG, Request};
use crate::model::{OnCpu, OnGpu, Scores};

const REQUESTS: u64 = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);
const LIMIT: Duration = Duration::from_secs(60);
const DEPTH: usize = 16;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let outcome = match std::env::args().nth(1).as_deref() {
        None | Some("threads") => on_threads(),
        Some("cuda") => on_gpu(),
        Some(_) => Err("usage: infer [threads | cuda]".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("infer: {error}"))
        .map_or(ExitCode::FAILURE, |()| 0.into())
}

fn on_threads() -> Outcome {
    let pool = ThreadPool::builder().build()?;
    let streams = [pool.stream(DEPTH)?, pool.stream(DEPTH)?];
    ask(&pool, &batcher::start(&pool, streams, OnCpu(model::weights().into()))?)?;
    println!("{}", pool.shutdown(LIMIT));
    Ok(())
}

fn on_gpu() -> Outcome {
    let (device, pool) = (Device::open(0)?, ThreadPool::builder().build()?);
    let both = Group::new(&[&pool, &device])?;
    let streams = [device.stream(DEPTH)?, device.stream_with_priority(DEPTH, -1)?];
    ask(&pool, &batcher::start(&pool, streams, OnGpu::load(&device)?)?)?;
    println!("{}", both.shutdown(LIMIT));
    Ok(())
}

/// Keeps as many requests outstanding as the server has room for.
fn ask(pool: &ThreadPool, server: &Address<Request>) -> Outcome {
    let (sender, outcomes) = mpsc::sync_channel(BACKLOG);
    let answers = pool.register(2 * BACKLOG, move |done: Done<Scores>| _ = sender.send(done))?;
    let (weights, mut unasked, mut timed_out) = (model::weights(), 0..REQUESTS, 0);
    for heard in 0..REQUESTS {
        for key in unasked.by_ref().take(if heard == 0 { BACKLOG } else { 1 }) {
            let (done, _) = answers.request(TIMEOUT, key, Done::from)?;
            server.post_timeout(Request { features: model::made_up(key), done }, LIMIT)?;
        }
        match outcomes.recv()? {
            Done { result: Err(Failure::TimedOut), .. } => timed_out += 1,
            Done { key, result, .. } => {
                let expected = model::plain_loop(&weights, &model::made_up(key));
                if !result?.iter().zip(expected).all(|(score, it)| (score - it).abs() < 1e-3) {
                    return Err(format!("the answer to request {key} is wrong").into());
                }
            }
        }
    }
    println!("{} answers agree with a plain loop, and {timed_out} timed out", REQUESTS - timed_out);
    Ok(())
}

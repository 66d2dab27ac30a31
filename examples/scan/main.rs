//! Prints the entropy of files: a small endpoint agent's job, and a tour of the thread pool and
//! of streams.
//!
//! The main thread walks directories and reads files into pooled packets. Streams count them, on
//! the workers or on a GPU. The accumulator in [`entropy`] adds the counts up, and each file's
//! summary comes back as a completion.

mod backend;
#[allow(dead_code, reason = "firmware and the agent count with the rest of it")]
#[path = "../shared/entropy.rs"]
mod entropy;
mod escape;
mod options;
mod output;
mod pipeline;
mod progress;
mod scanner;
mod walk;

use std::error::Error;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use postlude::ThreadPool;
use postlude::stream::Allocate;
// Your own program turns on the feature `timeline`, and has it as `postlude::trace::Timeline`.
use postlude_std::Timeline;

use backend::Backend;
use options::{HELP, Options};
use output::{Output, note};
use pipeline::Pipeline;
use scanner::Scanner;

fn main() -> ExitCode {
    let options = match Options::from_env() {
        Ok(options) => options,
        Err(error) => {
            note(format_args!("{error}; see --help"));
            return ExitCode::from(2);
        }
    };
    run_traced(options).unwrap_or_else(|error| {
        note(error);
        ExitCode::FAILURE
    })
}

fn run_traced(mut options: Options) -> Result<ExitCode, Box<dyn Error>> {
    let Some(path) = options.trace.take().filter(|_| !options.help) else { return run(options) };
    let cannot_write = |cause| format!("cannot write the trace {path:?}: {cause}");
    let timeline = Timeline::create(&path).map_err(cannot_write)?;
    let status = run(options);
    timeline.finish().map_err(cannot_write)?;
    status
}

fn run(mut options: Options) -> Result<ExitCode, Box<dyn Error>> {
    if options.help {
        let _ = io::stdout().write_all(HELP.as_bytes());
        return Ok(ExitCode::SUCCESS);
    }
    let mut enter: fn(&OsStr) -> bool = |_| true;
    if options.paths.is_empty() {
        std::env::set_current_dir(env!("CARGO_MANIFEST_DIR"))
            .map_err(|cause| format!("cannot find postlude's sources: {cause}"))?;
        options.paths.push(PathBuf::from("."));
        enter = |name| name != "target" && name != ".git";
    }

    let mut builder = ThreadPool::builder().name("scan");
    if let Some(workers) = options.workers {
        builder = builder.workers(workers.get());
    }
    let pool = builder.build()?;
    if !options.cuda {
        return scan(&pool, backend::threads(&pool)?, &options, enter);
    }
    #[cfg(feature = "cuda")]
    return {
        let device = postlude::cuda::Device::open(0)?;
        scan(&pool, backend::cuda(&device)?, &options, enter)
    };
    #[cfg(not(feature = "cuda"))]
    Err("this build has no CUDA backend: build it with `--features cuda`".into())
}

fn scan<S: Allocate>(
    pool: &ThreadPool,
    backend: Backend<S>,
    options: &Options,
    enter: fn(&OsStr) -> bool,
) -> Result<ExitCode, Box<dyn Error>> {
    let mut pipeline = Pipeline::new(pool, backend)?;
    let started = Instant::now();
    let mut output = Output::new();
    let outcome = Scanner::new(&mut pipeline, &mut output).scan(&options.paths, enter);
    let totals = output.finish();
    match outcome {
        // Whoever closed the pipe has read all that they wanted.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => return Err(error.into()),
        Ok(()) => {
            let (elapsed, workers) = (started.elapsed(), pool.workers());
            note(format_args!("{totals}, in {elapsed:.2?} (workers: {workers})"));
            pool.wait_idle(Duration::from_secs(5))?;
            note(format_args!("{pipeline}\n{}", pool.snapshot()));
        }
    }
    Ok(if totals.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

//! postlude among other executors and tools, through its public API alone.

#[cfg(target_os = "linux")]
mod calloop;
mod fairness;
mod manual;
mod metrics;
#[cfg(target_os = "linux")]
mod migration;
mod replies;
mod report;
mod room;
mod run;
mod task;
mod timeline;
mod tokio;
mod trace;

use std::time::Duration;

/// For waits that should succeed.
const LIMIT: Duration = Duration::from_secs(60);

type Outcome = Result<(), Box<dyn std::error::Error>>;

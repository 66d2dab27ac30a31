//! A trace hook that writes a timeline for Perfetto.

mod json;
mod writer;

use std::env;
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use postlude_core::trace::{self, Event};
pub use writer::TimelineWriter;

use crate::clock::now;
use crate::fork::Process;

type Writer = TimelineWriter<BufWriter<File>, ThreadId>;

static WRITER: Mutex<Option<Writer>> = Mutex::new(None);
/// In a forked child of this process, the lock may be held for good, and the file is not its own.
static OWNER: OnceLock<Process> = OnceLock::new();

fn writer() -> Option<MutexGuard<'static, Option<Writer>>> {
    let is_ours = OWNER.get_or_init(Process::current).is_current();
    is_ours.then(|| WRITER.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Records the whole program's posts and calls, for as long as it lasts, in a file that
/// [Perfetto](https://ui.perfetto.dev) opens.
///
/// Each thread and each stream has a row, and an arrow leads from each post to its call. Every
/// event takes one lock and is written at once, so the program is slower and the file grows, but
/// memory does not.
///
/// ```no_run
/// # mod postlude { pub use postlude_std as trace; }
/// let timeline = postlude::trace::Timeline::create("run.json")?;
/// // Run the program.
/// timeline.finish()?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping a timeline ends it"]
pub struct Timeline(());

impl Timeline {
    /// Begins one in a new file. It takes the place of any other [trace hook](trace::set_hook).
    ///
    /// # Errors
    ///
    /// The file cannot be made, another timeline has not ended, or this is a forked child of a
    /// process that has had one.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let busy = || io::Error::new(io::ErrorKind::ResourceBusy, "there is a timeline already");
        let mut writer = writer().filter(|writer| writer.is_none()).ok_or_else(busy)?;
        let program = env::args_os().next().unwrap_or_default();
        let title = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
        *writer = Some(Writer::new(BufWriter::new(File::create(path)?), &title));
        trace::set_hook(record);
        Ok(Self(()))
    }

    /// Ends the file. Dropping it does too, but cannot tell of an error.
    ///
    /// # Errors
    ///
    /// The first that there was in writing it.
    pub fn finish(self) -> io::Result<()> {
        // Or its destructor could end the next.
        std::mem::forget(self);
        end()
    }
}

impl Drop for Timeline {
    fn drop(&mut self) {
        let _ = end();
    }
}

fn end() -> io::Result<()> {
    writer().and_then(|mut writer| writer.take()).map_or(Ok(()), Writer::finish)
}

fn record(event: &Event) {
    if let Some(Some(writer)) = writer().as_deref_mut() {
        let thread = thread::current();
        writer.record(event, now(), thread.id(), || thread.name().unwrap_or("thread").into());
    }
}

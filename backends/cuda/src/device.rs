//! One GPU, and its shutdown.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, thread};

use postlude_core::stream::Location;
use postlude_core::{Failure, SetupError};
use postlude_std::backend::{DEFAULT_SHUTDOWN_LIMIT, inside_handler};

use crate::driver::{Context, RawStream, Relaxation};
use crate::ending::Ending;
use crate::retired::free_retired;
use crate::watcher::Watcher;
use crate::{CudaError, CudaStream};

/// How long after the deadline the device's thread is first helped, and then left behind.
const GRACES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];

/// One GPU's context, and the thread that watches its streams. Dropping it shuts it down.
///
/// A forked child's copy is inert. It refuses everything, and never calls the driver.
///
/// ```no_run
/// # mod postlude { pub use postlude_cuda as cuda; }
/// # use std::time::Duration;
/// let device = postlude::cuda::Device::open(0)?;
/// let (copies, compute) = (device.stream(64)?, device.stream(64)?);
/// println!("{}: {:?}", device.name()?, device.shutdown(Duration::from_secs(5)));
/// # Ok::<(), postlude_cuda::CudaError>(())
/// ```
pub struct Device {
    watcher: Arc<Watcher>,
    ending: Arc<Ending>,
    thread: thread::ThreadId,
    /// Last, since the watcher retires the context when it goes.
    last: FreeRetired,
}

/// Frees what has retired when it is dropped, if it holds `true`.
struct FreeRetired(bool);

impl Drop for FreeRetired {
    fn drop(&mut self) {
        if self.0 {
            free_retired();
        }
    }
}

/// How a device's shutdown went. The counts are of all the streams that it has had.
///
/// See [`Device`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceReport {
    /// Whether work was left at the deadline, or the device's thread was stuck then.
    pub timed_out: bool,
    /// Operations that ended in a fault, or at the deadline.
    pub failed: u64,
    /// References to packets that are kept for ever, since the GPU may not have let go of them.
    pub quarantined: u64,
    /// What ruined the context, if anything did.
    pub fault: Option<Failure>,
}

impl Device {
    /// Opens the primary context of the GPU with this number, which CUDA's runtime library uses
    /// too.
    ///
    /// # Errors
    ///
    /// There is no driver, no GPU or none of this number, or the driver or the OS refuses.
    pub fn open(ordinal: usize) -> Result<Self, CudaError> {
        Self::adopt(Context::primary(ordinal)?)
    }

    pub(crate) fn start(context: Context) -> Result<Self, CudaError> {
        let name = format!("postlude-cuda-{}", context.cudarc.ordinal());
        let watcher = Arc::new(Watcher::new(Arc::new(context)));
        let (own, (started, start)) = (watcher.clone(), mpsc::channel());
        let ending = Arc::<Ending>::default();
        let own_ending = ending.clone();
        let run = move || {
            own.let_workers_ask();
            let _ = started.send(Relaxation::begin().map(std::mem::forget));
            let report = own.run();
            // Whoever hears the report may be the one to free the context.
            drop(own);
            own_ending.settle(report);
        };
        let thread = thread::Builder::new().name(name).spawn(run).map_err(CudaError::Os)?;
        let id = watcher.pace.thread.get_or_init(|| thread.thread().clone()).id();
        let device = Self { watcher, ending, thread: id, last: FreeRetired(false) };
        start.recv().unwrap_or(Ok(()))?;
        Ok(device)
    }

    /// Makes a stream that holds up to `depth` operations, with an event for each.
    ///
    /// # Errors
    ///
    /// `depth` is not from 1 to 65,536, the device is shutting down, or the driver refuses.
    pub fn stream(&self, depth: usize) -> Result<CudaStream, CudaError> {
        self.stream_with_priority(depth, 0)
    }

    /// Like [`stream`](Self::stream), with one of CUDA's priorities. The GPU starts the kernels of
    /// a stream with a lower number first, and interrupts none. Zero is the default and the least
    /// urgent. A number beyond the GPU's range, which ends at about -5, counts as the nearest.
    ///
    /// # Errors
    ///
    /// As for `stream`.
    pub fn stream_with_priority(
        &self,
        depth: usize,
        priority: i32,
    ) -> Result<CudaStream, CudaError> {
        CudaStream::new(&self.watcher, RawStream::create(self.own_context()?, priority)?, depth)
    }

    /// Lets this device's streams copy straight to and from `peer`, and returns whether the
    /// hardware can. If not, a [`Link`](postlude_core::stream::Link) goes by way of the host.
    ///
    /// # Errors
    ///
    /// What the driver says.
    pub fn enable_peer(&self, peer: &Self) -> Result<bool, CudaError> {
        let (own, other) = (self.own_context()?, peer.own_context()?);
        let reached = own.location() == other.location() || own.enable_peer(other)?;
        if reached {
            self.watcher.add_peer(other);
        }
        Ok(reached)
    }

    /// How long its thread keeps looking after anything has happened, and an idle worker after a
    /// completion for its pool has been queued. The default is 100 µs.
    ///
    /// After that the thread sleeps: for good if no work is outstanding, and otherwise for an
    /// eighth of the time waited so far, up to 1 ms at a time.
    pub fn set_spin(&self, spin: Duration) {
        self.watcher.pace.set_spin(spin);
    }

    /// The name that the driver gives it.
    ///
    /// # Errors
    ///
    /// What the driver says.
    pub fn name(&self) -> Result<String, CudaError> {
        Ok(self.own_context()?.name()?)
    }

    /// Where its packets say that they are.
    pub fn location(&self) -> Location {
        self.watcher.context.location()
    }

    /// Refuses new work, except from handlers, and waits until nothing is pending on its streams.
    /// What is left after `limit` fails with [`Failure::ShuttingDown`].
    ///
    /// It then frees the pools, streams and kernels that have been dropped. Those that are dropped
    /// later are freed by the next shutdown or allocation, on any device. If work was left, this
    /// device's never are, since the driver would wait for that work. The calling thread's
    /// context stays as it is.
    ///
    /// # Blocking
    ///
    /// From inside a handler it only asks, and returns at once. If a constructor, a waker or a
    /// destructor blocks the device's thread, it returns half a second after `limit`, and says that
    /// it timed out. The rest of that one stream's work fails when the call returns.
    pub fn shutdown(&self, limit: Duration) -> DeviceReport {
        if self.watcher.context.is_inherited() {
            return DeviceReport { timed_out: false, failed: 0, quarantined: 0, fault: None };
        }
        self.watcher.request_shutdown(limit);
        if !self.may_block() {
            return self.watcher.report(false);
        }
        let report = self.ending.wait(limit.saturating_add(GRACES[0]));
        let report = report.unwrap_or_else(|| self.finish_without_the_thread());
        free_retired();
        report
    }

    /// Failing work runs the same kinds of code that the thread is stuck in, so another does it.
    fn finish_without_the_thread(&self) -> DeviceReport {
        let watcher = self.watcher.clone();
        watcher.stop_if(|_| true);
        let helper = thread::Builder::new().name("postlude-cuda-end".into());
        // If there is none to be had, the work fails when the device's own thread is free.
        drop(helper.spawn(move || watcher.fail_what_is_left()));
        self.ending.wait(GRACES[1]).unwrap_or_else(|| {
            self.watcher.context.overrun.store(true, Relaxed);
            self.ending.settle(self.watcher.report(true))
        })
    }

    fn may_block(&self) -> bool {
        let is_caller = || thread::current().id() == self.thread;
        !(self.watcher.context.is_inherited() || inside_handler() || is_caller())
    }

    /// Its context, unless this is a forked child's copy.
    pub(crate) fn own_context(&self) -> Result<&Arc<Context>, SetupError> {
        let context = &self.watcher.context;
        if context.is_inherited() { Err(SetupError::ShuttingDown) } else { Ok(context) }
    }

    pub(crate) fn watcher(&self) -> &Arc<Watcher> {
        &self.watcher
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.shutdown(DEFAULT_SHUTDOWN_LIMIT);
        self.last.0 = self.may_block();
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.location()).finish()
    }
}

//! A forked child's copy of a device, on the double. The one test has this process to itself.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use cuda_double::Double;
use postlude::SetupError;
use postlude::cuda::{CudaError, Device, EnqueueError};
use postlude::stream::{Allocate, InFlight, Stream, StreamError};
use postlude_cuda_tests::Kernels;

const LIMIT: Duration = Duration::from_secs(60);

#[test]
fn a_childs_device_refuses_everything_joins_nothing_and_never_calls_the_driver() {
    let double = Double::start(1);
    let (device, peer) = (Device::open(0).unwrap(), Device::open(1).unwrap());
    let (stream, kernels) = (device.stream(4).unwrap(), Kernels::load(&device).unwrap());
    let (host, there) = (stream.host_packets(1, 8).unwrap(), stream.device_packets(1, 8).unwrap());
    let (from, to) = (host.take().unwrap().share(), there.take().unwrap());
    // This is retired, and not yet freed.
    drop(device.stream(1));
    let default = device.context().default_stream();
    let calls = double.calls("cu");

    // SAFETY: the devices' threads are idle, and the child never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            // SAFETY: it only asks for a signal, which ends a child that hangs.
            unsafe { libc::alarm(20) };
            let is_closed = |error| matches!(error, CudaError::Setup(SetupError::ShuttingDown));
            assert_eq!(stream.copy(&from, to).unwrap_err().reason, StreamError::Closed);
            let refused = stream.enqueue([&from], InFlight::NONE, |_, _, _| Err(())).unwrap_err();
            assert_eq!(refused.reason, EnqueueError::Stream(StreamError::Closed));
            assert_eq!(stream.wait_for_external(&default), Err(StreamError::Closed));
            assert_eq!(stream.host_packets(1, 8).unwrap_err(), StreamError::Closed);
            assert_eq!(there.take().unwrap_err(), StreamError::Closed);
            assert!(device.stream(1).is_err_and(is_closed) && device.name().is_err_and(is_closed));
            assert!(device.enable_peer(&peer).is_err_and(is_closed));
            assert!(Kernels::load(&device).is_err());
            assert!(!device.shutdown(LIMIT).timed_out);
            drop((from, host, there, stream, kernels, device, peer));
            assert_eq!(double.calls("cu"), calls);
        }));
        // SAFETY: it runs none of the parent's exit handlers.
        unsafe { libc::_exit(outcome.is_err().into()) };
    }
    let mut status = -1;
    // SAFETY: the child is ours, and `status` is an integer.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    drop(stream.copy(&from, to).unwrap());
    let report = device.shutdown(LIMIT);
    assert_eq!((report.timed_out, report.failed), (false, 0));
}

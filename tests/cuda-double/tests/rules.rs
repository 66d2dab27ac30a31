//! The double is as strict as it claims, seen through unmodified cudarc.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]
// These calls break the driver's rules on purpose. The double checks each before it touches memory.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::{Arc, mpsc};

use cuda_double::{DEVICE_NAME, Double, code};
use cudarc::driver::sys::{self, CUstreamCaptureMode};
use cudarc::driver::{CudaContext, CudaStream, DriverError, result};

fn stream_on(ordinal: usize) -> Arc<CudaStream> {
    CudaContext::new(ordinal).unwrap().new_stream().unwrap()
}

fn pinned(len: usize) -> &'static mut [u8] {
    let first = unsafe { result::malloc_host(len, sys::CU_MEMHOSTALLOC_PORTABLE) }.unwrap();
    unsafe { std::slice::from_raw_parts_mut(first.cast(), len) }
}

fn on_device(len: usize) -> u64 {
    unsafe { result::malloc_sync(len) }.unwrap()
}

fn fill(stream: &CudaStream, to: u64, byte: u8) {
    unsafe { result::memset_d8_async(to, byte, 1, stream.cu_stream()) }.unwrap();
}

fn first_byte(stream: &CudaStream, from: u64) -> u8 {
    let host = pinned(1);
    unsafe { result::memcpy_dtoh_async(host, from, stream.cu_stream()) }.unwrap();
    stream.synchronize().unwrap();
    host[0]
}

fn code_of<T>(answer: Result<T, DriverError>) -> u32 {
    answer.err().map_or(0, |error| error.0 as u32)
}

#[track_caller]
fn assert_broke(double: &Double, rule: &str) {
    let violations = double.take_violations();
    assert!(matches!(&violations[..], [only] if only.contains(rule)), "{violations:?}");
}

#[test]
fn it_has_two_devices_that_say_what_they_are() {
    let double = Double::start(0);
    assert_eq!(CudaContext::device_count(), Ok(2));
    assert_eq!(CudaContext::new(1).unwrap().name().unwrap(), DEVICE_NAME);
    assert_eq!(code_of(CudaContext::new(2)), code::INVALID_DEVICE);
    assert_eq!(double.live_objects(), 0);
}

#[test]
fn a_copy_does_not_happen_until_someone_asks() {
    let _double = Double::start(0);
    let stream = stream_on(0);
    let (host, device) = (pinned(1), on_device(1));
    host[0] = 1;
    unsafe { result::memcpy_htod_async(device, host, stream.cu_stream()) }.unwrap();
    host[0] = 2;
    assert_eq!(first_byte(&stream, device), 2);
}

#[test]
fn seeds_reorder_streams_unless_an_event_orders_them() {
    let last_writer = |seed, fenced| {
        let _double = Double::start(seed);
        let (first, second) = (stream_on(0), stream_on(0));
        let device = on_device(1);
        fill(&first, device, 1);
        if fenced {
            second.join(&first).unwrap();
        }
        fill(&second, device, 2);
        first.context().synchronize().unwrap();
        first_byte(&first, device)
    };
    let outcomes = |fenced| (0..32).map(|seed| last_writer(seed, fenced)).collect::<BTreeSet<_>>();
    assert_eq!(outcomes(false), BTreeSet::from([1, 2]));
    assert_eq!(outcomes(true), BTreeSet::from([2]));
}

#[test]
fn a_free_under_queued_work_is_caught_and_the_fault_sticks_to_its_context() {
    let double = Double::start(0);
    let (healthy, stream) = (stream_on(1), stream_on(0));
    let device = on_device(1);
    fill(&stream, device, 1);
    let event = stream.record_event(None).unwrap();
    unsafe { result::free_sync(device) }.unwrap();
    assert_eq!(code_of(stream.synchronize()), code::ILLEGAL_ADDRESS);
    assert_eq!(code_of(event.try_is_complete()), code::ILLEGAL_ADDRESS);
    assert_eq!(healthy.synchronize(), Ok(()));
    assert_broke(&double, "use after free");
}

#[test]
fn bad_copies_are_violations() {
    let double = Double::start(0);
    let far = stream_on(1);
    let far_memory = on_device(4);
    let stream = stream_on(0);
    let (raw, device) = (stream.cu_stream(), on_device(4));
    assert!(unsafe { result::memcpy_htod_async(device, pinned(5), raw) }.is_err());
    assert_broke(&double, "out of bounds");
    assert!(unsafe { result::memcpy_htod_async(device, &[0u8; 4], raw) }.is_err());
    assert_broke(&double, "pageable");
    assert!(unsafe { result::memcpy_dtod_async(device, far_memory, 4, raw) }.is_err());
    assert_broke(&double, "was passed as");
    let (here, there) = (stream.context().cu_ctx(), far.context().cu_ctx());
    assert!(unsafe { result::memcpy_peer_async(here, device, there, far_memory, 4, raw) }.is_err());
    assert_broke(&double, "without peer access");
}

#[test]
fn the_context_belongs_to_the_thread() {
    let double = Double::start(0);
    let _stream = stream_on(0);
    let elsewhere = std::thread::spawn(|| code_of(unsafe { result::malloc_sync(1) }));
    assert_eq!(elsewhere.join().unwrap(), code::INVALID_CONTEXT);
    assert_broke(&double, "no live context");
}

#[test]
fn an_event_reads_complete_until_recorded_and_may_not_be_reused_early() {
    let double = Double::start(0);
    let stream = stream_on(0);
    let event = stream.context().new_event(None).unwrap();
    assert_eq!(event.try_is_complete(), Ok(true));
    event.record(&stream).unwrap();
    assert!(event.record(&stream).is_err());
    assert_broke(&double, "reused before it completed");
}

#[test]
fn captured_work_does_not_run_and_a_strict_query_breaks_the_capture() {
    let double = Double::start(0);
    let stream = stream_on(0);
    let (device, event) = (on_device(1), stream.context().new_event(None).unwrap());
    fill(&stream, device, 1);
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    fill(&stream, device, 2);
    assert!(event.try_is_complete().is_err());
    let ended = unsafe { result::stream::end_capture(stream.cu_stream()) };
    assert_eq!(code_of(ended), code::STREAM_CAPTURE_INVALIDATED);
    assert_eq!(first_byte(&stream, device), 1);
    assert_broke(&double, "broke a capture");
}

#[test]
fn a_host_function_may_not_call_the_driver() {
    unsafe extern "C" fn call_driver(sender: *mut c_void) {
        let sender = unsafe { Box::from_raw(sender.cast::<mpsc::Sender<u32>>()) };
        sender.send(code_of(result::device::get_count())).unwrap();
    }
    let _double = Double::start(0);
    let stream = stream_on(0);
    let (sender, receiver) = mpsc::channel::<u32>();
    let sender = Box::into_raw(Box::new(sender)).cast();
    unsafe { result::stream::launch_host_function(stream.cu_stream(), call_driver, sender) }
        .unwrap();
    assert_eq!(receiver.recv(), Ok(code::NOT_PERMITTED));
}

#[test]
fn exactly_the_chosen_call_fails() {
    let double = Double::start(0);
    result::init().unwrap();
    double.fail_call(1, code::UNKNOWN);
    let codes = [(); 3].map(|()| code_of(result::device::get_count()));
    assert_eq!(codes, [0, code::UNKNOWN, 0]);
    assert!(double.stop_failing());
}

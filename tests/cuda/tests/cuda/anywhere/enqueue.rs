//! The application's own work: as an operation, and on streams of its own.

use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig};
use cudarc::driver::sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
use cudarc::driver::{self, DriverError, LaunchConfig, PushKernelArg, result, sys};
use postlude::Failure;
use postlude::cuda::{CudaStream, EnqueueError, View};
use postlude::stream::bytemuck::cast_slice;
use postlude::stream::{Buffer, InFlight, Input, Location, Span, Stream, StreamError};
use postlude_cuda_tests::PTX;
use postlude_stream_conformance::{DEPTH, Ending, Rig};

use crate::bench::Bench;
use crate::rig::CudaRig;

type Packet = InFlight<CudaStream>;
type Outcome = Result<(), Box<dyn Error>>;

fn upload(bench: &Bench<CudaRig>, bytes: &[u8]) -> Packet {
    bench.streams[2].copy(&bench.packet(bytes), bench.device.take().unwrap()).unwrap()
}

fn download(bench: &Bench<CudaRig>, mut packet: Packet) -> Vec<u8> {
    let stream = &bench.streams[2];
    bench.read(stream, stream.copy(&mut packet, bench.host.take().unwrap()).unwrap())
}

fn set(stream: &driver::CudaStream, span: Span, byte: u8) -> Result<(), DriverError> {
    // SAFETY: each caller has the span to write, on this stream.
    unsafe { result::memset_d8_async(span.address as _, byte, span.len, stream.cu_stream()) }
}

/// Calls `closure` with the stream as cudarc knows it.
fn with_own<R>(stream: &CudaStream, closure: impl FnOnce(&Arc<driver::CudaStream>) -> R) -> R {
    let mut result = None;
    let queued = stream.enqueue(Input::NONE, InFlight::NONE, |own, [], []| -> Outcome {
        result = Some(closure(own));
        Ok(())
    });
    queued.unwrap();
    result.unwrap()
}

#[test]
fn what_is_written_on_an_adopted_stream_is_what_another_copies() {
    let bench = Bench::on(CudaRig::start());
    let (device, other) = (&bench.rig.device, &bench.streams[0]);
    for own in [device.context().new_stream().unwrap(), device.context().default_stream()] {
        let adopted = device.adopt_stream(own, DEPTH).unwrap();
        for byte in 0..50 {
            let gate = (byte == 0).then(|| bench.rig.stall(&adopted, Ending::Resume));
            let output = [(bench.device.take().unwrap(), 999)];
            let queued =
                adopted.enqueue(Input::NONE, output, |own, [], [it]| set(own, it, byte + 1));
            let [mut written] = queued.unwrap();
            let back = other.copy(&mut written, bench.host.take().unwrap()).unwrap();
            other.deliver(back, bench.delivery(0)).unwrap();
            gate.into_iter().for_each(|_open| bench.expect_silence());
            assert_eq!(bench.next_packet().bytes().unwrap(), [byte + 1; 999]);
        }
    }
}

#[test]
fn after_an_error_or_a_panic_the_packets_are_held_until_the_work_so_far_is_over() {
    let bench = Bench::on(CudaRig::start());
    let (stream, in_use) = (&bench.streams[0], || bench.device.figures().depth);
    let gate = bench.rig.stall(stream, Ending::Resume);
    let output = || [(bench.device.take().unwrap(), 2)];
    let input = || bench.device.take().unwrap().share();

    let failed = stream.enqueue([&input()], output(), |own, _, [it]| {
        set(own, it, 1).map_or(Ok(()), |()| Err("no"))
    });
    let refused = failed.unwrap_err();
    assert_eq!(refused.reason, EnqueueError::Closure("no"));
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        stream.enqueue([&input()], output(), |own, _, [it]| -> Outcome {
            set(own, it, 2)?;
            resume_unwind(Box::new(7))
        })
    }));
    assert_eq!(panicked.unwrap_err().downcast_ref(), Some(&7));
    bench.expect_silence();
    assert_eq!(in_use(), 4);

    drop(gate);
    assert_eq!(refused.payload.map(|it| download(&bench, it)), [[1, 1]]);
    bench.settle();
    assert_eq!((in_use(), stream.figures().fault), (0, None));
    with_own(stream, |_| ());
}

#[test]
fn a_refusal_does_not_call_the_closure_and_hands_the_outputs_back() {
    let bench = Bench::on(CudaRig::start());
    let stream = &bench.streams[0];
    let never = |_: &_, _, _| -> Result<(), ()> { panic!("it was called") };
    let pageable = postlude::pool(1).unwrap().take(Buffer::from_static(&mut [])).unwrap().share();
    let refused = stream.enqueue([&pageable], [(upload(&bench, b"kept"), 1)], never).unwrap_err();
    assert_eq!(refused.reason, EnqueueError::Stream(StreamError::Unreachable(Location::Host)));

    let gate = bench.rig.stall(stream, Ending::Resume);
    bench.expect_silence();
    while stream.wait_for(stream).is_ok() {}
    let never = |_: &_, _, _| -> Result<(), ()> { panic!("it was called") };
    let refused = stream.enqueue([&bench.packet(b"a")], refused.payload.map(|it| (it, 1)), never);
    let refused = refused.unwrap_err();
    assert_eq!(refused.reason, EnqueueError::Stream(StreamError::Full));
    assert_eq!(refused.payload.map(|it| download(&bench, it)), [b"kept"]);
    drop(gate);
}

#[test]
fn a_closure_that_uses_a_stream_is_refused_and_does_not_hang() {
    let bench = Bench::on(CudaRig::start());
    let [stream, other, _] = &bench.streams;
    let refusals = with_own(stream, |own| {
        [stream.wait_for(stream), other.wait_for(other), other.wait_for_external(own)]
    });
    assert_eq!(refusals, [Err(StreamError::Nested); 3]);
    other.wait_for(stream).unwrap();
    bench.settle();
}

#[test]
fn a_capture_that_a_closure_leaves_open_faults_only_its_stream() {
    let bench = Bench::on(CudaRig::start());
    let stream = &bench.streams[0];
    let mut raw = std::ptr::null_mut();
    let queued =
        stream.enqueue(Input::NONE, [(bench.device.take().unwrap(), 1)], |own, [], [it]| {
            raw = own.cu_stream();
            set(own, it, 1).and_then(|()| own.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL))
        });
    drop(queued.unwrap());
    assert!(stream.wait_for(stream).is_err());
    bench.settle();
    // SAFETY: the stream is live, and capturing. Its empty graph is left to the process's end.
    unsafe { result::stream::end_capture(raw) }.unwrap();
    assert_eq!(
        (stream.figures().fault, bench.device.figures().depth),
        (Some(Failure::Device(907)), 1)
    );
    bench.expect_silence();
}

#[test]
fn views_give_typed_parts_of_device_and_pinned_packets_to_cudarc() {
    let bench = Bench::on(CudaRig::start());
    let module = bench.rig.device.context().load_module(PTX.into()).unwrap();
    let kernel = module.load_function("sum_and_difference").unwrap();
    let (pinned, mut there) = (bench.packet(&[0, 0, 9, 8]), upload(&bench, &[1, 2]));
    let inputs: [Input<_>; 2] = [(&pinned).into(), (&mut there).into()];
    let output = [(upload(&bench, &[7; 8]), 8)];
    let queued = bench.streams[0].enqueue(inputs, output, |own, [a, b], [output]| -> Outcome {
        // SAFETY: the views are used here, on this stream, and only the output's are written.
        unsafe {
            let misaligned = View::<u32>::new(own, output.slice(2..6)?).unwrap_err();
            assert_eq!(misaligned, StreamError::Misaligned { size: 4, align: 4 });
            let parts = [a.slice(2..)?, b, output.slice(..2)?, output.slice(2..4)?];
            let [a, b, mut sum, difference] = parts.map(|it| View::<u8>::new(own, it).unwrap());
            let mut launch = own.launch_builder(&kernel);
            launch.arg(&a).arg(&b).arg(&mut sum).arg(&difference).arg(&2_u32);
            launch.launch(LaunchConfig::for_num_elems(2))?;
            Ok(own.memset_zeros(&mut View::<u16>::new(own, output.slice(4..6)?)?)?)
        }
    });
    assert_eq!(queued.unwrap().map(|it| download(&bench, it)), [[10, 10, 8, 6, 0, 0, 7, 7]]);
}

#[test]
fn a_slice_is_ready_for_the_closure_after_a_join_or_once_cudarc_has_made_a_stream() {
    let bench = Bench::on(CudaRig::start());
    let (device, stream) = (&bench.rig.device, &bench.streams[0]);
    let default = device.context().default_stream();
    let mut slice = default.alloc_zeros::<u8>(4).unwrap();
    let adopted = device.adopt_stream(default.clone(), DEPTH).unwrap();
    for (byte, joins) in [(1, true), (2, false)] {
        assert!(!device.context().is_in_multi_stream_mode(), "cudarc's mode is the program's");
        let _made = (!joins).then(|| device.context().new_stream().unwrap());
        let (gate, mut bytes) =
            (bench.rig.stall(&adopted, Ending::Resume), upload(&bench, &[byte; 4]));
        let written = adopted.enqueue([&mut bytes], InFlight::NONE, |own, [bytes], []| {
            // SAFETY: it is read on the closure's stream.
            own.memcpy_dtod(&unsafe { View::new(own, bytes) }.unwrap(), &mut slice)
        });
        written.unwrap();
        joins.then(|| stream.wait_for_external(&default).unwrap());
        let read = stream.enqueue(Input::NONE, [(upload(&bench, &[9; 4]), 4)], |own, [], [it]| {
            // SAFETY: it is written on the closure's stream.
            own.memcpy_dtod(&slice, &mut unsafe { View::new(own, it) }.unwrap())
        });
        stream.notify(bench.notice(0)).unwrap();
        bench.expect_silence();
        drop(gate);
        bench.next().1.unwrap();
        assert_eq!(read.unwrap().map(|it| download(&bench, it)), [[byte; 4]]);
    }
}

#[test]
fn a_stream_whose_handle_is_kept_reports_after_what_is_queued_on_that_and_outlives_its_own() {
    let bench = Bench::on(CudaRig::start());
    let (device, stream) = (&bench.rig.device, bench.rig.stream());
    let kept = with_own(&stream, Arc::clone);
    let gate = bench.rig.stall(&device.adopt_stream(kept.clone(), DEPTH).unwrap(), Ending::Resume);
    stream.notify(bench.notice(0)).unwrap();
    bench.expect_silence();
    drop((gate, stream));
    bench.next().1.unwrap();
    device.shutdown(crate::bench::LIMIT);
    kept.synchronize().unwrap();
}

#[test]
fn a_completion_comes_after_work_on_the_default_and_the_per_thread_stream() {
    let bench = Bench::on(CudaRig::start());
    let (context, [stalled, stream, _]) = (bench.rig.device.context(), &bench.streams);
    let stalled_own = with_own(stalled, Arc::clone);
    for theirs in [context.default_stream(), context.per_thread_stream()] {
        let gate = bench.rig.stall(stalled, Ending::Resume);
        let mut packet = bench.device.take().unwrap();
        packet.set_len(3).unwrap();
        theirs.join(&stalled_own).and_then(|()| set(&theirs, packet.span(), 5)).unwrap();
        stream.wait_for_external(&theirs).unwrap();
        stream.notify(bench.notice(1)).unwrap();
        let back = stream.copy(&packet.share(), bench.host.take().unwrap()).unwrap();
        bench.expect_silence();
        drop(gate);
        assert!(matches!(bench.next(), (1, Ok(None))));
        assert_eq!(bench.read(stream, back), [5; 3]);
    }
}

#[test]
fn another_threads_per_thread_stream_is_not_waited_for_and_a_capturing_one_is_refused() {
    let bench = Bench::on(CudaRig::start());
    let [stalled, stream, _] = &bench.streams;
    let per_thread = bench.rig.device.context().per_thread_stream();
    let stalled_own = with_own(stalled, Arc::clone);
    let gate = bench.rig.stall(stalled, Ending::Resume);
    per_thread.join(&stalled_own).unwrap();
    std::thread::scope(|scope| scope.spawn(|| stream.wait_for_external(&per_thread)).join())
        .unwrap()
        .unwrap();
    stream.notify(bench.notice(0)).unwrap();
    bench.next().1.unwrap();
    drop(gate);

    per_thread.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    assert_eq!(stream.wait_for_external(&per_thread), Err(StreamError::Capturing));
    // SAFETY: the stream is capturing. Its empty graph is left to the process's end.
    unsafe { result::stream::end_capture(per_thread.cu_stream()) }.unwrap();
}

#[test]
fn a_stream_has_the_priority_that_was_asked_for_or_the_nearest() {
    let rig = CudaRig::start();
    let priority_of = |stream: CudaStream| {
        let mut priority = 99;
        // SAFETY: the stream is live, and the call writes an integer.
        with_own(&stream, |own| unsafe {
            sys::cuStreamGetPriority(own.cu_stream(), &mut priority)
        })
        .result()
        .unwrap();
        priority
    };
    let [urgent, above, below] =
        [-1, 9, i32::MIN].map(|it| priority_of(rig.device.stream_with_priority(1, it).unwrap()));
    assert_eq!([priority_of(rig.stream()), urgent, above], [0, -1, 0]);
    assert!((-99..0).contains(&below), "{below}");
}

#[test]
#[ignore = "the double has no graphs"]
fn a_graph_is_captured_in_one_closure_and_launched_in_another() {
    let bench = Bench::on(CudaRig::start());
    let (stream, mut graph) = (&bench.streams[0], None);
    let [mut a, mut b] = [[5; 2], [3; 2]].map(|it| upload(&bench, &it));
    let outputs = [(); 2].map(|()| (bench.device.take().unwrap(), 2));
    let captured = stream.enqueue([&mut a, &mut b], outputs, |own, inputs, outputs| {
        own.begin_capture(CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        bench.rig.launch_own(own, inputs, outputs)?;
        own.end_capture(sys::CUgraphInstantiate_flags(0)).map(|made| graph = made)
    });
    let mut a = bench.streams[1].copy(&bench.packet(&[50; 2]), a).unwrap();
    let outputs = captured.unwrap().map(|it| (it, 2));
    let launched =
        stream.enqueue([&mut a, &mut b], outputs, |_, _, _| graph.as_ref().unwrap().launch());
    assert_eq!(launched.unwrap().map(|it| download(&bench, it)), [[53; 2], [47; 2]]);
}

#[test]
#[ignore = "the double has no cuBLAS"]
fn cublas_multiplies_packets() {
    let bench = Bench::on(CudaRig::start());
    let stream = &bench.streams[0];
    let blas = with_own(stream, |own| CudaBlas::new(own.clone()).unwrap());
    // In columns: two rows of three, by three rows of one.
    let mut a = upload(&bench, cast_slice(&[1.0_f32, 4.0, 2.0, 5.0, 3.0, 6.0]));
    let mut b = upload(&bench, cast_slice(&[1.0_f32, 10.0, 100.0]));
    let (transa, transb, alpha, beta) = (CUBLAS_OP_N, CUBLAS_OP_N, 1.0_f32, 0.0);
    let shape =
        GemmConfig { transa, transb, m: 2, n: 1, k: 3, alpha, lda: 2, ldb: 3, beta, ldc: 2 };
    let output = [(bench.device.take().unwrap(), 8)];
    let product = stream.enqueue([&mut a, &mut b], output, |own, [a, b], [c]| -> Outcome {
        // SAFETY: the handle is of this stream, and the shape is that of the packets.
        unsafe {
            Ok(blas.gemm(
                shape,
                &View::new(own, a)?,
                &View::new(own, b)?,
                &mut View::new(own, c)?,
            )?)
        }
    });
    assert_eq!(
        product.unwrap().map(|it| download(&bench, it)),
        [cast_slice::<f32, u8>(&[321.0, 654.0])]
    );
}

//! The CUDA rows of docs/migration.md. `enqueue.rs` has those for cuBLAS, graphs and the per-thread
//! stream.

use std::error::Error;
use std::sync::mpsc;

use postlude::Failure;
use postlude::stream::Stream;
use postlude_stream_conformance::{DEPTH, Ending, Rig};

use crate::bench::{Bench, LIMIT};
use crate::rig::CudaRig;

type Outcome = Result<(), Box<dyn Error>>;

#[test]
fn copies_and_a_memset_are_in_order_and_keep_a_buffer_that_was_dropped() -> Outcome {
    let bench = Bench::on(CudaRig::start());
    let (first, urgent) = (&bench.streams[0], bench.rig.device.stream_with_priority(DEPTH, -1)?);
    let gate = bench.rig.stall(first, Ending::Resume);

    let there = first.copy(&bench.packet(b"abcdef"), bench.device.take()?)?;
    let there = first.copy_range(&bench.packet(b"-XY-"), 1..3, there, 2)?;
    let mut there = first.fill(there, 5.., b'!')?;
    let back = urgent.copy(&mut there, bench.host.take()?)?;
    assert_eq!(bench.host.figures().depth, 3);
    drop(gate);

    assert_eq!(bench.read(&urgent, back), b"abXYe!");
    bench.until("the buffers to be freed", || bench.host.figures().depth == 0);
    Ok(())
}

#[test]
fn a_host_function_follows_the_events_that_were_waited_for_and_holds_up_nothing() -> Outcome {
    let bench = Bench::on(CudaRig::start());
    let [stalled, stream, _] = &bench.streams;
    let gate = bench.rig.stall(stalled, Ending::Resume);
    stream.wait_for(stalled)?;
    stream.wait_for_external(&bench.rig.device.context().default_stream())?;

    let (tell, told) = mpsc::channel();
    let more = Box::new((stream.clone(), bench.notice(1)));
    stream.then(&bench.tasks, move |status| {
        more.0.notify(more.1).unwrap();
        tell.send(status).unwrap();
    })?;
    bench.expect_silence();
    assert!(told.try_recv().is_err());
    drop(gate);

    // Nothing runs the closure meanwhile.
    let (done, synchronized) = postlude::pool(1)?.vacancy()?.reply();
    stream.notify(done)?;
    assert_eq!((postlude::wait(synchronized, LIMIT)?, told.try_recv().ok()), (Ok(()), None));
    assert_eq!((bench.next().0, told.try_recv()?), (1, Ok(())));
    Ok(())
}

#[test]
fn a_sticky_fault_fails_each_unfinished_completion_once() -> Outcome {
    let bench = Bench::on(CudaRig::start());
    let [faulty, follower, _] = &bench.streams;
    let gate = bench.rig.stall(faulty, Ending::Fault);
    faulty.notify(bench.notice(0))?;
    follower.wait_for(faulty)?;
    follower.notify(bench.notice(1))?;
    drop(gate);
    for _ in 0..2 {
        assert!(matches!(bench.next().1, Err(Failure::Device(_))));
    }
    bench.settle();
    Ok(())
}

//! Closures as operations, on the pool and the simulator alike.

use std::sync::mpsc;

use postlude::stream::{Allocate, HostStream, InFlight, Input, Location, Stream, StreamError};
use postlude::{Failure, Sim};
use postlude_stream_conformance::{Ending, Rig};

use crate::bench::Bench;
use crate::sim::SimRig;
use crate::threads::PoolRig;

macro_rules! on_both {
    ($($case:ident)*) => {$(
        #[test]
        fn $case() {
            cases::$case(&Bench::on(SimRig::start()));
            cases::$case(&Bench::on(PoolRig::start()));
        }
    )*};
}

on_both! {
    a_closure_takes_four_packets_of_each_kind_and_sees_what_its_outputs_held
    a_closure_that_fails_or_panics_faults_its_stream_and_the_next_is_dropped_uncalled
    a_refused_closure_comes_back_with_its_outputs
    a_closure_may_queue_more_on_its_own_stream
}

mod cases {
    use super::*;

    pub fn a_closure_takes_four_packets_of_each_kind_and_sees_what_its_outputs_held(
        bench: &Bench<impl Rig<Stream: HostStream>>,
    ) {
        let stream = &bench.streams[0];
        let gate = bench.rig.stall(stream, Ending::Resume);
        let mut inputs = [1, 2, 3, 4]
            .map(|it| stream.copy(&bench.packet(&[it]), bench.device.take().unwrap()).unwrap());
        let outputs = [10, 20, 30, 40].map(|it| {
            let mut packet = bench.host.take().unwrap();
            packet.write(&[it, it]).unwrap();
            (packet, 1)
        });
        let add = |inputs: [&[u8]; 4], outputs: [&mut [u8]; 4]| {
            inputs.iter().zip(outputs).for_each(|(input, output)| output[0] += input[0]);
            Ok(())
        };
        let once = stream.enqueue(inputs.each_mut(), outputs, add).unwrap();
        let twice = stream.enqueue(inputs.each_mut(), once.map(|it| (it, 1)), add).unwrap();
        // With all eight handles gone, one operation keeps every packet.
        let scratch = [(); 4].map(|()| (bench.device.take().unwrap(), 1));
        drop((stream.enqueue(inputs.each_mut(), scratch, add).unwrap(), inputs));
        assert_eq!(bench.device.figures().depth, 8);
        drop(gate);
        assert_eq!(twice.map(|it| bench.read(stream, it)), [[12], [24], [36], [48]]);
        bench.settle();
        assert_eq!((bench.host.figures().depth, bench.device.figures().depth), (0, 0));
    }

    pub fn a_closure_that_fails_or_panics_faults_its_stream_and_the_next_is_dropped_uncalled(
        bench: &Bench<impl Rig<Stream: HostStream>>,
    ) {
        for (stream, failure) in bench.streams.iter().zip([Failure::Code(7), Failure::Panicked]) {
            let gate = bench.rig.stall(stream, Ending::Resume);
            let output = [(bench.device.take().unwrap(), 1)];
            let failing =
                stream.enqueue([&bench.packet(b"a")], output, move |_, _| match failure {
                    Failure::Panicked => std::panic::resume_unwind(Box::new(())),
                    other => Err(other),
                });
            let [output] = failing.unwrap();
            let never = bench.notice(1);
            let complete = |[]: [&[u8]; 0], []: [&mut [u8]; 0]| {
                never.complete(());
                Ok(())
            };
            stream.enqueue(Input::NONE, InFlight::NONE, complete).unwrap();
            stream.deliver(output, bench.delivery(2)).unwrap();
            drop(gate);
            let heard = [(); 2].map(|()| bench.next()).map(|(key, result)| (key, result.err()));
            assert_eq!(heard, [(1, Some(Failure::Abandoned)), (2, Some(failure))]);
            assert_eq!(stream.figures().quarantined, 2);
        }
        assert_eq!((bench.host.figures().depth, bench.device.figures().depth), (2, 2));
    }

    pub fn a_refused_closure_comes_back_with_its_outputs(
        bench: &Bench<impl Rig<Stream: HostStream>>,
    ) {
        let [full, free, _] = &bench.streams;
        let gate = bench.rig.stall(full, Ending::Resume);
        bench.expect_silence();
        while full.wait_for(full).is_ok() {}
        let (sender, called) = mpsc::channel();
        let output = [(bench.host.take().unwrap(), 3)];
        let refused = full.enqueue(Input::NONE, output, move |[], [output]| {
            output.fill(b'x');
            sender.send(()).map_err(|_| Failure::Abandoned)
        });
        let refused = refused.unwrap_err();
        assert_eq!(
            (refused.reason, called.try_recv()),
            (StreamError::Full, Err(mpsc::TryRecvError::Empty))
        );
        let (output, closure) = refused.payload;
        let [output] = free.enqueue(Input::NONE, output, closure).unwrap();
        assert_eq!((bench.read(free, output), called.iter().count()), (b"xxx".into(), 1));
        drop(gate);
    }

    pub fn a_closure_may_queue_more_on_its_own_stream(bench: &Bench<impl Rig<Stream: HostStream>>) {
        let own = Box::new((bench.streams[0].clone(), bench.notice(5)));
        let queued = bench.streams[0].enqueue(Input::NONE, InFlight::NONE, move |[], []| {
            own.0.notify(own.1).map_err(|_| Failure::Abandoned)
        });
        queued.unwrap();
        assert!(matches!(bench.next(), (5, Ok(None))));
    }
}

#[test]
fn another_devices_packet_is_out_of_reach_and_so_is_the_hosts_for_a_fill() {
    let sim = Sim::new();
    let (near, far) = (sim.stream(4).unwrap(), sim.stream_on(1, 4).unwrap());
    let packet = far.device_packets(1, 1).unwrap().take().unwrap();
    let unreachable = StreamError::Unreachable(packet.location());
    let refused = near.enqueue(Input::NONE, [(packet, 1)], |_, _| Ok(())).unwrap_err();
    assert_eq!(refused.reason, unreachable);
    let ([(packet, _)], _) = refused.payload;
    let refused = near.enqueue([&packet.share()], InFlight::NONE, |_, _| Ok(())).unwrap_err();
    assert_eq!(refused.reason, unreachable);
    let refused = near.fill(near.host_packets(1, 1).unwrap().take().unwrap(), 0..1, 0).unwrap_err();
    assert_eq!(refused.reason, StreamError::Unreachable(Location::Host));
    assert_eq!((near.figures().accepted, near.figures().refused), (0, 3));
}

use std::time::Duration;

use postlude::backend::Engine;
use postlude::sim::SimStream;
use postlude::stream::{
    Allocate, HostKernel, HostStream, InFlight, Input, Link, Stream, StreamError,
};
use postlude::{Failure, RefusedExt, Sim};
use postlude_stream_conformance::{DEPTH, Ending, Gate, Rig};

use crate::bench::{Bench, LIMIT};

pub struct SimRig(Sim);

impl SimRig {
    pub fn start() -> Self {
        Self(Sim::new())
    }
}

impl Rig for SimRig {
    type Stream = SimStream;

    fn stream(&self) -> SimStream {
        self.0.stream(DEPTH).unwrap()
    }

    fn adder(&self) -> Option<HostKernel> {
        Some(crate::adder())
    }

    fn sum_and_difference(
        &self,
        stream: &SimStream,
        inputs: [Input<'_, SimStream>; 2],
        outputs: [(InFlight<SimStream>, usize); 2],
    ) -> Option<Result<[InFlight<SimStream>; 2], StreamError>> {
        Some(stream.enqueue(inputs, outputs, crate::sum_and_difference).drop_payload())
    }

    fn stall(&self, stream: &SimStream, ending: Ending) -> Gate {
        let stream = stream.clone();
        stream.pause();
        Gate::new(move || match ending {
            Ending::Resume => stream.resume(),
            Ending::Fault => stream.fault(Failure::Device(700)),
        })
    }

    fn turn(&self) {
        self.0.run_until_idle();
    }
}

postlude_stream_conformance::tests!(SimRig::start());

#[test]
fn a_step_finishes_exactly_one_operation() {
    let bench = Bench::on(SimRig::start());
    let stream = &bench.streams[0];
    stream.pause();
    (0..3).for_each(|key| stream.notify(bench.notice(key)).unwrap());
    for key in 0..3 {
        bench.expect_silence();
        assert!(stream.step());
        assert_eq!(bench.next().0, key);
    }
    assert!(!stream.step());
}

#[test]
fn a_link_between_two_devices_goes_by_way_of_the_host() {
    let bench = Bench::on(SimRig::start());
    let (near, far) = (&bench.streams[0], bench.rig.0.stream_on(1, DEPTH).unwrap());
    let arrivals = far.device_packets(1, 8).unwrap();
    let mut packet = near.copy(&bench.packet(b"abc"), bench.device.take().unwrap()).unwrap();
    let direct = far.copy(&mut packet, arrivals.take().unwrap()).map_err(StreamError::from);
    assert_eq!(direct.unwrap_err(), StreamError::Unreachable(near.location()));

    let link = Link::new(near.clone(), far.clone(), arrivals, bench.host.clone());
    link.send(packet, bench.delivery(0)).unwrap();
    let arrived = bench.next_packet();
    assert_eq!((arrived.location(), arrived.bytes()), (far.location(), None));
    assert_eq!((bench.host.figures().depth, bench.device.figures().depth), (0, 0));

    let refused = link.send(bench.device.take().unwrap(), bench.delivery(1)).unwrap_err();
    assert_eq!(refused.reason, StreamError::NoPacket);
    refused.payload.1.cancel();
    let back = far.copy(&arrived.share(), bench.host.take().unwrap()).unwrap();
    assert_eq!(bench.read(&far, back), b"abc");
}

#[test]
fn shutdown_fails_what_a_paused_stream_still_holds() {
    let sim = Sim::new();
    let (stream, replies) = (sim.stream(1).unwrap(), postlude::pool(1).unwrap());
    let (done, outcome) = replies.vacancy().unwrap().reply();
    stream.pause();
    stream.notify(done).unwrap();
    drop(stream);
    sim.shutdown(Duration::from_secs(1));
    assert_eq!(postlude::wait(outcome, LIMIT), Ok(Err(Failure::ShuttingDown)));
}

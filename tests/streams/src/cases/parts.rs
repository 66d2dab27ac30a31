//! Parts of packets, and the application's own work.

use std::ops::Range;

use postlude::backend::Engine;
use postlude::stream::{InFlight, Stream, StreamError};

use super::{in_use, take};
use crate::bench::{Bench, PACKET_BYTES};
use crate::{Ending, Rig};

fn download<R: Rig>(bench: &Bench<R>, on: &R::Stream, packet: &mut InFlight<R::Stream>) -> Vec<u8> {
    bench.read(on, on.copy(packet, take(&bench.host)).unwrap())
}

pub fn ranges_are_gathered_into_one_packet_and_scattered_from_it<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [first, second, _], host, device, rig, .. } = bench;
    let gate = rig.stall(first, Ending::Resume);
    let batch = first.copy(&bench.packet(b"......"), take(device)).unwrap();
    let batch = second.copy_range(&bench.packet(b"0123456"), 2..5, batch, 1).unwrap();
    assert_eq!(batch.len(), 6);
    let batch = first.copy_range(&bench.packet(b"xyz"), .., batch, 5).unwrap();
    let mut batch = second.copy_range(&bench.packet(b"none"), 4.., batch, 8).unwrap();
    assert_eq!(batch.len(), 8);
    let mut reply = take(host);
    reply.write(b"<<<<<<").unwrap();
    let reply = second.copy_range(&mut batch, 3..=5, reply, 2).unwrap();
    drop(gate);
    assert_eq!(bench.read(second, reply), b"<<4.x<");
    assert_eq!(download(bench, first, &mut batch), b".234.xyz");
}

pub fn a_bad_range_is_refused_with_the_packet<R: Rig>(bench: &Bench<R>) {
    let (stream, from) = (&bench.streams[0], bench.packet(b"abcd"));
    let too_small = |needed| StreamError::TooSmall { needed, capacity: PACKET_BYTES };
    let out_of_range =
        |start, end| (Range { start, end }, 0, StreamError::OutOfRange { start, end, len: 4 });
    let mut to = take(&bench.device);
    for (range, at, error) in [
        out_of_range(2, 5),
        out_of_range(3, 2),
        out_of_range(5, 5),
        out_of_range(0, usize::MAX),
        (0..4, PACKET_BYTES - 3, too_small(PACKET_BYTES + 1)),
        (0..0, PACKET_BYTES + 1, too_small(PACKET_BYTES + 1)),
        (0..4, usize::MAX - 1, too_small(usize::MAX)),
    ] {
        let refused = stream.copy_range(&from, range, to, at).unwrap_err();
        assert_eq!((refused.reason, refused.payload.len()), (error, 0));
        to = refused.payload;
    }
    assert_eq!((stream.figures().accepted, stream.figures().refused), (0, 7));
    let mut last = stream.copy_range(&from, .., to, PACKET_BYTES - 4).unwrap();
    assert!(download(bench, stream, &mut last).ends_with(b"abcd"));
}

pub fn a_fill_sets_its_range_and_no_more_or_is_unsupported<R: Rig>(bench: &Bench<R>) {
    let [first, second, _] = &bench.streams;
    let gate = bench.rig.stall(first, Ending::Resume);
    let packet = first.copy(&bench.packet(b"abcdef"), take(&bench.device)).unwrap();
    let mut packet = match second.fill(packet, 1..3, b'-') {
        Ok(packet) => packet,
        Err(refused) => {
            return assert_eq!(
                (refused.reason, second.can_fill()),
                (StreamError::Unsupported, false)
            );
        }
    };
    for (range, byte) in [(5..8, b'+'), (4..4, b'!')] {
        packet = second.fill(packet, range, byte).unwrap();
    }
    let refused = second.fill(packet, 0..PACKET_BYTES + 1, 0).unwrap_err();
    assert!(matches!(refused.reason, StreamError::TooSmall { .. }));
    let refused = second.fill(refused.payload, Range { start: 2, end: 1 }, 0).unwrap_err();
    assert!(matches!(refused.reason, StreamError::OutOfRange { .. }));
    let mut packet = second.fill(refused.payload, 7.., b'=').unwrap();
    drop(gate);
    assert_eq!(download(bench, second, &mut packet), b"a--de++=");
}

pub fn own_work_is_ordered_across_streams_and_holds_its_packets<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [copies, compute, _], host, device, rig, .. } = bench;
    copies
        .deliver(copies.copy(&bench.packet(&[1, 2, 3]), take(device)).unwrap(), bench.delivery(0))
        .unwrap();
    let shared = bench.next_packet().share();
    let gate = rig.stall(copies, Ending::Resume);
    let mut late = copies.copy(&bench.packet(&[10, 20, 30]), take(device)).unwrap();
    let overwritten = copies.copy(&bench.packet(b"junk"), take(device)).unwrap();
    let (inputs, outputs) =
        ([(&mut late).into(), (&shared).into()], [(take(device).into(), 3), (overwritten, 3)]);
    let Some(queued) = rig.sum_and_difference(compute, inputs, outputs) else { return };
    let [sum, mut difference] = queued.unwrap();
    // This write waits for the read, and this read for the write.
    drop((copies.copy(&bench.packet(&[0; 3]), late).unwrap(), shared, sum));
    let back = copies.copy(&mut difference, take(host)).unwrap();
    copies.deliver(back, bench.delivery(0)).unwrap();
    drop(difference);
    bench.expect_silence();
    assert_eq!(in_use(device), 4);

    drop(gate);
    assert_eq!(bench.next_packet().bytes().unwrap(), [9, 18, 27]);
    bench.settle();
    assert_eq!((in_use(host), in_use(device)), (0, 0));

    let [mut a, mut b] =
        [[200; 2], [100; 2]].map(|it| copies.copy(&bench.packet(&it), take(device)).unwrap());
    let mut queue = |lens: [usize; 2]| {
        let outputs = lens.map(|len| (take(device).into(), len));
        rig.sum_and_difference(compute, [(&mut a).into(), (&mut b).into()], outputs).unwrap()
    };
    assert!(matches!(queue([2, PACKET_BYTES + 1]), Err(StreamError::TooSmall { .. })));
    let results = queue([2, 2]).unwrap().map(|mut result| download(bench, copies, &mut result));
    assert_eq!(results, [[44; 2], [100; 2]]);
}

pub fn a_fault_quarantines_the_packets_of_own_work<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [stream, ..], device, rig, .. } = bench;
    let gate = rig.stall(stream, Ending::Fault);
    let (shared, mut in_flight) = (take(device).share(), InFlight::from(take(device)));
    let outputs = [(); 2].map(|()| (take(device).into(), 0));
    let queued =
        rig.sum_and_difference(stream, [(&shared).into(), (&mut in_flight).into()], outputs);
    let Some(queued) = queued else { return };
    let [sum, dropped_late] = queued.unwrap();
    stream.deliver(sum, bench.delivery(0)).unwrap();
    drop((shared, in_flight, gate));
    bench.next().1.unwrap_err();
    bench.settle();
    drop(dropped_late);
    assert_eq!(in_use(device), 4);
}

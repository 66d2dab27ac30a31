//! The cases. Each panics if its claim does not hold.

mod parts;

use std::sync::mpsc;

pub use parts::*;
use postlude::backend::Engine;
use postlude::stream::{Allocate, Buffer, InFlight, Link, Packets, Stream, StreamError};
use postlude::{Owned, Reply};

use crate::bench::{Bench, PACKET_BYTES};
use crate::{DEPTH, Ending, Rig};

fn in_use(packets: &Packets) -> usize {
    packets.figures().depth
}

fn take(packets: &Packets) -> Owned<Buffer> {
    packets.take().unwrap()
}

fn sum(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().zip(b).map(|(a, b)| a.wrapping_add(*b)).collect()
}

pub fn a_chain_is_queued_whole_and_gives_the_right_bytes<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [stream, ..], host, device, rig, .. } = bench;
    for len in [0, 1, 257, PACKET_BYTES] {
        let mut expected: Vec<u8> = (0..len).map(|index| (index * 7 + 3) as u8).collect();
        let gate = rig.stall(stream, Ending::Resume);
        let mut there = stream.copy(&bench.packet(&expected), take(device)).unwrap();
        assert_eq!((there.len(), there.location()), (len, stream.location()));
        if let Some(adder) = rig.adder() {
            let mut twin = stream.copy(&mut there, take(device)).unwrap();
            there = stream.launch(&adder, [&mut there, &mut twin], take(device)).unwrap();
            expected = sum(&expected, &expected);
        }
        let back = stream.copy(&mut there, take(host)).unwrap();
        drop((there, gate));
        assert_eq!(bench.read(stream, back), expected);
    }
    bench.settle();
    assert_eq!((in_use(host), in_use(device)), (0, 0));
}

pub fn completions_come_in_order_and_once<R: Rig>(bench: &Bench<R>) {
    let (stream, packet) = (&bench.streams[0], bench.packet(b"work"));
    for burst in 0..20 {
        let keys = burst * 10..burst * 10 + 10;
        for key in keys.clone() {
            if key % 3 == 0 {
                drop(stream.copy(&packet, take(&bench.device)).unwrap());
            }
            stream.notify(bench.notice(key)).unwrap();
        }
        for key in keys {
            assert!(matches!(bench.next(), (heard, Ok(None)) if heard == key));
        }
    }
    bench.settle();
    let figures = stream.figures();
    assert_eq!(
        (figures.accepted, figures.failed, figures.refused, figures.fault),
        (267, 0, 0, None)
    );
}

pub fn a_packet_is_delivered_only_after_its_copy_with_its_source_released<R: Rig>(
    bench: &Bench<R>,
) {
    let Bench { streams: [stream, ..], host, device, rig, .. } = bench;
    let gate = rig.stall(stream, Ending::Resume);
    let there = stream.copy(&bench.packet(b"abc"), take(device)).unwrap();
    stream.deliver(there, bench.delivery(0)).unwrap();
    bench.expect_silence();
    assert_eq!(in_use(host), 1);

    drop(gate);
    let arrived = bench.next_packet();
    assert_eq!((arrived.len(), arrived.location(), in_use(host)), (3, stream.location(), 0));
    assert_eq!(bench.read(stream, stream.copy(&arrived.share(), take(host)).unwrap()), b"abc");
}

pub fn a_slow_stream_does_not_delay_another<R: Rig>(bench: &Bench<R>) {
    let [slow, quick, _] = &bench.streams;
    let gate = bench.rig.stall(slow, Ending::Resume);
    slow.notify(bench.notice(1)).unwrap();
    drop(quick.copy(&bench.packet(b"abc"), take(&bench.device)).unwrap());
    quick.notify(bench.notice(2)).unwrap();
    assert_eq!(bench.next().0, 2);
    drop(gate);
    assert_eq!(bench.next().0, 1);
}

pub fn a_packet_read_by_two_streams_is_kept_until_both_have_finished<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [first, second, _], host, device, rig, .. } = bench;
    let packet = bench.packet(b"shared");
    let gates = [first, second].map(|stream| {
        let gate = rig.stall(stream, Ending::Resume);
        stream.deliver(stream.copy(&packet, take(device)).unwrap(), bench.delivery(0)).unwrap();
        gate
    });
    drop(packet);
    for (gate, left) in gates.into_iter().zip([1, 0]) {
        drop(gate);
        bench.next_packet();
        assert_eq!(in_use(host), left);
    }
}

pub fn a_dropped_handle_or_future_keeps_its_packet_until_the_copy_ends<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [stream, ..], host, device, rig, .. } = bench;
    let (packet, replies) = (bench.packet(b"abc"), postlude::pool::<Reply<_>>(1).unwrap());
    let gate = rig.stall(stream, Ending::Resume);
    drop(stream.copy(&packet, take(device)).unwrap());
    let (done, future) = replies.vacancy().unwrap().reply();
    stream.deliver(stream.copy(&packet, take(device)).unwrap(), done).unwrap();
    drop((packet, future));
    bench.expect_silence();
    assert_eq!((in_use(host), in_use(device)), (1, 2));

    drop(gate);
    bench.settle();
    assert_eq!((in_use(host), in_use(device), replies.figures().discarded), (0, 0, 1));
}

pub fn a_handle_used_on_another_stream_waits_for_its_writer<R: Rig>(bench: &Bench<R>) {
    let [writer, reader, _] = &bench.streams;
    let gate = bench.rig.stall(writer, Ending::Resume);
    let mut there = writer.copy(&bench.packet(b"late"), take(&bench.device)).unwrap();
    let back = reader.copy(&mut there, take(&bench.host)).unwrap();
    reader.deliver(back, bench.delivery(0)).unwrap();
    // This write in turn waits for the read.
    drop(writer.copy(&bench.packet(b"junk"), there).unwrap());
    bench.expect_silence();
    drop(gate);
    assert_eq!(bench.next_packet().bytes().unwrap(), b"late");
}

pub fn a_stream_can_wait_for_another<R: Rig>(bench: &Bench<R>) {
    let [ahead, behind, _] = &bench.streams;
    let gate = bench.rig.stall(ahead, Ending::Resume);
    behind.wait_for(behind).and(behind.wait_for(ahead)).and(ahead.wait_for(behind)).unwrap();
    behind.notify(bench.notice(7)).unwrap();
    bench.expect_silence();
    drop(gate);
    assert!(matches!(bench.next(), (7, Ok(None))));
    bench.settle();
}

pub fn a_closure_does_not_stall_the_stream_and_is_pending_until_it_returns<R: Rig>(
    bench: &Bench<R>,
) {
    let Bench { streams: [stream, ..], tasks, .. } = bench;
    let captured = Box::new((stream.clone(), bench.notice(2)));
    let follow_up = move |status| {
        let (stream, done) = *captured;
        assert_eq!((status, stream.figures().pending), (Ok(()), 1));
        stream.notify(done).unwrap();
    };
    stream.then(tasks, follow_up).unwrap();
    drop(stream.copy(&bench.packet(b"abc"), take(&bench.device)).unwrap());
    bench.watch("the copy after the closure", || stream.figures().pending == 1);
    assert_eq!(in_use(&bench.device), 0);
    assert_eq!(bench.next().0, 2);
    bench.settle();
}

pub fn a_full_stream_hands_everything_back<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [stream, ..], tasks, device, rig, .. } = bench;
    let gate = rig.stall(stream, Ending::Resume);
    bench.expect_silence();
    let mut accepted = 0;
    let refused = loop {
        match stream.notify(bench.notice(accepted)) {
            Ok(()) => accepted += 1,
            Err(refused) => break refused,
        }
        assert!(accepted <= DEPTH as u64);
    };
    assert_eq!((refused.reason, refused.payload.key()), (StreamError::Full, accepted));
    assert_eq!(stream.figures().peak, DEPTH as u64);
    let packet = stream.copy(&bench.packet(b"abc"), take(device)).unwrap_err().payload;
    let (packet, done) = stream.deliver(packet, bench.delivery(99)).unwrap_err().payload;
    let (sender, called) = mpsc::channel();
    let closure =
        stream.then(tasks, move |status| sender.send(status).unwrap()).unwrap_err().payload;
    assert_eq!((stream.figures().refused, tasks.figures().reserved), (4, 0));

    drop(gate);
    (0..accepted).for_each(|key| assert_eq!(bench.next().0, key));
    stream.then(tasks, closure).unwrap();
    stream.notify(refused.payload).unwrap();
    stream.deliver(packet, done).unwrap();
    assert_eq!([bench.next().0, bench.next().0], [accepted, 99]);
    bench.settle();
    assert_eq!(called.try_recv(), Ok(Ok(())));
}

pub fn a_wrong_size_is_refused_with_the_packet<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [stream, ..], device, rig, .. } = bench;
    let small = stream.device_packets(1, 2).unwrap();
    let refused = stream.copy(&bench.packet(b"abc"), take(&small)).unwrap_err();
    assert_eq!(refused.reason, StreamError::TooSmall { needed: 3, capacity: 2 });
    let mut two = stream.copy(&bench.packet(b"ab"), refused.payload).unwrap();
    if let Some(adder) = rig.adder() {
        let mut three = stream.copy(&bench.packet(b"abc"), take(device)).unwrap();
        let refused = stream.launch(&adder, [&mut two, &mut three], take(device)).unwrap_err();
        assert_eq!(refused.reason, StreamError::WrongInputs);
    }
    assert_eq!(bench.read(stream, stream.copy(&mut two, take(&bench.host)).unwrap()), b"ab");

    for (count, capacity) in [(0, 1), (1, 0), (2, usize::MAX), (usize::MAX, 2)] {
        assert_eq!(stream.host_packets(count, capacity).unwrap_err(), StreamError::BadCapacity);
        assert_eq!(stream.device_packets(count, capacity).unwrap_err(), StreamError::BadCapacity);
    }
}

pub fn a_link_copies_only_when_it_must<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [from, to, _], host, device, .. } = bench;
    let link = Link::new(from.clone(), to.clone(), device.clone(), host.clone());
    let mut packet = take(host);
    packet.write(b"abc").unwrap();
    link.send(packet, bench.delivery(0)).unwrap();
    let arrived = bench.next_packet();
    let span = arrived.span();
    assert_eq!((span.location, in_use(host) + in_use(device)), (to.location(), 1));

    link.send(arrived, bench.delivery(0)).unwrap();
    let same = bench.next_packet();
    assert_eq!(same.span(), span);
    assert_eq!(bench.read(to, to.copy(&same.share(), take(host)).unwrap()), b"abc");
}

pub fn random_work_on_three_streams_agrees_with_a_model<R: Rig>(bench: &Bench<R>) {
    let Bench { streams, host, device, rig, .. } = bench;
    let (mut random, adder) = (fastrand::Rng::with_seed(4), rig.adder());
    for round in 0..25 {
        let mut values: [(InFlight<R::Stream>, Vec<u8>); 4] = std::array::from_fn(|index| {
            let bytes: Vec<u8> = (0..300).map(|_| random.u8(..)).collect();
            (streams[index % 3].copy(&bench.packet(&bytes), take(device)).unwrap(), bytes)
        });
        // Each step queues at most four operations, so no stream fills up.
        for _ in 0..6 {
            random.shuffle(&mut values);
            let ([mut a, mut b, old, other], stream) = (values, &streams[random.usize(..3)]);
            let new = match adder.as_ref().filter(|_| random.bool()) {
                Some(adder) => (stream.launch(adder, [&mut a.0, &mut b.0], old.0), sum(&a.1, &b.1)),
                None => (stream.copy(&mut a.0, old.0), a.1.clone()),
            };
            values = [a, b, (new.0.unwrap(), new.1), other];
        }
        for (mut value, expected) in values {
            let back = streams[random.usize(..3)].copy(&mut value, take(host)).unwrap();
            assert_eq!(bench.read(&streams[random.usize(..3)], back), expected, "round {round}");
        }
        bench.settle();
        assert_eq!((in_use(host), in_use(device)), (0, 0));
    }
}

pub fn a_fault_fails_each_completion_once_and_quarantines_its_packets<R: Rig>(bench: &Bench<R>) {
    let Bench { streams: [stream, ..], tasks, host, device, rig, .. } = bench;
    let gate = rig.stall(stream, Ending::Fault);
    let (packet, (sender, called)) = (bench.packet(b"abc"), mpsc::channel());
    for key in 0..10 {
        stream.deliver(stream.copy(&packet, take(device)).unwrap(), bench.delivery(key)).unwrap();
    }
    let dropped_late = stream.copy(&packet, take(device)).unwrap();
    stream.then(tasks, move |status| sender.send(status).unwrap()).unwrap();
    drop((packet, gate));

    let outcomes: Vec<_> =
        (0..10).map(|_| bench.next()).map(|(key, got)| (key, got.err())).collect();
    bench.settle();
    drop(dropped_late);
    let fault = stream.figures().fault.expect("the stream has faulted");
    assert_eq!(outcomes, (0..10).map(|key| (key, Some(fault))).collect::<Vec<_>>());
    assert_eq!(called.try_iter().collect::<Vec<_>>(), [Err(fault)]);
    assert_eq!((in_use(host), in_use(device)), (1, 11));
    assert!(stream.figures().quarantined >= 22 && stream.figures().failed >= 22);

    let refused = stream.copy(&bench.packet(b"abc"), take(device)).unwrap_err();
    assert_eq!(refused.reason, StreamError::Faulted(fault));
    drop(refused);
    assert_eq!((in_use(host), in_use(device)), (1, 11));
}

pub fn a_fault_reaches_the_streams_that_wait<R: Rig>(bench: &Bench<R>) {
    let [writer, reader, _] = &bench.streams;
    let gate = bench.rig.stall(writer, Ending::Fault);
    let mut there = writer.copy(&bench.packet(b"never"), take(&bench.device)).unwrap();
    let back = reader.copy(&mut there, take(&bench.host)).unwrap();
    reader.deliver(back, bench.delivery(0)).unwrap();
    drop((there, gate));
    let failure = bench.next().1.unwrap_err();
    bench.settle();
    assert_eq!([writer, reader].map(|stream| stream.figures().fault), [Some(failure); 2]);
    assert_eq!((in_use(&bench.host), in_use(&bench.device)), (2, 1));
}

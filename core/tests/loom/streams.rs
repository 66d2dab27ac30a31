//! A stream's queue: submits, drivers, waiting streams, aborts and dropped packets, against each
//! other. A stream is advanced only when it is owed that, so a lost wake-up leaves work unheard.

use std::fmt::Debug;

use loom::thread;
use postlude_core::backend::Queue;
use postlude_core::stream::*;
use postlude_core::*;

use crate::rig::device::{Device, bytes, packets};
use crate::rig::*;

const FAULT: Failure = Failure::Device(1);

/// A notice's key, or what a delivered packet held.
type Heard = Result<u32, Failure>;

/// A mailbox for a stream's completions.
struct Listener {
    rig: Rig,
    inbox: Registration<Heard>,
    log: Log<Heard>,
}

impl Listener {
    fn new() -> Self {
        let (rig, log) = (Rig::new(1), Log::new());
        Self { inbox: rig.serial(2, log.writer()), rig, log }
    }

    fn notice(&self, key: u64) -> Completion<()> {
        self.inbox.reserve(key, |done: Done<()>| done.result.map(|()| done.key as u32)).unwrap()
    }

    fn delivery(&self) -> Completion<Owned<Buffer>> {
        let read = |done: Done<Owned<Buffer>>| done.result.map(|packet| bytes(packet.span()).get());
        self.inbox.reserve(0, read).unwrap()
    }

    /// It fails the model if a completion is still owed.
    fn heard(self) -> Vec<Heard> {
        self.rig.finish();
        self.log.entries()
    }
}

/// Copies one of `packets` to the other, which then holds 1. Only the stream keeps the first.
fn copy_on(stream: &Device, packets: &Packets) -> InFlight<Device> {
    stream.copy(&packets.take().unwrap().share(), packets.take().unwrap()).unwrap()
}

/// A model that must end in each of `outcomes`, and in no other, so that its race is a real one.
fn model_of<T: Clone + Debug + PartialEq + Send + 'static>(
    preemptions: usize,
    outcomes: &[T],
    body: impl Fn() -> T + Send + Sync + 'static,
) {
    let seen = Log::new();
    let see = seen.writer();
    model(preemptions, move || see(body()));
    let seen = seen.entries();
    assert_eq!(seen.iter().find(|it| !outcomes.contains(it)), None, "it must not happen");
    assert_eq!(outcomes.iter().find(|it| !seen.contains(it)), None, "it never happened");
}

#[test]
fn a_submit_that_races_the_driver_is_heard_once_or_handed_back() {
    // With one slot, the second operation takes it while the first is still being told.
    for (depth, outcomes) in [(1, &[false, true][..]), (2, &[true])] {
        model_of(4, outcomes, move || {
            let (stream, listener) = (Device::new(depth), Listener::new());
            let [first, second] = [1, 2].map(|key| listener.notice(key));
            stream.notify(first).unwrap();
            let driver = stream.spawn(Device::drive);
            let refusal = stream.notify(second).err().map(|refused| {
                assert_eq!(refused.reason, StreamError::Full);
                refused.payload.cancel();
            });
            driver.join().unwrap();
            stream.drive();
            assert_eq!(listener.heard(), [Ok(1), Ok(2)][..=usize::from(refusal.is_none())]);
            assert_eq!(stream.figures().pending, 0);
            refusal.is_none()
        });
    }
}

#[test]
fn two_submitters_get_a_ticket_each_and_reach_the_engine_in_that_order() {
    model_of(4, &[vec![Ok(1), Ok(2)], vec![Ok(2), Ok(1)]], || {
        let (stream, listener) = (Device::new(2), Listener::new());
        let submitters = [1, 2]
            .map(|key| listener.notice(key))
            .map(|done| stream.spawn(|stream| stream.notify(done).unwrap()));
        stream.drive();
        submitters.into_iter().for_each(|submitter| submitter.join().unwrap());
        stream.drive();
        assert_eq!((stream.submitted(), stream.figures().pending), (2, 0));
        listener.heard()
    });
}

#[test]
fn two_drivers_tell_each_completion_once_and_in_order() {
    model(4, || {
        let (stream, listener) = (Device::new(2), Listener::new());
        [1, 2].into_iter().for_each(|key| stream.notify(listener.notice(key)).unwrap());
        // Each answers one submit's wake-up.
        let other = stream.spawn(Device::advance);
        stream.advance();
        other.join().unwrap();
        assert_eq!((stream.figures().pending, listener.heard()), (0, vec![Ok(1), Ok(2)]));
    });
}

#[test]
fn an_operation_that_ends_while_another_driver_checks_it_is_not_left_behind() {
    model(4, || {
        let (stream, listener) = (Device::new(2), Listener::new());
        stream.stall();
        stream.deliver(copy_on(&stream, &packets()), listener.delivery()).unwrap();
        let interrupt = stream.spawn(Device::resume);
        stream.drive();
        interrupt.join().unwrap();
        assert_eq!((stream.figures().pending, listener.heard()), (0, vec![Ok(1)]));
    });
}

#[test]
fn a_packet_in_flight_is_read_on_another_stream_only_after_it_is_written() {
    // The reader queues a wait only if the write has yet to settle.
    model_of(4, &[2, 3], || {
        let (writer, reader, listener) = (Device::new(1), Device::new(3), Listener::new());
        let (output, done) = (packets().take().unwrap(), listener.delivery());
        let mut written = copy_on(&writer, &packets());
        let driver = writer.spawn(Device::drive);
        reader.deliver(reader.copy(&mut written, output).unwrap(), done).unwrap();
        reader.drive();
        driver.join().unwrap();
        reader.drive();
        assert_eq!(listener.heard(), [Ok(2)]);
        reader.figures().accepted
    });
}

#[test]
fn two_streams_that_wait_for_one_are_both_woken_and_see_its_work() {
    model(3, || {
        let (awaited, packets) = (Device::new(3), packets());
        let output = packets.take().unwrap();
        let written = bytes(output.span());
        drop(awaited.copy(&packets.take().unwrap().share(), output).unwrap());
        let waiters = [(); 2].map(|()| Device::new(1));
        waiters.iter().for_each(|waiter| waiter.wait_for(&awaited).unwrap());
        let has_passed = move |waiter: &Device| {
            waiter.drive();
            waiter.figures().pending == 0 && written.get() == 1
        };
        let drivers = waiters.each_ref().map(|waiter| waiter.spawn(has_passed));
        awaited.drive();
        drivers.into_iter().for_each(|driver| _ = driver.join().unwrap());
        assert!(waiters.iter().all(has_passed));
    });
}

#[test]
fn a_stream_that_moves_while_it_is_being_woken_wakes_its_own_waiter() {
    for advances_in_wake in [false, true] {
        model(4, move || {
            let (first, last) = (Device::new(1), Device::new(1));
            let middle = Device::with(2, advances_in_wake);
            middle.wait_for(&first).unwrap();
            last.wait_for(&middle).unwrap();
            middle.drive();
            let driver = first.spawn(Device::drive);
            last.drive();
            middle.drive();
            driver.join().unwrap();
            middle.drive();
            last.drive();
            assert_eq!([first, middle, last].map(|stream| stream.figures().pending), [0; 3]);
        });
    }
}

#[test]
fn an_abort_that_races_the_driver_quarantines_exactly_the_packets_of_what_fails() {
    model_of(4, &[0, 1, 2], || {
        let (stream, listener, packets) = (Device::new(2), Listener::new(), packets());
        // The copy holds its input, and the delivery holds the output.
        stream.deliver(copy_on(&stream, &packets), listener.delivery()).unwrap();
        let driver = stream.spawn(Device::drive);
        Queue::abort(&stream, FAULT);
        driver.join().unwrap();
        let StreamFigures { pending, failed, quarantined, .. } = stream.figures();
        assert_eq!(listener.heard(), [if failed == 0 { Ok(1) } else { Err(FAULT) }]);
        assert_eq!((pending, quarantined, packets.figures().depth as u64), (0, failed, failed));
        failed
    });
}

#[test]
fn a_submit_that_races_an_abort_is_handed_back_or_told_once() {
    // Handed back, failed, or over before the abort.
    model_of(4, &[vec![], vec![Err(FAULT)], vec![Ok(0)]], || {
        let (stream, listener, packets) = (Device::new(1), Listener::new(), packets());
        let (packet, done) = (packets.take().unwrap(), listener.delivery());
        let aborter = stream.spawn(|stream| Queue::abort(stream, FAULT));
        if let Err(refused) = stream.deliver(packet, done) {
            assert_eq!(refused.reason, StreamError::Faulted(FAULT));
            refused.payload.1.cancel();
        }
        stream.drive();
        aborter.join().unwrap();
        let (figures, heard) = (stream.figures(), listener.heard());
        let lost = u64::from(heard == [Err(FAULT)]);
        assert_eq!((figures.pending, figures.quarantined), (0, lost));
        assert_eq!(packets.figures().depth as u64, lost);
        heard
    });
}

#[test]
fn a_stream_that_begins_to_wait_as_the_other_is_aborted_fails_too() {
    model(4, || {
        let (awaited, waiter, listener) = (Device::new(1), Device::new(2), Listener::new());
        waiter.wait_for(&awaited).unwrap();
        waiter.notify(listener.notice(1)).unwrap();
        let aborter = awaited.spawn(|awaited| Queue::abort(awaited, FAULT));
        waiter.drive();
        aborter.join().unwrap();
        waiter.drive();
        assert_eq!((waiter.figures().fault, listener.heard()), (Some(FAULT), vec![Err(FAULT)]));
    });
}

#[test]
fn an_abort_fails_a_waiter_without_waiting_for_a_check_to_return() {
    model(4, || {
        let (awaited, waiter) = (Device::new(1), Device::new(1));
        awaited.stall();
        waiter.wait_for(&awaited).unwrap();
        waiter.drive();
        let driver = awaited.spawn(Device::drive);
        Queue::abort(&awaited, FAULT);
        waiter.drive();
        assert_eq!(waiter.figures().fault, Some(FAULT));
        driver.join().unwrap();
        assert_eq!([awaited, waiter].map(|stream| stream.figures().pending), [0; 2]);
    });
}

#[test]
fn a_packet_dropped_in_flight_returns_once_and_only_after_its_operation() {
    model_of(4, &[false, true], || {
        let (stream, packets) = (Device::new(1), packets());
        // The input stays out, so that a take can only get the output.
        let input = packets.take().unwrap().share();
        let written = stream.copy(&input, packets.take().unwrap()).unwrap();
        let before = packets.figures().released;
        let driver = stream.spawn(Device::drive);
        drop(written);
        let early = packets.take().ok();
        early.iter().for_each(|packet| assert_eq!(bytes(packet.span()).get(), 1));
        driver.join().unwrap();
        let after = packets.figures();
        assert_eq!((after.released - before, after.depth), (1, 1 + usize::from(early.is_some())));
        early.is_some()
    });
}

#[test]
fn a_packet_dropped_in_flight_beside_an_abort_returns_only_if_its_operation_succeeded() {
    model_of(4, &[0, 1], || {
        let (stream, packets) = (Device::new(1), packets());
        let written = copy_on(&stream, &packets);
        let (driver, dropper) = (stream.spawn(Device::drive), thread::spawn(|| drop(written)));
        Queue::abort(&stream, FAULT);
        [driver, dropper].into_iter().for_each(|thread| thread.join().unwrap());
        let StreamFigures { pending, failed, quarantined, .. } = stream.figures();
        assert_eq!((pending, quarantined), (0, 2 * failed));
        assert_eq!(packets.figures().depth as u64, quarantined);
        failed
    });
}

#[test]
fn a_driver_that_asks_as_an_operation_ends_is_woken_exactly_if_it_was_promised() {
    for aborts in [false, true] {
        model_of(4, &[false, true], move || {
            let (stream, listener) = (Device::new(1), Listener::new());
            stream.stall();
            stream.notify(listener.notice(1)).unwrap();
            stream.drive();
            let ender =
                stream.spawn(
                    move |stream| {
                        if aborts { Queue::abort(stream, FAULT) } else { stream.resume() }
                    },
                );
            let is_promised = Queue::wake_on_progress(&stream, |_| true);
            // A driver that is promised nothing lets its runtime go idle.
            assert!(is_promised || listener.rig.has_work(), "the completion was yet to be told");
            ender.join().unwrap();
            assert_eq!(stream.take_wake_up(), is_promised);
            assert_eq!(listener.heard(), [if aborts { Err(FAULT) } else { Ok(1) }]);
            is_promised
        });
    }
}

#[test]
fn a_driver_that_asks_during_a_submit_is_woken_when_that_operation_ends() {
    model_of(4, &[false, true], || {
        let (stream, listener) = (Device::new(1), Listener::new());
        let done = listener.notice(1);
        let asker = stream.spawn(|stream| {
            let has_reached_engine = stream.submitted() == 1;
            let is_promised = Queue::wake_on_progress(stream, |_| true);
            assert!(is_promised || !has_reached_engine, "the submit was not waited for");
            is_promised
        });
        stream.notify(done).unwrap();
        let is_promised = asker.join().unwrap();
        assert!(stream.take_wake_up());
        stream.advance();
        assert_eq!((stream.take_wake_up(), listener.heard()), (is_promised, vec![Ok(1)]));
        is_promised
    });
}

#[test]
fn a_closure_runs_once_after_its_inputs_writer_or_is_dropped_by_an_abort() {
    model_of(3, &[vec![Ok(1)], vec![Err(Failure::Abandoned)]], || {
        let (writer, reader, listener) = (Device::new(1), Device::with(2, true), Listener::new());
        let packets = packets();
        let output = packets.take().unwrap();
        let written = bytes(output.span());
        let mut input = writer.copy(&packets.take().unwrap().share(), output).unwrap();
        let done = listener.inbox.reserve(0, |done: Done<u32>| done.result).unwrap();
        let queued = reader.enqueue([&mut input], InFlight::NONE, move |_, _| {
            done.complete(written.get());
            Ok(())
        });
        queued.unwrap();
        let driver = writer.spawn(Device::drive);
        Queue::abort(&reader, FAULT);
        driver.join().unwrap();
        assert_eq!(reader.figures().pending, 0);
        listener.heard()
    });
}

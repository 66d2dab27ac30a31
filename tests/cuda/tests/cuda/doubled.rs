//! What only the double can show: two devices, the calls made, and failures at will.

use std::error::Error;
use std::process::Command;
use std::time::{Duration, Instant};

use cuda_double::{Double, code};
use postlude::cuda::{CudaError, Device};
use postlude::stream::{Allocate, Link, Stream, StreamError};
use postlude::{Task, ThreadPool};
use postlude_cuda_tests::{Kernels, NO_INPUTS};
use postlude_stream_conformance::{Ending, Rig, cases};

use crate::bench::LIMIT;
use crate::rig::{CudaRig, Driver, on_double};

#[test]
fn a_driver_with_no_gpu_is_an_error() {
    let double = Double::start(0);
    double.remove_devices();
    assert!(matches!(Device::open(0), Err(CudaError::NoDevice)));
}

#[test]
fn streams_stay_in_order_however_the_devices_interleave_them() {
    let random_work = cases().iter().find(|case| case.name.starts_with("random_work")).unwrap();
    for seed in 2..5 {
        (random_work.run)(CudaRig::on(Driver::Double(Double::start(seed))));
    }
}

#[test]
fn a_link_copies_straight_to_a_peer_and_otherwise_by_way_of_the_host() {
    for peers in [false, true] {
        let double = Double::start(2);
        peers.then(|| double.allow_peer_access());
        let bench = on_double(double);
        let second = Device::open(1).unwrap();
        assert_eq!(second.enable_peer(&bench.rig.device).unwrap(), peers);
        let (near, far) = (&bench.streams[0], second.stream(32).unwrap());
        let arrivals = far.device_packets(4, 8).unwrap();
        let link = Link::new(near.clone(), far.clone(), arrivals, bench.host.clone());

        for key in 0..4 {
            let packet = near.copy(&bench.packet(&[key; 3]), bench.device.take().unwrap());
            link.send(packet.unwrap(), bench.delivery(key.into())).unwrap();
        }
        let arrived = [(); 4].map(|()| bench.next_packet().share());
        let calls = ["cuMemcpyPeer", "cuMemcpyDtoH"].map(|name| bench.rig.double().calls(name));
        assert_eq!(calls, if peers { [4, 0] } else { [0, 4] });
        assert_eq!((bench.host.figures().depth, bench.device.figures().depth), (0, 0));
        for (key, packet) in (0..).zip(arrived) {
            assert_eq!(packet.location(), second.location());
            let back = far.copy(&packet, bench.host.take().unwrap()).unwrap();
            assert_eq!(bench.read(&far, back), [key; 3]);
        }
    }
}

#[test]
fn closures_for_two_devices_alternate_on_a_fresh_worker_and_call_cuda() {
    let _double = Double::start(3);
    let devices = [0, 1].map(|ordinal| Device::open(ordinal).unwrap());
    let pool = ThreadPool::builder().workers(1).build().unwrap();
    let tasks = pool.register(16, Task::run).unwrap();
    let sides = devices.each_ref().map(|device| {
        let stream = device.stream(16).unwrap();
        (stream.device_packets(8, 1).unwrap(), Kernels::load(device).unwrap().do_nothing, stream)
    });
    let [(packets, kernel, _), (_, _, other)] = &sides;
    let refused = other.launch(kernel, NO_INPUTS, packets.take().unwrap()).unwrap_err();
    assert_eq!(refused.reason, StreamError::Unreachable(devices[0].location()));
    let refused = other.launch(kernel, NO_INPUTS, sides[1].0.take().unwrap()).unwrap_err();
    assert_eq!(refused.reason, StreamError::WrongDevice);

    for side in sides.iter().cycle().take(8) {
        let own = Box::new(side.clone());
        let launch = move |_| drop(own.2.launch(&own.1, NO_INPUTS, own.0.take().unwrap()).unwrap());
        side.2.then(&tasks, launch).unwrap();
    }
    pool.wait_idle(LIMIT).unwrap();
    assert!(devices.iter().all(|device| device.shutdown(LIMIT).failed == 0));
    assert_eq!(sides.each_ref().map(|side| side.2.figures().accepted), [8, 8]);
}

#[test]
fn a_fault_on_one_device_fails_a_stream_that_waits_on_another_and_no_more() {
    let bench = on_double(Double::start(4));
    let second = Device::open(1).unwrap();
    let [waiting, free] = [(); 2].map(|()| second.stream(8).unwrap());
    let gate = bench.rig.stall(&bench.streams[0], Ending::Fault);
    waiting.wait_for(&bench.streams[0]).unwrap();
    waiting.notify(bench.notice(0)).unwrap();
    drop(gate);
    bench.next().1.unwrap_err();
    free.wait_for(&free).unwrap();
    free.notify(bench.notice(1)).unwrap();
    bench.next().1.unwrap();
}

#[test]
fn operations_create_nothing_and_an_idle_device_calls_nothing() {
    let bench = on_double(Double::start(5));
    let double = bench.rig.double();
    let made = || ["cuEventCreate", "cuMemAlloc", "cuMemHostAlloc"].map(|name| double.calls(name));
    let before = made();
    let (stream, packet) = (&bench.streams[0], bench.packet(b"work"));
    for key in 0..200 {
        drop(stream.copy(&packet, bench.device.take().unwrap()).unwrap());
        stream.notify(bench.notice(key)).unwrap();
        assert!(matches!(bench.next(), (heard, Ok(None)) if heard == key));
    }
    bench.settle();
    assert_eq!(made(), before);

    let calls = double.calls("cu");
    std::thread::sleep(Duration::from_millis(20));
    assert_eq!(double.calls("cu"), calls);
}

#[test]
fn a_long_kernel_is_waited_for_in_naps() {
    let bench = on_double(Double::start(6));
    let queries = || bench.rig.double().calls("cuEventQuery");
    let _gate = bench.rig.stall(&bench.streams[0], Ending::Resume);
    bench.until("the gate's kernel", || bench.streams[0].figures().pending == 1);
    let (before, start) = (queries(), Instant::now());
    std::thread::sleep(Duration::from_millis(100));
    let (made, millis) = (queries() - before, start.elapsed().as_millis() as u64);
    assert!(made < 1000 + millis, "{made} queries in {millis} ms");
}

#[test]
fn dropping_a_packet_never_calls_the_driver_even_after_its_device() {
    let double = Double::start(7);
    let device = Device::open(0).unwrap();
    let stream = device.stream(4).unwrap();
    let pinned = stream.host_packets(1, 8).unwrap().take().unwrap().share();
    let in_flight = stream.copy(&pinned, stream.device_packets(1, 8).unwrap().take().unwrap());
    drop((stream, device));

    let calls = double.calls("cu");
    drop((pinned, in_flight));
    assert_eq!(double.calls("cu"), calls);
    drop(Device::open(1).unwrap());
    assert_eq!(double.live_objects(), 0);
}

/// Sets two devices up, and takes some bytes through a kernel on one and over to the other.
fn whole_program() -> Result<Vec<u8>, Box<dyn Error>> {
    let (first, second) = (Device::open(0)?, Device::open(1)?);
    second.enable_peer(&first)?;
    let (copies, compute, far) = (first.stream(4)?, first.stream(4)?, second.stream(8)?);
    let adder = Kernels::load(&first)?.add_bytes;
    let (host, device) = (copies.host_packets(3, 8)?, copies.device_packets(3, 8)?);
    let link = Link::new(compute.clone(), far.clone(), far.device_packets(1, 8)?, host.clone());
    let replies = postlude::pool(2)?;
    let wait = |outcome| postlude::wait(outcome, LIMIT).expect("every completion is heard");

    let mut packet = host.take()?;
    packet.write(&[1, 2, 3])?;
    let packet = packet.share();
    let (mut a, mut b) =
        (copies.copy(&packet, device.take()?)?, copies.copy(&packet, device.take()?)?);
    let sum = compute.launch(&adder, [&mut a, &mut b], device.take()?)?;
    let (done, arrival) = replies.vacancy()?.reply();
    link.send(sum, done)?;
    let back = far.copy(&wait(arrival)?.share(), host.take()?)?;
    let (done, result) = replies.vacancy()?.reply();
    far.deliver(back, done)?;
    Ok(wait(result)?.bytes().ok_or("not on the host")?.to_vec())
}

#[test]
fn whichever_call_fails_the_answer_is_right_or_an_error() {
    for (failure, peers) in [(code::UNKNOWN, false), (code::ILLEGAL_ADDRESS, true)] {
        let mut errors = 0;
        for skipped in 0.. {
            let double = Double::start(skipped);
            peers.then(|| double.allow_peer_access());
            double.fail_call(skipped, failure);
            let outcome = whole_program().map_err(|error| error.to_string());
            let struck = double.stop_failing();
            // This frees the packet that an error may have carried past its device's end.
            drop(Device::open(1));
            if !struck {
                assert_eq!(outcome.unwrap(), [2, 4, 6]);
                assert_eq!(double.live_objects(), 0);
                break;
            }
            errors += u32::from(outcome.map(|sum| assert_eq!(sum, [2, 4, 6])).is_err());
        }
        assert!(errors > 100, "only {errors} failures were felt");
    }
}

#[test]
fn the_benchmark_hears_every_contender() {
    let mut benchmark = Command::new(env!("CARGO_BIN_EXE_completions"));
    let output =
        benchmark.arg("10").env("LD_PRELOAD", cuda_double::library_path()).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && table.starts_with(cuda_double::DEVICE_NAME), "{table}");
    assert!(table.contains("| postlude, a closure |") && table.contains("cuLaunchHostFunc"));
}

//! No schedule does what the guarantees rule out.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use postlude::sim::{Explorer, Fault};
use postlude::stream::{Allocate, Stream};
use postlude::*;

use super::{Log, logging, ms, orders, outcomes};

#[test]
fn priorities_are_strict_on_one_runner() {
    let seen = orders(Explorer::new(), |sim, log| {
        let high = sim.register_with(2, Priority::High, logging(&log))?;
        let normal = sim.register(1, logging(&log))?;
        let noted = log.clone();
        let low = move |letter| {
            noted.push(letter);
            high.post('H').unwrap();
        };
        let low = sim.register_with(2, Priority::Low, low)?;
        Ok(low.post('l').and(low.post('l')).and(normal.post('n'))?)
    });
    assert_eq!(seen, ["nlHlH"]);
}

#[test]
fn no_handler_gets_more_than_a_turn_while_an_equal_waits() {
    let longest = outcomes(Explorer::new().seeds(0..300), |sim| {
        let log = Log::new();
        for name in ["a", "b", "c"] {
            let handler = sim.register_with(100, name, logging(&log))?;
            (0..100).try_for_each(|_| handler.post(name.parse().unwrap()))?;
        }
        sim.run_until_idle();
        let log = log.take();
        let waits = "abc".chars().flat_map(|waiter| {
            let last = log.iter().rposition(|&it| it == waiter).unwrap();
            log[..last].split(move |&it| it == waiter)
        });
        let count = |wait: &[char], letter| wait.iter().filter(|&&it| it == letter).count();
        Ok(waits.flat_map(|wait| "abc".chars().map(|letter| count(wait, letter))).max())
    });
    assert_eq!(longest.last(), Some(&Some(32)));
    assert!(longest.len() > 5, "{longest:?}");
}

#[test]
fn a_serial_handler_runs_alone_and_a_concurrent_one_on_no_more_than_the_workers() {
    let peaks = outcomes(Explorer::new(), |sim| {
        let (pool, sink) = (sim.thread_pool(3)?, sim.register(64, |()| {})?.address());
        let peaks = [(); 2].map(|()| Arc::new(AtomicU32::new(0)));
        let [serial, concurrent] = peaks.clone().map(|peak| {
            let (sink, running) = (sink.clone(), AtomicU32::new(0));
            move |()| {
                peak.fetch_max(running.fetch_add(1, Relaxed) + 1, Relaxed);
                sink.post(()).unwrap();
                running.fetch_sub(1, Relaxed);
            }
        });
        let serial = pool.register_with(8, "serial", serial)?;
        let concurrent = pool.register_concurrent(8, "concurrent", concurrent)?;
        (0..8).try_for_each(|_| serial.post(()).and(concurrent.post(())))?;
        sim.run_until_idle();
        Ok(peaks.map(|peak| peak.load(Relaxed)))
    });
    assert_eq!(peaks, [[1, 1], [1, 2], [1, 3]].into());
}

#[test]
fn a_timeout_never_overtakes_an_answer_that_came_before_its_deadline() {
    let seen = outcomes(Explorer::new(), |sim| {
        let (pool, log) = (sim.thread_pool(2)?, Log::new());
        let asker = sim.register_with(2, "asker", logging(&log))?;
        asker.after(ms(5), 0, |_| 't')?;
        let (was_in_time, clock) = (Arc::new(AtomicBool::new(false)), sim.clock());
        let noted = was_in_time.clone();
        let answer = move |()| {
            asker.post('a').unwrap();
            noted.store(clock.now() < Instant::ZERO + ms(5), Relaxed);
        };
        pool.register_with(1, "worker", answer)?.post(())?;
        sim.advance(ms(100));
        Ok((was_in_time.load(Relaxed), String::from_iter(log.take())))
    });
    let expected = [(false, "at"), (false, "ta"), (true, "at")];
    assert_eq!(seen, expected.map(|(in_time, order)| (in_time, order.into())).into());
}

#[test]
fn no_call_starts_after_a_shutdowns_limit() {
    let clean = outcomes(Explorer::new(), |sim| {
        let in_time = with_context(|(), cx| {
            assert!(cx.scheduler().now() < cx.scheduler().shutdown_deadline());
        });
        let handler = sim.register(8, in_time)?;
        let _pool = sim.thread_pool(1)?;
        (0..8).try_for_each(|_| handler.post(()))?;
        Ok(sim.shutdown(ms(4)).is_clean())
    });
    assert_eq!(clean, [false, true].into());
}

#[test]
fn shutdown_refuses_an_outside_post_even_in_the_middle_of_a_call() {
    Explorer::new().run(|sim| {
        let sink = sim.register(8, |()| {})?.address();
        let (to, scheduler) = (sink.clone(), sim.runner().remote());
        let stop = with_context(move |(), cx| {
            cx.scheduler().request_shutdown(ms(100));
            (0..4).for_each(|_| to.post(()).unwrap());
        });
        sim.register(1, stop)?.post(())?;
        sim.outside("outsider", move || {
            assert_eq!(sink.post(()).is_err(), scheduler.is_shutting_down());
            None
        });
        sim.advance(ms(100));
        Ok(())
    });
}

/// Requests, futures and a stream, across a loop and a pool, with every fault.
#[test]
fn each_completion_is_heard_once_and_the_books_balance_whatever_goes_wrong() {
    const ASKED: u64 = 12;
    let faults =
        [Fault::Full, Fault::Failure(Failure::Code(7)), Fault::Panic, Fault::Shutdown(ms(3))];
    let explorer = faults.into_iter().fold(Explorer::new().seeds(0..2000), Explorer::inject);
    let seen = outcomes(explorer, |sim| {
        let (pool, stream) = (sim.thread_pool(3)?, sim.stream(16)?);
        let group = Group::new(&[sim, &pool])?;
        let (spawner, heard): (Spawner, _) = (pool.spawner(16, "futures")?, Log::new());
        let work = move |done: Completion<()>| match done.key() % 3 {
            0 => done.complete(()),
            1 => drop(stream.notify(done)),
            _ => drop(spawner.spawn(async {}, done)),
        };
        let (worker, noted) = (pool.register_concurrent(16, "worker", work)?, heard.clone());
        let hear = move |done: Done<()>| noted.push(done.key);
        let hearer = sim.register_with(16, Options::from("hearer").resume_after_panic(), hear)?;
        let (asker, made) = (hearer.address(), Log::new());
        let count = made.clone();
        let ask = move |key| {
            if let Ok((done, _)) = asker.request(ms(4), key, |done| done) {
                count.push(key);
                drop(worker.post(done));
            }
        };
        let (ask, mut keys) = (sim.register_with(16, "asker", ask)?, 0..ASKED);
        sim.outside("source", move || Some((ask.post(keys.next()?), ms(1)).1));
        sim.advance(ms(200));

        let Report { totals, leaked, stuck, .. } = group.shutdown(ms(1000));
        assert_eq!((totals.accepted, leaked), (totals.handled + totals.discarded, 0));
        assert!(stuck.is_empty());
        let (figures, mut heard) = (hearer.figures(), heard.take());
        assert_eq!(figures.accepted, made.take().len() as u64);
        heard.sort_unstable();
        heard.dedup();
        assert_eq!(heard.len() as u64 + figures.panicked + figures.discarded, figures.accepted);
        Ok((totals.refused > 0, totals.panicked > 0, totals.discarded > 0))
    });
    assert!(seen.is_superset(&[(false, false, false), (true, true, true)].into()), "{seen:?}");
}

#[test]
fn a_shutdown_finishes_the_work_of_a_stream_that_waits_for_another_or_is_resumed() {
    Explorer::new().run(|sim| {
        let [first, second, paused] = [(); 3].map(|()| sim.stream(8).unwrap());
        let packets = first.device_packets(3, 8)?;
        paused.pause();
        let _ = paused.fill(packets.take()?, 0..8, 3)?;
        sim.run_until_idle();
        let _ = first.fill(packets.take()?, 0..8, 1)?;
        second.wait_for(&first)?;
        let _ = second.fill(packets.take()?, 0..8, 2)?;
        sim.request_shutdown(ms(60_000));
        paused.resume();
        let report = sim.shutdown(ms(60_000));
        assert!(report.is_clean(), "{report}");
        Ok(())
    });
}

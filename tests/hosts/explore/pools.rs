//! One simulation that spans a loop and a pool.

use std::panic::{AssertUnwindSafe, catch_unwind};

use postlude::sim::{Explorer, SimThreadPool};
use postlude::*;

use super::{Outcome, ms, outcomes};

/// A message that goes to the pool and back three times.
fn rally(sim: &Sim, pool: &SimThreadPool) -> Outcome<Registration<u8>> {
    let near = mailbox(1)?;
    let back = near.clone();
    let far = pool.register(1, move |left: u8| _ = back.post(left - 1))?;
    let near = sim.register(near, move |left: u8| _ = (left > 0).then(|| far.post(left)))?;
    Ok(near.post(3).map(|()| near)?)
}

#[test]
fn a_group_finishes_what_crosses_and_a_lone_shutdown_refuses_it() {
    let seen = |is_grouped: bool| {
        outcomes(Explorer::new().seeds(0..300), move |sim| {
            let pool = sim.thread_pool(2)?;
            let near = rally(sim, &pool)?;
            let report = match is_grouped {
                true => Group::new(&[sim, &pool])?.shutdown(ms(1000)),
                false => sim.shutdown(ms(1000)),
            };
            assert!(report.is_clean() && sim.now() < Instant::ZERO + ms(200));
            Ok((near.figures().handled, pool.is_stopped()))
        })
    };
    assert_eq!(seen(true), [(4, true)].into());
    assert_eq!(seen(false), [(1, false)].into());
}

#[test]
fn a_plain_simulator_steps_and_waits_across_its_pool() -> Outcome {
    let sim = Sim::new();
    let pool = sim.thread_pool(2)?;
    let near = rally(&sim, &pool)?;
    assert!(sim.step() && sim.step());
    assert_eq!((near.figures().handled, pool.figures().handled), (1, 1));
    sim.wait_idle(ms(0))?;
    assert_eq!((near.figures().handled, sim.step()), (4, false));

    let ticks = pool.register(1, |_: Tick| {})?;
    ticks.tick_after(ms(60_000))?;
    assert_eq!(sim.run_until_idle(), Status::IdleUntil(Instant::ZERO + ms(60_000)));
    assert_eq!(pool.wait(std::future::pending::<()>(), ms(90_000)), Err(WaitError::TimedOut));
    assert_eq!((ticks.figures().handled, pool.now()), (1, Instant::ZERO + ms(90_000)));
    Ok(())
}

#[test]
fn a_pools_shutdown_keeps_its_limit_in_virtual_time() -> Outcome {
    let sim = Sim::new();
    let pool = sim.thread_pool(1)?;
    let _leaked = pool.register(1, |_: Done<()>| {})?.completion::<()>()?;
    let report = pool.shutdown(ms(3000));
    assert_eq!((report.timed_out, report.leaked, sim.now()), (true, 1, Instant::ZERO + ms(3000)));
    assert!(!sim.is_shutting_down());
    Ok(())
}

#[test]
fn dropping_the_simulator_first_shuts_its_pool_down() -> Outcome {
    let sim = Sim::new();
    let pool = sim.thread_pool(1)?;
    pool.register(1, |()| {})?.post(())?;
    drop(sim);
    assert!(pool.is_stopped());
    assert_eq!(pool.shutdown(ms(0)).totals.handled, 1);
    Ok(())
}

#[test]
fn a_panic_on_the_pool_or_outside_fails_the_test() {
    let message = |start: fn(&Sim, &SimThreadPool)| {
        let sim = Sim::new();
        let pool = sim.thread_pool(1).unwrap();
        start(&sim, &pool);
        let payload = catch_unwind(AssertUnwindSafe(|| sim.run_until_idle())).unwrap_err();
        *payload.downcast::<&str>().unwrap()
    };
    let on_pool = |_: &Sim, pool: &SimThreadPool| {
        pool.register(1, |()| panic!("on the pool")).unwrap().post(()).unwrap()
    };
    assert_eq!(message(on_pool), "on the pool");
    assert_eq!(message(|sim, _| sim.outside("thread", || panic!("outside"))), "outside");
}

#[test]
fn a_pool_needs_from_1_to_256_workers() {
    let sim = Sim::new();
    assert_eq!(
        [0, 257].map(|workers| sim.thread_pool(workers).err()),
        [Some(SetupError::BadCapacity); 2]
    );
    Explorer::new().seeds(0..40).run(|sim| {
        let (pool, sink) = (sim.thread_pool(256)?, sim.register(1000, |()| {})?.address());
        let wide = pool.register_concurrent(1000, "wide", move |()| sink.post(()).unwrap())?;
        let hold = wide.hold()?;
        (0..1000).try_for_each(|_| wide.post(()))?;
        hold.resume();
        sim.wait_idle(ms(1000))?;
        assert_eq!(sim.figures().handled, 1000);
        Ok(())
    });
}

#[test]
fn handlers_that_never_rest_do_not_hold_up_what_they_wait_for() {
    Explorer::new().seeds(0..100).run(|sim| {
        let spinner = sim.register(2, with_context(|(), cx| _ = cx.post(())))?;
        spinner.post(())?;
        sim.outside("stopper", move || spinner.remove(Removal::Discard).ok().and(None));
        sim.advance(ms(100));
        assert!(sim.figures().handled < 2000);
        Ok(())
    });
}

#[test]
fn a_pools_timers_keep_their_time_in_a_group_with_another_simulator() -> Outcome {
    let (sim, other) = (Sim::new(), Sim::new());
    let (pool, mut guard) = (sim.thread_pool(1)?, None);
    let linger = with_context(move |event, cx| match event {
        Some(LifeEvent::Stop) => {
            guard = cx.after(ms(100), 0, |_| None).ok().map(|_| cx.keep_alive())
        }
        _ => drop(guard.take()),
    });
    pool.register(1, with_life(Some, linger))?;
    assert!(Group::new(&[&sim, &pool, &other])?.shutdown(ms(10_000)).is_clean());
    assert_eq!([sim.now(), other.now()], [Instant::ZERO + ms(100); 2]);
    Ok(())
}

#[test]
fn a_pool_in_a_group_with_a_real_one_takes_its_posts() -> Outcome {
    let (sim, real) = (Sim::new(), ThreadPool::builder().workers(1).build()?);
    let pool = sim.thread_pool(1)?;
    let sink = pool.register(1, |()| {})?;
    let to = sink.address();
    let at_stop = move |event| {
        if event == LifeEvent::Stop {
            to.post(()).unwrap();
        }
    };
    real.register(1, with_life(|event| event, at_stop))?;
    assert!(Group::new(&[&pool, &real])?.shutdown(crate::PATIENCE).is_clean());
    assert_eq!(sink.figures().handled, 1);
    Ok(())
}

#[test]
fn an_outside_thread_that_a_handler_adds_runs_from_then_on() -> Outcome {
    for waits in [false, true] {
        let sim = std::rc::Rc::new(Sim::new());
        let (sink, own) = (sim.register(1, |()| {})?, std::rc::Rc::downgrade(&sim));
        let to = sink.address();
        let start = move |()| {
            let to = to.clone();
            own.upgrade().unwrap().outside("late", move || to.post(()).ok().map(|()| ms(1)));
        };
        sim.register(1, start)?.post(())?;
        match waits {
            true => assert!(sim.wait(std::future::pending::<()>(), ms(10)).is_err()),
            false => sim.advance(ms(10)),
        }
        assert_eq!(sink.figures().handled, 11);
    }
    Ok(())
}

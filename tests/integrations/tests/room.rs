//! Awaiting room in a mailbox or a pool.

use std::cell::RefCell;
use std::rc::Rc;

use postlude::{Refusal, Removal, Sim};

use crate::task::Task;
use crate::{LIMIT, Outcome};

const CAPACITY: usize = 3;

/// Starts, polls and drops waiters and frees slots in a seeded order. Nobody may be left asleep
/// beside a free slot.
fn jostle<'a, T>(
    seed: u64,
    wait: impl Fn() -> Task<'a, T>,
    mut spend: impl FnMut(T),
    mut work: impl FnMut(),
    used: impl Fn() -> usize,
) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut waiters, mut held) = (Vec::<Task<T>>::new(), Vec::new());
    for _ in 0..300 {
        let place = random.usize(..waiters.len().max(1));
        match random.u8(..10) {
            0..=1 => waiters.push(wait()),
            2 if !waiters.is_empty() => waiters.swap_remove(place).cancel(),
            3..=6 if !waiters.is_empty() => {
                if let Some(slot) = waiters[place].poll() {
                    held.push(slot);
                    waiters.swap_remove(place).cancel();
                }
            }
            7 => drop(held.pop()),
            8 => held.pop().into_iter().for_each(&mut spend),
            _ => work(),
        }
        let all_asleep = !waiters.is_empty() && !waiters.iter().any(Task::is_woken);
        assert!(!all_asleep || used() == CAPACITY, "seed {seed}: a wake-up was lost");
    }
    waiters.into_iter().for_each(Task::cancel);
}

#[test]
fn dropping_mailbox_waiters_at_any_point_loses_no_wake_up_and_no_slot() -> Outcome {
    for seed in 0..200 {
        let sim = Sim::new();
        let inbox = sim.register(CAPACITY, |()| {})?;
        let mut posted = 0;
        jostle(
            seed,
            || Task::new(async { inbox.room().await.unwrap() }),
            |permit| {
                permit.post(());
                posted += 1;
            },
            || _ = sim.step(),
            || inbox.figures().depth + inbox.figures().reserved,
        );
        let report = sim.shutdown(LIMIT);
        assert!(report.is_clean(), "seed {seed}: {report}");
        assert_eq!((report.totals.handled, report.totals.refused), (posted, 0));
    }
    Ok(())
}

#[test]
fn dropping_pool_waiters_at_any_point_loses_no_wake_up_and_no_slot() -> Outcome {
    for seed in 0..200 {
        let pool = postlude::pool(CAPACITY)?;
        let filled = RefCell::new(Vec::new());
        jostle(
            seed,
            || Task::new(pool.room()),
            |vacancy| filled.borrow_mut().push(vacancy.fill(seed)),
            || drop(filled.borrow_mut().pop()),
            || pool.figures().depth,
        );
        drop(filled);
        assert_eq!((pool.figures().depth, pool.figures().refused), (0, 0));
    }
    Ok(())
}

#[test]
fn a_thousand_wait_for_one_mailbox_slot_and_get_it_in_order() -> Outcome {
    let sim = Sim::new();
    let seen = Rc::new(RefCell::new(Vec::new()));
    let log = seen.clone();
    let inbox = &sim.register(1, move |number: u32| log.borrow_mut().push(number))?;
    let mut waiters: Vec<_> = (0..1000)
        .map(|number| Task::new(async move { inbox.room().await.unwrap().post(number) }))
        .collect();
    for _ in 0..1000 {
        waiters.retain_mut(|waiter| waiter.settle().is_none());
        sim.run_until_idle();
    }
    assert!(seen.borrow().iter().copied().eq(0..1000));
    Ok(())
}

#[test]
fn a_freed_pool_slot_wakes_one_of_a_thousand_waiters() -> Outcome {
    let pool = postlude::pool::<u8>(1)?;
    let mut slot = pool.vacancy()?;
    let mut waiters: Vec<_> = (0..1000).map(|_| Task::new(pool.room())).collect();
    assert!(waiters.iter_mut().all(|waiter| waiter.poll().is_none()));
    while !waiters.is_empty() {
        drop(slot);
        assert_eq!(waiters.iter().filter(|waiter| waiter.is_woken()).count(), 1);
        slot = waiters.remove(0).settle().expect("the longest waiter is woken");
    }
    Ok(())
}

#[test]
fn removal_and_shutdown_wake_every_waiter_with_the_reason() -> Outcome {
    for reason in [Refusal::Removed, Refusal::ShuttingDown] {
        let sim = Sim::new();
        let inbox = sim.register(1, |()| {})?;
        inbox.post(())?;
        let mut waiters: Vec<_> = (0..50).map(|_| Task::new(inbox.room())).collect();
        assert!(waiters.iter_mut().all(|waiter| waiter.poll().is_none()));
        match reason {
            Refusal::Removed => inbox.remove(Removal::Drain(LIMIT))?,
            _ => sim.request_shutdown(LIMIT),
        }
        for mut waiter in waiters {
            assert_eq!(waiter.settle().and_then(Result::err), Some(reason));
        }
    }
    Ok(())
}

//! Every order that real backends may give is found, and no other.

use postlude::sim::Explorer;
use postlude::stream::Stream;
use postlude::*;

use super::{Log, logging, ms, orders, outcomes};

const ALL_OF_THREE: [&str; 6] = ["abc", "acb", "bac", "bca", "cab", "cba"];

#[test]
fn ready_handlers_of_one_priority_run_in_any_order() {
    let seen = orders(Explorer::new(), |sim, log| {
        "abc".chars().try_for_each(|letter| Ok(sim.register(1, logging(&log))?.post(letter)?))
    });
    assert_eq!(seen, ALL_OF_THREE);
}

#[test]
fn two_backlogs_merge_in_every_way_and_each_keeps_its_order() {
    let seen = orders(Explorer::new(), |sim, log| {
        for letters in ["ab", "xy"] {
            let handler = sim.register_with(2, letters, logging(&log))?;
            letters.chars().try_for_each(|letter| handler.post(letter))?;
        }
        Ok(())
    });
    assert_eq!(seen, ["abxy", "axby", "axyb", "xaby", "xayb", "xyab"]);
}

#[test]
fn concurrent_messages_end_in_every_order_that_so_many_workers_allow() {
    let with = |workers| {
        orders(Explorer::new().seeds(0..3000), move |sim, log| {
            let pool = sim.thread_pool(workers)?;
            let handler = pool.register_concurrent(3, "any", logging(&log))?;
            Ok("abc".chars().try_for_each(|letter| handler.post(letter))?)
        })
    };
    assert_eq!(with(1), ["abc"]);
    assert_eq!(with(2), ["abc", "acb", "bac", "bca"]);
    assert_eq!(with(3), ALL_OF_THREE);
}

#[test]
fn a_low_call_can_end_before_a_high_one_only_beside_it_on_a_pool() {
    let with = |workers| {
        orders(Explorer::new(), move |sim, log| {
            let pool = sim.thread_pool(workers)?;
            let high = pool.register_with(1, Priority::High, logging(&log))?;
            let low = pool.register_with(1, Priority::Low, logging(&log))?;
            Ok(high.post('H').and(low.post('l'))?)
        })
    };
    assert_eq!(with(1), ["Hl"]);
    assert_eq!(with(2), ["Hl", "lH"]);
}

fn interrupted(explorer: Explorer) -> Vec<String> {
    orders(explorer, |sim, log| {
        let sink = sim.register_with(4, "sink", logging(&log))?.address();
        let to = sink.clone();
        let twice = move |()| "ab".chars().for_each(|letter| to.post(letter).unwrap());
        sim.register_with(1, "twice", twice)?.post(())?;
        sim.outside("interrupt", move || sink.post('!').ok().and(None));
        Ok(())
    })
}

#[test]
fn an_outside_post_lands_before_a_call_inside_it_or_after_it() {
    assert_eq!(interrupted(Explorer::new()), ["!ab", "a!b", "ab!"]);
}

#[test]
fn whole_calls_have_nothing_inside_them() {
    assert_eq!(interrupted(Explorer::new().whole_calls()), ["!ab", "ab!"]);
}

#[test]
fn a_pool_runs_between_the_tests_posts_and_the_simulators_own_handlers_do_not() {
    let seen = outcomes(Explorer::new(), |sim| {
        let pool = sim.thread_pool(1)?;
        let (own, pooled) = (sim.register(2, |()| {})?, pool.register(2, |()| {})?);
        (0..2).try_for_each(|_| own.post(()).and(pooled.post(())))?;
        Ok((own.figures().handled, pooled.figures().handled))
    });
    assert_eq!(seen, [(0, 0), (0, 1), (0, 2)].into());
}

#[test]
fn a_tick_and_a_post_of_the_same_instant_come_in_either_order() {
    let seen = orders(Explorer::new().lateness(ms(0)), |sim, log| {
        let handler = sim.register(1, logging(&log))?;
        handler.every(ms(600), 0, |_| 't')?;
        let mut pauses = [ms(600)].into_iter();
        sim.outside("poster", move || pauses.next().or_else(|| handler.post('p').ok().and(None)));
        Ok(())
    });
    assert_eq!(seen, ["pt", "tp"]);
}

#[test]
fn a_timer_is_never_early_and_is_as_late_as_the_lateness_and_no_more() {
    let seen = outcomes(Explorer::new().lateness(ms(40)), |sim| {
        let (pool, log) = (sim.thread_pool(2)?, Log::new());
        let measure = |log: Log<_>| {
            with_context(move |tick: Tick, cx| {
                assert!(cx.scheduler().now() >= tick.deadline);
                log.push(cx.scheduler().now().duration_since(tick.deadline));
                // Each post is a chance to be held up again.
                let _ = mailbox(1).map(|nowhere| nowhere.post(()));
            })
        };
        for delay in (1..=6).map(|n| ms(7 * n)) {
            sim.register(1, measure(log.clone()))?.tick_after(delay)?;
            pool.register(1, measure(log.clone()))?.tick_after(delay)?;
        }
        sim.advance(ms(1000));
        let late = log.take();
        assert_eq!(late.len(), 12);
        Ok(late.into_iter().max().unwrap())
    });
    assert_eq!((seen.first(), seen.last()), (Some(&ms(0)), Some(&ms(40))));
    assert!(seen.len() > 10, "{seen:?}");
}

#[test]
fn all_that_is_due_has_run_when_an_advance_ends() {
    Explorer::new().lateness(ms(5000)).run(|sim| {
        let ticks = sim.register(1, |_: Tick| {})?;
        for count in 1..=5 {
            ticks.tick_after(ms(10))?;
            sim.advance(ms(10));
            assert_eq!(
                (ticks.figures().handled, sim.now()),
                (count, Instant::ZERO + ms(10 * count))
            );
        }
        Ok(())
    });
}

#[test]
fn a_stream_advances_inside_a_call_and_beside_a_high_backlog() {
    let seen = orders(Explorer::new(), |sim, log| {
        let (stream, sink) = (sim.stream(2)?, sim.register_with(4, "sink", logging(&log))?);
        let submit = move |()| {
            stream.notify(sink.reserve(0, |_| 's').unwrap()).unwrap();
            "ab".chars().for_each(|letter| sink.post(letter).unwrap());
        };
        Ok(sim.register_with(1, Priority::High, submit)?.post(())?)
    });
    assert_eq!(seen, ["abs", "asb", "sab"]);
}

#[test]
fn a_paused_stream_stays_paused() {
    let seen = orders(Explorer::new(), |sim, log| {
        let (stream, sink) = (sim.stream(4)?, sim.register(4, logging(&log))?);
        stream.pause();
        stream.notify(sink.reserve(0, |_| 'a')?)?;
        stream.notify(sink.reserve(0, |_| 'b')?)?;
        sim.advance(ms(100));
        log.push('|');
        assert!(stream.step());
        stream.resume();
        Ok(())
    });
    assert_eq!(seen, ["|ab"]);
}

#[test]
fn with_no_departure_the_order_is_that_of_a_plain_simulator() {
    fn play(sim: &Sim) -> Vec<(u8, u32)> {
        let log = Log::new();
        let handlers = [Priority::Normal, Priority::Normal, Priority::Low, Priority::High];
        let inboxes = handlers.map(|_| mailbox::<u32>(256).unwrap());
        for (number, priority) in (0..).zip(handlers) {
            let (log, all) = (log.clone(), inboxes.clone());
            let pass_on = move |n: u32| {
                log.push((number, n));
                (n.is_multiple_of(3) && n > 0)
                    .then(|| all[n as usize / 3 % 4].post(n / 2).unwrap());
            };
            sim.register_with(&inboxes[usize::from(number)], priority, pass_on).unwrap();
        }
        (0..150).for_each(|n| inboxes[n as usize % 3].post(n).unwrap());
        sim.run_until_idle();
        log.take()
    }

    // A pool has a simulator take the explorer's steps, with no plan to depart from them.
    let stepped = Sim::new();
    let _pool = stepped.thread_pool(1).unwrap();
    assert_eq!(play(&stepped), play(&Sim::new()));
}

/// Two sets of flags are due, and the first asks for a shutdown.
fn stopping(sim: &Sim, log: Log<char>) -> super::Outcome {
    let mut guard = None;
    let handler = with_context(move |letter, cx| {
        log.push(letter);
        match letter {
            'a' => cx.scheduler().request_shutdown(ms(100)),
            'S' => _ = guard.replace(cx.keep_alive()),
            _ => {}
        }
    });
    let life = |event| if event == LifeEvent::Stop { 'S' } else { '.' };
    let handler = sim.register(1, with_life(life, handler))?;
    sim.register(1, with_life(drop, |()| {}))?;
    sim.run_until_idle();
    handler.flags(0, |_| 'a')?.raise(1)?;
    handler.flags(0, |_| 'b')?.raise(1)?;
    Ok(())
}

#[test]
fn a_stop_comes_when_a_turn_ends_which_may_be_after_any_call() -> super::Outcome {
    assert_eq!(orders(Explorer::new(), stopping), [".aSb", ".abS"]);
    for is_stepped in [false, true] {
        let (sim, log) = (Sim::new(), Log::new());
        let _pool = is_stepped.then(|| sim.thread_pool(1));
        stopping(&sim, log.clone())?;
        sim.advance(ms(1000));
        assert_eq!(String::from_iter(log.take()), ".abS");
    }
    Ok(())
}

#[test]
fn an_interrupt_lands_between_a_messages_leaving_its_mailbox_and_its_call() {
    let seen = orders(Explorer::new().whole_calls(), |sim, log| {
        let handler = sim.register(1, logging(&log))?;
        handler.post('c')?;
        sim.outside("interrupt", move || {
            log.push(if handler.figures().depth == 1 { '1' } else { '0' });
            None
        });
        Ok(())
    });
    assert_eq!(seen, ["0c", "1c", "c0"]);
}

#[test]
fn an_outside_step_can_have_a_lateness_of_its_own() {
    let explorer = Explorer::new().lateness(ms(90)).lateness_of("prompt", ms(1));
    let seen = outcomes(explorer, |sim| {
        let log = Log::new();
        for name in ["prompt", "slow"] {
            let (log, clock) = (log.clone(), sim.clock());
            sim.outside(name, move || {
                log.push((name, clock.now().duration_since(Instant::ZERO)));
                None
            });
        }
        sim.advance(ms(1000));
        Ok(log.take())
    });
    let latest = |name| seen.iter().flatten().filter(|it| it.0 == name).map(|it| it.1).max();
    assert_eq!((latest("prompt"), latest("slow")), (Some(ms(1)), Some(ms(90))));
}

#[test]
fn a_test_chooses_any_number_of_a_range_and_plainly_the_first() {
    assert_eq!(outcomes(Explorer::new(), |sim| Ok(sim.choose(3..=6))), [3, 4, 5, 6].into());
    assert_eq!(outcomes(Explorer::new().seeds(0..9), |sim| Ok(sim.choose(0..=u64::MAX))).len(), 9);
    assert_eq!(Sim::new().choose(3..=6), 3);
}

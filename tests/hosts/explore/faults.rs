//! Faults strike only on request, where they are asked for, and as real ones would.

use postlude::sim::{Explorer, Fault};
use postlude::stream::Stream;
use postlude::*;

use super::{Log, Outcome, ms, outcomes};

/// What a handler is told when it sends to "sink" in each way that can find a mailbox full.
fn refusals(sim: &Sim) -> Outcome<Vec<usize>> {
    let (log, router) = (Log::new(), Router::<u8, 2>::new());
    let sink = sim.register_with(16, "sink", |_: u8| {})?.address();
    let topic = Box::leak(Box::new(Topic::<u8, 1>::new()));
    let subscriber = sim.register_with(1, "sink", |_: Published<u8>| {})?;
    let _subscription = topic.subscribe(subscriber.address(), WhenFull::Miss)?;
    let _route = router.bind(1, sink.clone())?;
    let (noted, own) = (log.clone(), sink.clone());
    let send = move |()| {
        let refused = [
            own.post(0).is_err(),
            own.offer(0).is_err(),
            own.permit().is_err(),
            own.reserve(0, |_: Done<()>| 0).is_err(),
            own.request(ms(1), 0, |_: Done<()>| 0).is_err(),
            own.lend((), 0, |_| 0).is_err(),
            own.adapt(|()| 0).post(()).is_err(),
            router.post(1, 0).is_err(),
            topic.publish(0).unwrap().missed == 1,
        ];
        (0..)
            .zip(refused)
            .filter(|(_, is_refused)| *is_refused)
            .for_each(|(way, _)| noted.push(way));
    };
    sim.register_with(1, "sender", send)?.post(())?;
    sim.run_until_idle();
    let refused = log.take();
    // An offer is not counted.
    let counted = refused.iter().filter(|&&way| way != 1).count() as u64;
    assert_eq!(sim.figures().refused, counted);
    Ok(refused)
}

#[test]
fn every_way_to_send_can_find_a_mailbox_full_and_is_counted() {
    let seen = outcomes(Explorer::new().inject(Fault::Full), refusals);
    assert!((0..9).all(|way| seen.contains(&vec![way])), "{seen:?}");
    assert!(seen.contains(&vec![]));
}

#[test]
fn nothing_is_injected_unasked_or_at_another_name() {
    assert_eq!(outcomes(Explorer::new(), refusals), [vec![]].into());
    assert_eq!(
        outcomes(Explorer::new().inject_into("sender", Fault::Full), refusals),
        [vec![]].into()
    );
    assert!(outcomes(Explorer::new().inject_into("sink", Fault::Full), refusals).len() > 9);
}

#[test]
fn a_mailbox_that_is_closed_says_so_and_not_that_it_is_full() {
    Explorer::new().inject(Fault::Full).run(|sim| {
        let gone = sim.register(1, |()| {})?;
        gone.remove(Removal::Discard)?;
        let check = move |()| assert_eq!(gone.post(()).unwrap_err().reason, Refusal::Removed);
        Ok(sim.register(1, check)?.post(())?)
    });
}

#[test]
fn a_completion_fails_or_is_abandoned_but_never_one_of_the_tests_own() {
    let [failed, abandoned] = [Failure::Device(3), Failure::Abandoned].map(Fault::Failure);
    let seen = outcomes(Explorer::new().inject(failed).inject(abandoned), |sim| {
        let log = Log::new();
        let noted = log.clone();
        let hear = move |done: Done<()>| noted.push((done.key, format!("{:?}", done.result)));
        let hearer = sim.register(2, hear)?;
        hearer.reserve(0, |done| done)?.complete(());
        let worker = sim.register(1, |done: Completion<()>| done.complete(()))?;
        worker.post(hearer.reserve(1, |done| done)?)?;
        sim.run_until_idle();
        let [own, workers] = log.take().try_into().unwrap();
        assert_eq!(own, (0, "Ok(())".into()));
        Ok(workers.1)
    });
    assert_eq!(seen, ["Err(Abandoned)", "Err(Device(3))", "Ok(())"].map(String::from).into());
}

#[test]
fn a_stream_that_fails_one_operation_fails_all_the_rest() {
    let explorer = Explorer::new().inject_into("stream", Fault::Failure(Failure::Device(700)));
    let seen = outcomes(explorer.inject(Fault::Panic).inject(Fault::Full), |sim| {
        let (stream, replies) = (sim.stream(4)?, pool(3)?);
        let mut pending = Vec::new();
        for _ in 0..3 {
            let (done, reply) = replies.vacancy()?.reply();
            pending.push(stream.notify(done).map(|()| reply).ok());
        }
        let succeeds = |reply| sim.wait(reply, ms(1000)).unwrap() == Ok(());
        let results: Vec<_> = pending.into_iter().map(|it| it.is_some_and(succeeds)).collect();
        assert!(results.is_sorted_by(|earlier, later| earlier >= later));
        Ok(results.into_iter().filter(|&is_ok| is_ok).count())
    });
    assert_eq!(seen, [0, 1, 2, 3].into());
}

#[test]
fn an_injected_panic_retires_or_restarts_its_handler_and_fails_no_test() {
    let seen = outcomes(Explorer::new().inject(Fault::Panic), |sim| {
        let plain = sim.register_with(2, "plain", |()| {})?;
        let supervised = sim.register_with(2, "supervised", restarting(9, ms(1), || |()| {}))?;
        (0..2).try_for_each(|_| plain.post(()).and(supervised.post(())))?;
        sim.run_until_idle();
        assert_eq!((supervised.figures().handled, supervised.is_removed()), (2, false));
        assert_eq!(plain.is_removed(), plain.figures().panicked == 1);
        Ok((plain.figures().discarded, supervised.figures().panicked))
    });
    assert!(seen.is_superset(&[(0, 0), (1, 0), (0, 1), (0, 2)].into()), "{seen:?}");
}

#[test]
fn a_spawned_future_loses_no_wake_up_to_a_fault() {
    Explorer::new().inject(Fault::Panic).inject(Fault::Full).run(|sim| {
        let spawner: Spawner<256, _> = sim.spawner(1, "futures")?;
        let ((ask, question), (done, answer)) =
            (pool(1)?.vacancy()?.reply(), pool(1)?.vacancy()?.reply());
        spawner.spawn(question, done)?;
        let mut ask = Some(ask);
        sim.outside("waker", move || ask.take().map(|ask| ask.complete(7)).and(None));
        assert_eq!(sim.wait(answer, ms(1000))?, Ok(Ok(7)));
        Ok(())
    });
}

#[test]
fn an_early_shutdown_lands_at_any_point_and_reaches_the_pools_too() {
    let seen = outcomes(Explorer::new().inject(Fault::Shutdown(ms(0))), |sim| {
        let (pool, handler) = (sim.thread_pool(1)?, sim.register(4, |()| {})?);
        (0..4).try_for_each(|_| handler.post(()))?;
        sim.run_until_idle();
        assert_eq!(pool.is_stopped(), sim.is_stopped());
        Ok((handler.figures().handled, sim.is_stopped()))
    });
    assert_eq!(seen, [(0, true), (1, true), (2, true), (3, true), (4, false)].into());
}

#[test]
fn a_fault_strikes_at_a_types_short_name_and_a_name_that_nothing_has_is_an_error() {
    struct Parser;

    impl Handler<()> for Parser {
        fn handle(&mut self, (): (), _: &Context<()>) {}
    }

    let panics = |name| {
        outcomes(Explorer::new().seeds(0..100).inject_into(name, Fault::Panic), |sim| {
            sim.register(1, Parser)?.post(())?;
            Ok(sim.shutdown(ms(1000)).totals.panicked)
        })
    };
    assert_eq!(panics("Parser"), [0, 1].into());
    let payload = std::panic::catch_unwind(|| panics("Praser")).unwrap_err();
    assert!(payload.downcast::<String>().unwrap().contains(r#"called "Praser""#));
}

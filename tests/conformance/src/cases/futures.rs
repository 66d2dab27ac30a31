use core::future::poll_fn;
use core::task::Poll;

use super::prelude::*;
use super::requests::ask;

const POLLED: u8 = 220;

/// Logs each poll and its own end. Its output is that of `input`, or with none, 7.
fn errand(log: &'static Log, mut input: Option<Pending<u8>>) -> impl Future<Output = u8> + Send {
    let token = log.token(DROPPED);
    poll_fn(move |cx| {
        let poll = input.as_mut().map_or(Poll::Ready(7), |it| Pin::new(it).poll(cx).map(code));
        token.log().push(POLLED);
        poll
    })
}

/// A spawner, and a handler that logs its futures' outcomes.
struct Bench {
    log: &'static Log,
    asker: Registration<u8>,
    spawner: Spawner,
}

impl Bench {
    fn new(rig: &impl Rig) -> Option<Self> {
        let (log, spawner) = (rig.log(), spawner(rig, Options::new())?);
        Some(Self { log, asker: rig.serve(log.recorder()), spawner })
    }

    fn completion(&self) -> Completion<u8> {
        self.asker.reserve(0, outcome).unwrap()
    }

    fn start(&self, input: Option<Pending<u8>>) -> Spawned {
        self.spawner.start(errand(self.log, input), self.completion())
    }

    /// Starts an errand, and returns its input once it has been polled.
    fn start_waiting(&self, rig: &impl Rig) -> (Completion<u8>, Spawned) {
        let ((input, pending), polls) = (rig.reply(), self.log.count(POLLED));
        let spawned = self.start(Some(pending));
        rig.until(|| self.log.count(POLLED) > polls);
        (input, spawned)
    }
}

pub fn a_future_is_polled_when_it_is_woken_and_dropped_before_its_output_is_heard(rig: &impl Rig) {
    let Some(bench) = Bench::new(rig) else { return };
    let (input, spawned) = bench.start_waiting(rig);
    rig.let_pass(SHORT);
    input.complete(1);
    rig.settle();
    assert_eq!(spawned.cancel(), Race::TooLate);
    bench.log.assert(&[POLLED, POLLED, DROPPED, 1]);
}

pub fn a_future_that_wakes_itself_is_polled_once_more_and_starves_no_other(rig: &impl Rig) {
    fn restless(log: &'static Log) -> impl Future<Output = u8> {
        poll_fn(|cx| {
            (0..3).for_each(|_| cx.waker().wake_by_ref());
            if log.count(7) == 1 { Poll::Ready(1) } else { Poll::Pending }
        })
    }

    let Some(bench) = Bench::new(rig) else { return };
    bench.spawner.start(restless(bench.log), bench.completion());
    bench.start(None);
    rig.settle();
    bench.log.assert(&[POLLED, DROPPED, 7, 1]);
    assert_eq!(rig.scheduler().figures().refused, 0);
}

pub fn a_future_can_be_cancelled_asleep_or_in_the_poll_that_ends_it(rig: &impl Rig) {
    async fn cancels_itself(own: Pending<Spawned>, log: &'static Log) -> u8 {
        log.push((own.await.unwrap().cancel() == Race::Won).into());
        9
    }

    let Some(bench) = Bench::new(rig) else { return };
    let (input, asleep) = bench.start_waiting(rig);
    assert_eq!((asleep.clone().cancel(), asleep.cancel()), (Race::Won, Race::TooLate));
    rig.settle();
    assert!(!input.is_wanted());

    let (tell, own) = rig.reply();
    tell.complete(bench.spawner.start(cancels_itself(own, bench.log), bench.completion()));
    rig.settle();
    bench.log.assert(&[POLLED, DROPPED, CANCELLED, 1, CANCELLED]);
}

pub fn a_future_that_is_cancelled_in_line_is_not_polled(rig: &impl Rig) {
    // A spawner polls one future at a time, so the other stays in line while this one runs.
    async fn wakes_and_cancels(other: Pending<(Completion<u8>, Spawned)>) -> u8 {
        let (input, spawned) = other.await.unwrap();
        input.complete(1);
        (spawned.cancel() == Race::Won).into()
    }

    let Some(bench) = Bench::new(rig) else { return };
    let (tell, other) = rig.reply();
    tell.complete(bench.start_waiting(rig));
    let (completion, won) = rig.reply();
    bench.spawner.start(wakes_and_cancels(other), completion);
    assert_eq!(rig.finish(won), Ok(1));
    rig.settle();
    bench.log.assert(&[POLLED, DROPPED, CANCELLED]);

    // Nobody polls this dispatcher before the cancel.
    let other = rig.keep(Dispatcher::<2>::new()).runner();
    let spawner = other.spawner(rig.keep(Futures::<1>::new()), Options::new()).unwrap();
    assert_eq!(spawner.delay().unwrap_err(), SourceError::NoClock);
    let new = spawner.spawn(errand(bench.log, None), bench.completion()).unwrap();
    assert_eq!((new.cancel(), bench.log.len()), (Race::Won, 3));
    while other.poll() == Status::Busy {}
    rig.settle();
    bench.log.assert(&[POLLED, DROPPED, CANCELLED, DROPPED, CANCELLED]);
}

pub fn a_future_that_is_woken_when_it_is_not_wanted_is_dropped_unpolled(rig: &impl Rig) {
    let Some(bench) = Bench::new(rig) else { return };
    let ((input, pending), (completion, request)) = (rig.reply(), ask(&bench.asker, LONG));
    bench.spawner.start(errand(bench.log, Some(pending)), completion);
    rig.until(|| bench.log.len() == 1);
    request.cancel();
    rig.until(|| bench.log.count(CANCELLED) == 1);
    input.complete(1);
    rig.settle();
    assert_eq!([POLLED, DROPPED].map(|it| bench.log.count(it)), [1, 1]);
    assert_eq!(bench.log.len(), 3);
}

pub fn a_full_spawner_hands_both_back_and_has_room_when_an_outcome_is_heard(rig: &impl Rig) {
    let Some(bench) = Bench::new(rig) else { return };
    let _for_ever = bench.start_waiting(rig);
    let (_input, spawned) = bench.start_waiting(rig);
    let (completion, mut pending) = rig.reply();
    let refused = bench.spawner.spawn(errand(bench.log, None), completion);
    let Refused { reason, payload: (future, completion), .. } = refused.unwrap_err();
    assert_eq!(reason, Refusal::Full);
    spawned.cancel();
    rig.until(|| bench.log.count(CANCELLED) == 1);
    bench.spawner.start(future, completion);
    assert_eq!(rig.finish(&mut pending), Ok(7));
}

pub fn a_futures_place_is_free_before_its_outcome_is_given(rig: &impl Rig) {
    // A constructor runs as the outcome is given, and here the output is the spawner itself.
    fn respawn(done: Done<(Spawner<64>, Completion<u8>)>) -> u8 {
        let (spawner, next) = done.result.unwrap();
        spawner.spawn(core::future::ready(2), next).is_ok().into()
    }

    let (log, other) = (rig.log(), rig.keep(Dispatcher::<2>::new()).runner());
    let runner = rig.send_runner().unwrap_or(&other);
    let spawner = runner.spawner(rig.keep(Futures::<1, 64>::new()), Options::new()).unwrap();
    let asker = rig.serve(log.recorder());
    let output = (spawner.clone(), asker.reserve(0, outcome).unwrap());
    spawner.spawn(core::future::ready(output), asker.reserve(0, respawn).unwrap()).unwrap();
    while other.poll() == Status::Busy {}
    rig.settle();
    assert_eq!((log.count(1), log.count(2)), (1, 1));
}

pub fn a_stale_waker_or_handle_does_its_places_next_future_no_harm(rig: &impl Rig) {
    let Some(bench) = Bench::new(rig) else { return };
    let _for_ever = bench.start_waiting(rig);
    let (completion, waker) = rig.reply();
    let stale = bench.spawner.start(poll_fn(own_waker), completion);
    let waker = rig.finish(waker).unwrap();
    waker.wake_by_ref();
    assert_eq!(stale.cancel(), Race::TooLate);

    let (input, _) = bench.start_waiting(rig);
    assert_eq!(stale.cancel(), Race::TooLate);
    waker.wake_by_ref();
    rig.until(|| bench.log.len() == 3);
    input.complete(1);
    rig.until(|| bench.log.count(1) == 1);
    bench.log.assert(&[POLLED, POLLED, POLLED, POLLED, DROPPED, 1]);
    rig.shut_down(Duration::ZERO);
    waker.wake();

    fn own_waker(cx: &mut core::task::Context) -> Poll<core::task::Waker> {
        Poll::Ready(cx.waker().clone())
    }
}

/// Sleeps `times` over for [`SHORT`], and logs each.
async fn sleeper(delay: AsyncDelay, times: u8, log: &'static Log) -> u8 {
    for time in 0..times {
        delay.sleep(SHORT).await;
        log.push(time);
    }
    9
}

pub fn a_delay_is_never_early_counts_from_its_first_poll_and_needs_no_room<R: Rig>(rig: &R) {
    let Some(bench) = Bench::new(rig) else { return };
    let delay = bench.spawner.delay().unwrap();
    let unpolled = delay.sleep(SHORT);
    rig.let_pass(SHORT);
    (0..R::SOURCES).for_each(|_| drop(bench.asker.after(LONG, 0, |_| 0).unwrap()));
    let start = rig.scheduler().now();
    rig.finish(unpolled);
    // One that is dropped as it waits leaves nothing behind.
    assert!(is_pending(pin!(delay.sleep(SHORT))));
    bench.spawner.start(sleeper(delay.clone(), 2, bench.log), bench.completion());
    rig.settle();
    assert!(rig.scheduler().now() >= start + 3 * SHORT);
    bench.log.assert(&[0, 1, 9]);
}

pub fn shutdown_waits_for_futures_whose_wakers_and_delays_go_on_working(rig: &impl Rig) {
    let Some(bench) = Bench::new(rig) else { return };
    let delay = bench.spawner.delay().unwrap();
    let (input, _) = bench.start_waiting(rig);
    bench.spawner.start(sleeper(delay, 2, bench.log), bench.completion());
    rig.scheduler().request_shutdown(LONG);
    rig.until(|| bench.log.count(9) == 1);
    let late = bench.spawner.spawn(errand(rig.log(), None), rig.reply().0);
    assert_eq!(refusal(late), Refusal::ShuttingDown);
    input.complete(5);
    rig.finish(rig.scheduler().stopped());
    bench.log.assert(&[POLLED, 0, 1, 9, POLLED, DROPPED, 5]);
    assert!(!rig.scheduler().timed_out());
    assert!(bench.spawner.delay().is_err());
}

pub fn at_shutdowns_limit_a_future_is_dropped_and_says_so(rig: &impl Rig) {
    let (log, Some(spawner)) = (rig.log(), spawner(rig, Options::new())) else { return };
    let ((_input, pending), (completion, outcome)) = (rig.reply(), rig.reply());
    let spawned = spawner.start(errand(log, Some(pending)), completion);
    rig.until(|| log.len() == 1);
    rig.shut_down(SHORT);
    assert_eq!(
        (rig.finish(outcome), spawned.cancel()),
        (Err(Failure::ShuttingDown), Race::TooLate)
    );
    log.assert(&[POLLED, DROPPED]);
    assert_eq!((rig.scheduler().timed_out(), rig.scheduler().figures().reserved), (true, 0));
}

pub fn a_future_outlives_its_spawner_and_its_handle(rig: &impl Rig) {
    let Some(bench) = Bench::new(rig) else { return };
    let (log, (input, spawned)) = (bench.log, bench.start_waiting(rig));
    drop((bench, spawned));
    input.complete(1);
    rig.settle();
    log.assert(&[POLLED, POLLED, DROPPED, 1]);
}

pub fn a_spawner_has_one_line_of_figures_and_its_storage_to_itself(rig: &impl Rig) {
    let (storage, Some(runner)) = (rig.keep(Futures::<1, 8>::new()), runner(rig)) else { return };
    let make = |options: Options| either!(&runner, |it| it.spawner(storage, options).map(drop));
    assert_eq!(
        [Priority::Low.into(), Options::new()].map(make),
        [Ok(()), Err(SetupError::Occupied)]
    );
    spawner(rig, "drivers");
    let lines = rig.scheduler().handlers().map(|it| (it.name, it.priority));
    assert!(lines.eq([("futures", Priority::Low), ("drivers", Priority::Normal)]));
    rig.shut_down(LONG);
    assert_eq!(make(Options::new()), Err(SetupError::Occupied));
    let unused = rig.keep(Futures::<1, 8>::new());
    let late = either!(&runner, |it| it.spawner(unused, Options::new()).map(drop));
    assert_eq!(late, Err(SetupError::ShuttingDown));
    assert!(!rig.scheduler().timed_out());
}

pub fn futures_are_polled_at_their_spawners_priority(rig: &impl Rig) {
    let log = rig.log();
    let normal = rig.serve(log.recorder());
    let [Some(low), Some(high)] = [Priority::Low, Priority::High].map(|at| {
        let (input, pending) = rig.reply();
        spawner_of::<1>(rig, at.into())?
            .start(logs_input(pending, log), normal.reserve(0, outcome).unwrap());
        Some(input)
    }) else {
        return;
    };
    rig.let_pass(Duration::ZERO);
    let trigger = rig.register_with(
        rig.mailbox::<_, 1>(),
        Options::new(),
        |(low, normal, high): (Completion<u8>, Address<u8>, Completion<u8>)| {
            low.complete(3);
            normal.post(2).unwrap();
            high.complete(1);
        },
    );
    trigger.unwrap().post((low, normal.address(), high)).unwrap();
    rig.settle();
    log.assert(&[1, 2, 0, 3, 0]);

    async fn logs_input(input: Pending<u8>, log: &'static Log) -> u8 {
        log.push(code(input.await));
        0
    }
}

pub fn a_panic_in_a_future_costs_no_place_and_no_other_future(rig: &impl Rig) {
    let Some(bench) = Bench::new(rig) else { return };
    let (input, _) = bench.start_waiting(rig);
    for panics in 1..=2 {
        let token = bench.log.token(DROPPED);
        let fragile = poll_fn(move |_| {
            let _ = &token;
            panic!("a future that is meant to panic")
        });
        bench.spawner.start(fragile, bench.completion());
        rig.until(|| bench.log.count(PANICKED) == panics);
    }
    input.complete(1);
    rig.settle();
    bench.log.assert(&[POLLED, DROPPED, PANICKED, DROPPED, PANICKED, POLLED, DROPPED, 1]);
    assert_eq!(rig.scheduler().figures().panicked, 2);
}

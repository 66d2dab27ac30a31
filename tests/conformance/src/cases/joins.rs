use super::prelude::*;
use super::requests::Stopwatch;

type Joins = PoolHandle<Join<u8, 4>>;
type All = Done<Outcomes<u8, 4>>;

/// Logs whether the join's slot is free again, and then each outcome.
fn gatherer(log: &'static Log, joins: Joins) -> impl Fn(All) + Send {
    move |done| {
        log.push(joins.vacancy().is_ok().into());
        done.result.unwrap().into_iter().for_each(|result| log.push(code(result)));
    }
}

fn parts<const N: usize>(scatter: Scatter<u8, 4>) -> [Completion<u8>; N] {
    core::array::from_fn(|_| scatter.part().unwrap())
}

fn all(rig: &impl Rig) -> (&'static Log, Scatter<u8, 4>) {
    let (log, joins) = (rig.log(), rig.pool::<_, 1>());
    let asker =
        rig.register_with(rig.mailbox::<_, 1>(), Options::new(), gatherer(log, joins.clone()));
    (log, joins.vacancy().unwrap().join_all(asker.unwrap().completion().unwrap()))
}

fn first(joins: &Joins, asker: &Address<u8>) -> Scatter<u8, 4> {
    joins.vacancy().unwrap().join_first(asker.reserve(0, outcome).unwrap())
}

pub fn a_join_gives_every_outcome_once_in_the_order_of_its_parts(rig: &impl Rig) {
    let (log, scatter) = all(rig);
    let worker = rig.serve(|part: Completion<u8>| {
        let index = part.key() as u8;
        part.complete(10 + index);
    });
    let [zero, one, two] = [(); 3].map(|()| scatter.part().unwrap());
    [two, zero, one].into_iter().for_each(|part| worker.post(part).unwrap());
    rig.until(|| worker.figures().handled == 3);
    // All have ended, and the scatter can still make another.
    let [last] = parts(scatter);
    rig.let_pass(Duration::ZERO);
    log.assert(&[]);
    worker.post(last).unwrap();
    rig.settle();
    log.assert(&[1, 10, 11, 12, 13]);
}

pub fn a_join_tells_of_parts_that_were_cancelled_refused_dropped_or_timed_out(rig: &impl Rig) {
    let ((log, scatter), stopwatch) = (all(rig), Stopwatch::new(rig));
    let [cancelled, refused, dropped, silent] = parts(scatter);
    let silent = stopwatch.limit(silent, 1);
    cancelled.cancel();
    refused.fail(Refusal::Full.into());
    drop(dropped);
    assert_eq!((silent.key(), silent.is_wanted()), (3, true));
    stopwatch.serve(1);
    rig.settle();
    log.assert(&[1, CANCELLED, FULL, ABANDONED, TIMED_OUT]);
    assert!(!silent.is_wanted());
}

pub fn a_join_refuses_one_part_too_many_and_keeps_the_rest(rig: &impl Rig) {
    let (log, scatter) = all(rig);
    (1..=4).for_each(|value| scatter.part().unwrap().complete(value));
    assert_eq!(scatter.part().unwrap_err(), Refusal::Full);
    drop(scatter);
    rig.settle();
    log.assert(&[1, 1, 2, 3, 4]);
}

pub fn a_join_with_no_parts_gives_no_outcomes_or_is_abandoned(rig: &impl Rig) {
    let (log, scatter) = all(rig);
    drop(scatter);
    rig.settle();
    drop(first(&rig.pool::<_, 1>(), &rig.serve(log.recorder())));
    rig.settle();
    log.assert(&[1, ABANDONED]);
}

pub fn the_first_value_answers_a_join_and_the_other_parts_are_not_wanted(rig: &impl Rig) {
    let (log, joins) = (rig.log(), rig.pool::<_, 1>());
    let [failed, late, winner, dropped] = parts(first(&joins, &rig.serve(log.recorder())));
    failed.fail(Failure::Code(9));
    assert!(late.is_wanted());
    winner.complete(1);
    rig.settle();
    assert!(!late.is_wanted() && !dropped.is_wanted());
    late.complete(2);
    assert_eq!(joins.figures().depth, 1);
    drop(dropped);
    rig.settle();
    log.assert(&[1]);
    assert_eq!((joins.figures().depth, joins.figures().discarded), (0, 1));
}

pub fn a_join_whose_parts_all_fail_gives_the_failure_of_the_one_made_first(rig: &impl Rig) {
    let (log, joins) = (rig.log(), rig.pool::<_, 1>());
    let [zero, one, two] = parts(first(&joins, &rig.serve(log.recorder())));
    [(one, 11), (zero, 10), (two, 12)].into_iter().for_each(|(it, n)| it.fail(Failure::Code(n)));
    rig.settle();
    log.assert(&[10]);
    assert_eq!(joins.figures().depth, 0);
}

pub fn a_joins_slot_is_free_before_its_outcome_is_given(rig: &impl Rig) {
    // A constructor runs as the outcome is given, and here the value is the pool itself.
    struct Nest(PoolHandle<Join<Nest, 1>>);

    let (log, joins) = (rig.log(), rig.pool::<Join<Nest, 1>, 1>());
    let asker = rig.serve(log.recorder());
    let in_use = |done: Done<Nest>| code(done.result.map(|it| it.0.figures().depth as u8));
    let part = joins.vacancy().unwrap().join_first(asker.reserve(0, in_use).unwrap()).part();
    part.unwrap().complete(Nest(joins));
    rig.settle();
    log.assert(&[0]);
}

pub fn a_joins_parts_are_not_wanted_once_the_join_is_not(rig: &impl Rig) {
    let (log, joins) = (rig.log(), rig.pool::<Join<u8, 4>, 2>());
    let asker = rig.serve(log.recorder());
    let (whole, request) = asker.request(LONG, 0, outcome).unwrap();
    let [inner] = parts(joins.vacancy().unwrap().join_first(whole));
    let [of_inner] = parts(joins.vacancy().unwrap().join_first(inner));
    assert!(of_inner.is_wanted());
    request.cancel();
    assert!(!of_inner.is_wanted());
    of_inner.complete(1);

    let [part] = parts(joins.vacancy().unwrap().join_all(asker.reserve(0, |_| 2).unwrap()));
    rig.until(|| log.len() == 1);
    assert!(part.is_wanted());
    asker.remove(Removal::Discard).unwrap();
    assert!(!part.is_wanted());
    drop(part);
    rig.settle();
    log.assert(&[CANCELLED]);
    assert_eq!(joins.figures().depth, 0);
}

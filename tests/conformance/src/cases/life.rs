use super::prelude::*;
use crate::either::{Either, either, runner};

pub(super) const START: u8 = 210;
pub(super) const STOP: u8 = 211;
const TICK: u8 = 212;

pub(super) fn life(event: LifeEvent) -> u8 {
    if event == LifeEvent::Start { START } else { STOP }
}

/// Logs all that it hears, and then its own end.
pub(super) struct Listener(pub(super) Token);

impl Handler<u8> for Listener {
    fn life_events(&self) -> Option<fn(LifeEvent) -> u8> {
        Some(life)
    }

    fn handle(&mut self, entry: u8, _: &Context<u8>) {
        self.0.log().push(entry);
    }
}

/// Takes a guard when it is told to stop, and lets go at the third tick of a timer that it makes then.
fn lingerer(rig: &impl Rig, log: &'static Log) -> Registration<u8> {
    let mut guard = None;
    let linger = with_context(move |entry: u8, cx| {
        log.push(entry);
        if entry == STOP {
            guard = Some((cx.keep_alive(), cx.every(SHORT, 0, |_| TICK).unwrap()));
        } else if log.count(TICK) == 3 {
            guard.take().unwrap().1.cancel();
        }
    });
    rig.serve(rig.store(with_life(life, linger)))
}

/// Takes a guard with its first message, and never lets go.
fn clinger(rig: &impl Rig, log: &'static Log) -> Registration<u8> {
    let mut guard = None;
    let cling = with_context(move |entry: u8, cx| {
        guard.get_or_insert_with(|| cx.keep_alive());
        log.push(entry);
    });
    let clinger = rig.serve(rig.store(cling));
    clinger.post(0).unwrap();
    rig.settle();
    clinger
}

pub fn a_handler_is_told_that_it_starts_before_any_message(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 2>());
    [1, 2].into_iter().for_each(|number| inbox.post(number).unwrap());
    let inbox = rig.register_with(inbox, Options::new(), Listener(log.token(DROPPED))).unwrap();
    rig.settle();
    log.assert(&[START, 1, 2]);
    assert_eq!(books(inbox.figures()), (3, 3, 0));
}

pub fn a_handler_makes_its_own_timer_when_it_starts(rig: &impl Rig) {
    let log = rig.log();
    let handler = with_context(|entry: u8, cx| match entry {
        START => drop(cx.after(SHORT, 0, |_| TICK).unwrap()),
        _ => log.push(entry),
    });
    rig.serve(with_life(life, handler));
    rig.until(|| log.len() == 1);
    log.assert(&[TICK]);
}

pub fn a_concurrent_handler_has_its_start_to_itself_and_is_told_once_to_stop(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 8>());
    (0..8).for_each(|_| inbox.post(1).unwrap());
    let handler = with_life(life, |entry| {
        // Time for another worker to overtake it.
        (0..if entry == START { 10_000 } else { 0 }).for_each(|_| core::hint::spin_loop());
        log.push(entry);
    });
    rig.register_concurrent(inbox, Options::new(), handler).unwrap();
    rig.shut_down(LONG);
    assert_eq!(
        (log.position(START), log.count(1), log.count(STOP), log.len()),
        (Some(0), 8, 1, 10)
    );
}

pub fn a_batch_that_is_flushed_at_the_stop_loses_nothing(rig: &impl Rig) {
    let (log, mut batch) = (rig.log(), 0);
    let sink = rig.serve(log.recorder()).address();
    let batcher = with_life(life, move |entry| match entry {
        START => {}
        STOP => sink.post(batch).unwrap(),
        _ => batch += entry,
    });
    let batcher = rig.register_with(rig.mailbox::<u8, 80>(), Options::new(), rig.store(batcher));
    let (batcher, _) = (batcher.unwrap(), rig.settle());
    let hold = batcher.hold().unwrap();
    (0..80).for_each(|_| batcher.post(1).unwrap());
    rig.scheduler().request_shutdown(LONG);
    hold.resume();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[80]);
    assert!(!rig.scheduler().timed_out());
}

pub fn a_drain_and_then_a_shutdown_tell_a_handler_once(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(Listener(log.token(DROPPED)));
    rig.settle();
    let hold = inbox.hold().unwrap();
    inbox.post(1).unwrap();
    inbox.remove(Removal::Drain(LONG)).unwrap();
    rig.scheduler().request_shutdown(LONG);
    hold.resume();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[START, 1, STOP, DROPPED]);
}

pub fn a_discard_tells_nothing_and_the_next_handler_starts_afresh(rig: &impl Rig) {
    let log = rig.log();
    let first = rig.serve(Listener(log.token(DROPPED)));
    rig.settle();
    first.remove(Removal::Discard).unwrap();
    rig.finish(first.removed());
    rig.register_with(first.address(), Options::new(), Listener(log.token(DROPPED))).unwrap();
    rig.shut_down(LONG);
    log.assert(&[START, DROPPED, START, STOP, DROPPED]);
}

pub fn a_handler_that_posts_to_itself_until_it_is_told_to_stop_is_told(rig: &impl Rig) {
    let log = rig.log();
    let spinner = with_context(|entry: u8, cx| match entry {
        STOP => log.push(STOP),
        _ if log.len() == 0 => cx.post(1).unwrap(),
        _ => {}
    });
    let spinner = rig.serve(with_life(life, spinner));
    rig.until(|| spinner.figures().handled > 1);
    rig.shut_down(LONG);
    log.assert(&[STOP]);
    assert!(!rig.scheduler().timed_out());
}

pub fn a_guard_keeps_timers_working_and_shutdown_waits_for_it(rig: &impl Rig) {
    let log = rig.log();
    lingerer(rig, log);
    rig.shut_down(LONG);
    log.assert(&[START, STOP, TICK, TICK, TICK]);
    assert!(!rig.scheduler().timed_out());
}

pub fn a_guard_keeps_timers_working_and_a_drain_waits_for_it(rig: &impl Rig) {
    let log = rig.log();
    let lingerer = lingerer(rig, log);
    lingerer.remove(Removal::Drain(LONG)).unwrap();
    assert_eq!(refusal(lingerer.post(1)), Refusal::Removed);
    rig.finish(lingerer.removed());
    log.assert(&[START, STOP, TICK, TICK, TICK]);
}

pub fn a_draining_handler_that_is_told_to_stop_can_post_and_hear_back(rig: &impl Rig) {
    let log = rig.log();
    let worker = rig.serve(|done: Completion<u8>| done.complete(7)).address();
    let asker = with_context(move |entry: u8, cx| {
        log.push(entry);
        if entry == STOP {
            cx.post(6).unwrap();
            worker.post(cx.reserve(0, |done| code(done.result)).unwrap()).unwrap();
        }
    });
    let asker = rig.serve(rig.store(with_life(life, asker)));
    asker.remove(Removal::Drain(LONG)).unwrap();
    rig.finish(asker.removed());
    log.assert(&[START, STOP, 6, 7]);
}

pub fn a_draining_handler_that_is_kept_alive_refuses_other_handlers(rig: &impl Rig) {
    let clinger = clinger(rig, rig.log());
    clinger.remove(Removal::Drain(LONG)).unwrap();
    let address = clinger.address();
    rig.inside(move || assert_eq!(refusal(address.post(1)), Refusal::Removed));
    clinger.remove(Removal::Discard).unwrap();
}

pub fn only_the_sources_of_a_handler_that_is_kept_alive_work_during_shutdown(rig: &impl Rig) {
    let log = rig.log();
    let (clinger, other) = (clinger(rig, log), rig.serve(log.recorder()));
    let [heard, silent] =
        [&clinger, &other].map(|it| it.flags(0, |raised| raised.bits as u8).unwrap());
    let timer = clinger.after(LONG, 0, |_| TICK).unwrap();
    rig.scheduler().request_shutdown(LONG);
    assert_eq!(silent.raise(1), Err(SourceError::Closed(Refusal::ShuttingDown)));
    assert_eq!((heard.raise(2), timer.reset(SHORT)), (Ok(0), Race::Won));
    assert_eq!(refusal(clinger.post(3)), Refusal::ShuttingDown);
    rig.until(|| log.len() == 3);
    log.assert(&[0, 2, TICK]);
    clinger.remove(Removal::Discard).unwrap();
}

pub fn a_guard_that_is_taken_late_brings_back_what_fell_due_meanwhile(rig: &impl Rig) {
    let (log, mut guard) = (rig.log(), None);
    let inbox = rig.serve(rig.store(with_context(move |entry: u8, cx| {
        log.push(entry);
        drop(core::mem::replace(&mut guard, (entry == 1).then(|| cx.keep_alive())));
    })));
    let hold = inbox.hold().unwrap();
    inbox.flags(0, |_| 2).unwrap().raise(1).unwrap();
    inbox.post(1).unwrap();
    rig.scheduler().request_shutdown(LONG);
    hold.resume();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[1, 2]);
    assert!(!rig.scheduler().timed_out());
}

pub fn a_guard_can_be_dropped_anywhere_and_a_stale_one_does_nothing(rig: &impl Rig) {
    fn hand_out(done: Completion<KeepAlive>, cx: &Context<Completion<KeepAlive>>) {
        done.complete(cx.keep_alive());
    }

    let (replies, inbox) = (rig.pool::<Reply<KeepAlive>, 1>(), rig.mailbox::<_, 1>());
    let [(first, stale), (second, guard)] = [true, false].map(|is_first| {
        let handler = rig.register_with(inbox.clone(), Options::new(), with_context(hand_out));
        let (handler, (done, guard)) = (handler.unwrap(), replies.vacancy().unwrap().reply());
        handler.post(done).unwrap();
        let guard = rig.finish(guard).unwrap();
        handler.remove(if is_first { Removal::Discard } else { Removal::Drain(LONG) }).unwrap();
        rig.until(|| !is_first || handler.is_removed());
        (handler, guard)
    });
    drop(stale);
    rig.let_pass(SHORT);
    assert!(first.is_removed() && !second.is_removed());
    drop(guard);
    rig.finish(second.removed());
}

pub fn a_guard_holds_up_neither_idleness_nor_the_limit_of_a_drain_or_a_shutdown(rig: &impl Rig) {
    let log = rig.log();
    let (drained, stopped) = (clinger(rig, log), clinger(rig, log));
    let start = rig.scheduler().now();
    drained.remove(Removal::Drain(SHORT)).unwrap();
    rig.finish(drained.removed());
    rig.shut_down(SHORT);
    assert!(rig.scheduler().now() >= start + 2 * SHORT);
    assert!(stopped.is_removed() && rig.scheduler().timed_out());
}

pub fn a_handler_is_not_told_to_stop_after_the_limit_and_that_is_a_timeout(rig: &impl Rig) {
    let log = rig.log();
    rig.serve(Listener(log.token(DROPPED)));
    rig.settle();
    rig.shut_down(Duration::ZERO);
    log.assert(&[START, DROPPED]);
    assert!(rig.scheduler().timed_out());
}

pub fn shutdown_counts_the_one_shot_timers_that_never_fired(rig: &impl Rig) {
    let log = rig.log();
    let (inbox, removed) = (rig.serve(log.recorder()), rig.serve(log.recorder()));
    for handler in [&inbox, &inbox, &removed] {
        handler.after(LONG, 0, |_| 1).unwrap();
    }
    inbox.every(LONG, 0, |_| 2).unwrap();
    inbox.flags(0, |_| 3).unwrap();
    inbox.after(LONG, 0, |_| 4).unwrap().cancel();
    inbox.after(SHORT, 0, |_| 5).unwrap();
    removed.remove(Removal::Discard).unwrap();
    rig.until(|| log.len() == 1 && removed.is_removed());
    let draining = clinger(rig, log);
    draining.after(LONG, 0, |_| 6).unwrap();
    draining.remove(Removal::Drain(LONG)).unwrap();
    rig.shut_down(SHORT);
    assert_eq!(rig.scheduler().unfired_timers(), 3);
}

pub fn joined_dispatchers_post_to_each_other_until_all_are_quiet(rig: &impl Rig) {
    fn bouncer(log: &'static Log, to: Address<u8>) -> impl FnMut(u8) + Send {
        move |left| {
            log.push(left);
            left.checked_sub(1).into_iter().for_each(|left| to.post(left).unwrap());
        }
    }

    let (log, other) = (rig.log(), rig.keep(Dispatcher::<0>::new()).runner());
    let Some(runner) = runner(rig) else { return };
    let share = || either!(&runner, |it| it.share_shutdown(&other));
    assert_eq!((share(), share()), (Ok(()), Err(SetupError::Occupied)));
    let (here, there) = (rig.mailbox::<u8, 1>(), rig.mailbox::<u8, 1>());
    rig.register_with(here.clone(), Options::new(), bouncer(log, there.clone())).unwrap();
    other.register(there.clone(), bouncer(log, here.clone())).unwrap();
    there.post(6).unwrap();

    other.request_shutdown(LONG);
    assert_eq!(refusal(here.post(0)), Refusal::ShuttingDown);
    rig.until(|| {
        while other.poll() == Status::Busy {}
        other.is_stopped() && rig.scheduler().is_stopped()
    });
    log.assert(&[6, 5, 4, 3, 2, 1, 0]);
    assert!(!rig.scheduler().timed_out() && !other.timed_out());
}

pub fn a_draining_handler_that_only_a_guard_keeps_starves_no_higher_priority(rig: &impl Rig) {
    let (log, mut guard) = (rig.log(), None);
    let peer = rig.serve(log.recorder());
    let waiter = with_context(move |entry: u8, cx| match entry {
        START => {}
        _ if log.len() > 0 => drop(guard.take()),
        _ => {
            if guard.replace(cx.keep_alive()).is_none() {
                peer.post(1).unwrap();
            }
            cx.post(0).unwrap();
        }
    });
    let waiter = rig.serve_with(Priority::Low, rig.store(with_life(life, waiter)));
    waiter.remove(Removal::Drain(LONG)).unwrap();
    rig.finish(waiter.removed());
    log.assert(&[1]);
}

//! A dispatcher as a future. The simulator lends its clock and its local runner.

use std::cell::{Cell, RefCell};
use std::future::{pending, ready};
use std::rc::Rc;
use std::time::Duration;

use postlude::{Dispatcher, Instant, Mailbox, Pool, Reply, Sim, Tick, with_context};

use crate::task::Task;
use crate::{LIMIT, Outcome};

fn run(sim: &Sim) -> Task<'static, ()> {
    Task::new(sim.runner().clone().run(|_| pending::<()>()))
}

#[test]
fn it_sleeps_until_a_post_wakes_it() -> Outcome {
    let sim = Sim::new();
    let inbox = sim.register(1, |()| {})?;
    let mut task = run(&sim);
    for round in 1..=3 {
        task.poll();
        assert!(!task.is_woken());
        inbox.post(())?;
        task.settle();
        assert_eq!(inbox.figures().handled, round);
    }
    Ok(())
}

#[test]
fn it_yields_after_every_pass_though_the_work_never_ends() -> Outcome {
    let sim = Sim::new();
    let inbox = sim.register(1, with_context(|(), cx| cx.post(()).unwrap()))?;
    inbox.post(())?;
    let mut task = run(&sim);
    for pass in 1..=10 {
        assert!(task.poll().is_none() && task.is_woken());
        assert_eq!(inbox.figures().handled, 32 * pass);
    }
    sim.shutdown(Duration::ZERO);
    Ok(())
}

#[test]
fn it_sleeps_for_the_time_left_and_yields_even_if_the_sleep_does_not() -> Outcome {
    let sim = Sim::new();
    let (clock, naps) = (sim.clock(), RefCell::new(Vec::new()));
    let slow = clock.clone();
    let inbox = sim.register(1, move |_: Tick| slow.jump(Duration::from_millis(3)))?;
    inbox.every(Duration::from_millis(10), 0, |tick| tick)?;
    let mut task = Task::new(sim.runner().clone().run(|nap| {
        naps.borrow_mut().push(nap.as_millis());
        clock.jump(nap);
        ready(())
    }));
    (0..3).for_each(|_| assert_eq!(task.poll(), None));
    assert_eq!((naps.take(), inbox.figures().handled), (vec![10, 7, 7], 2));
    Ok(())
}

#[test]
fn a_nearer_timer_replaces_its_sleep() -> Outcome {
    let (sim, nap) = (Sim::new(), Cell::new(None));
    let inbox = sim.register(1, |_: Tick| {})?;
    let mut task = Task::new(sim.runner().clone().run(|duration| {
        nap.set(Some(duration.as_secs()));
        pending::<()>()
    }));
    for (delay, expected) in [(60, Some(60)), (90, None), (1, Some(1))] {
        inbox.after(Duration::from_secs(delay), 0, |tick| tick)?;
        task.settle();
        assert_eq!(nap.take(), expected);
    }
    Ok(())
}

#[test]
fn every_task_ends_at_shutdown_once_the_backlog_is_handled() -> Outcome {
    let sim = Sim::new();
    let inbox = sim.register(100, |()| {})?;
    let mut tasks = [run(&sim), run(&sim), run(&sim)];
    assert!(tasks.iter_mut().all(|task| task.settle().is_none()));
    (0..100).try_for_each(|_| inbox.post(()))?;
    sim.request_shutdown(LIMIT);
    assert!(tasks.iter_mut().all(|task| task.settle().is_some()));
    assert_eq!((sim.report().is_clean(), sim.report().totals.handled), (true, 100));
    Ok(())
}

#[test]
fn dropping_it_after_any_poll_leaves_the_rest_to_its_successor() -> Outcome {
    for polls in 0..8 {
        let sim = Sim::new();
        let next = Rc::new(Cell::new(0));
        let expected = next.clone();
        let inbox = sim.register(200, move |n: u32| assert_eq!(expected.replace(n + 1), n))?;
        (0..100).try_for_each(|number| inbox.post(number))?;
        let mut first = run(&sim);
        (0..polls).for_each(|_| assert_eq!(first.poll(), None));
        first.cancel();

        let mut second = run(&sim);
        second.settle();
        (100..200).try_for_each(|number| inbox.post(number))?;
        second.settle();
        assert_eq!(next.get(), 200);
    }
    Ok(())
}

#[test]
fn dropping_a_busy_task_wakes_one_that_fell_asleep_during_its_pass() -> Outcome {
    let sim = Sim::new();
    let sleeper = Rc::new(RefCell::new(run(&sim)));
    let mut meanwhile = Some(sleeper.clone());
    let inbox = sim.register(100, move |()| {
        meanwhile.take().into_iter().for_each(|task| assert_eq!(task.borrow_mut().settle(), None));
    })?;
    (0..100).try_for_each(|_| inbox.post(()))?;
    let mut busy = run(&sim);
    busy.poll();
    busy.cancel();
    sleeper.borrow_mut().settle();
    assert_eq!(inbox.figures().handled, 100);
    Ok(())
}

#[test]
fn running_and_waiting_allocate_nothing() -> Outcome {
    static DISPATCHER: Dispatcher<1> = Dispatcher::new();
    static QUESTIONS: Mailbox<postlude::Completion<u8>, 1> = Mailbox::new();
    static REPLIES: Pool<Reply<u8>, 2> = Pool::new();

    DISPATCHER.attach(&|| Instant::ZERO)?;
    DISPATCHER.register(&QUESTIONS, |c: postlude::Completion<u8>| c.complete(1))?;
    let answers = Cell::new(0);
    let ask = || async {
        let (completion, answer) = REPLIES.handle().room().await.reply();
        QUESTIONS.address().room().await.unwrap().post(completion);
        let answer = answer.await.unwrap();
        answers.set(answers.get() + answer);
    };
    let mut askers: Vec<_> = (0..10).map(|_| Task::new(ask())).collect();
    let mut dispatcher = Task::new(DISPATCHER.runner().run(|_| pending::<()>()));

    let counted = allocation_counter::measure(|| {
        for _ in 0..30 {
            askers.retain_mut(|asker| asker.settle().is_none());
            dispatcher.settle();
        }
    });
    assert_eq!((answers.get(), counted.count_total), (10, 0));
    Ok(())
}

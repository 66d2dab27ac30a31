//! One group's life: building the pipeline, feeding it, and shutting it down.

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Instant;

use postlude::*;

use crate::audit::{Evidence, Tally};
use crate::hosts::{Kind, Loop};
use crate::plan::{Asker, LONG, Plan, Role};
use crate::producer::produce;
use crate::stage::{Concurrent, Diary, Event, Stage, Stopper};

pub fn play<L: Loop>(plan: &Plan) -> Tally {
    let (start, event_loop) = (Instant::now(), L::start(plan.limit));
    let workers = ThreadPool::builder().workers(plan.workers).shutdown_limit(plan.limit);
    let workers = workers.build().unwrap();
    let members: [&dyn backend::Member; 2] = [&event_loop, &workers];
    let first = plan.seed as usize % 2;
    let group = Group::new(&[members[first], members[1 - first]]).unwrap();

    let (hand_in, diaries) = mpsc::channel();
    let outlets = staff(&event_loop, &plan.tiers[2], &[], &hand_in);
    let middle = staff(&workers, &plan.tiers[1], &outlets, &hand_in);
    let intakes = staff(&event_loop, &plan.tiers[0], &middle, &hand_in);
    let drains = plan.roles().zip(intakes.iter().chain(&middle).chain(&outlets));
    let drains: Vec<_> = drains.filter_map(|(role, stage)| Some((role.drain?, stage))).collect();
    let stoppers =
        [event_loop.register(1, Stopper).unwrap(), workers.register(1, Stopper).unwrap()];
    let remotes = [event_loop.runner().remote(), workers.runner().remote()];
    let (slots, cues) = (pool(64).unwrap(), pool::<Reply<()>>(1).unwrap());
    let (cue, cued) = cues.vacancy().unwrap().reply();

    // The first producer sets the time for everything, so that nothing depends on speed.
    let mut cue = Some(cue);
    let direct = |sent| {
        for ((_, limit), stage) in drains.iter().filter(|((moment, _), _)| *moment == sent) {
            let _ = stage.remove(Removal::Drain(*limit));
        }
        match plan.asker {
            _ if sent != plan.moment => {}
            Asker::LoopHandler => stoppers[0].post(plan.limit).unwrap(),
            Asker::PoolHandler => stoppers[1].post(plan.limit).unwrap(),
            Asker::ThreadOfLoop => remotes[0].request_shutdown(plan.limit),
            Asker::ThreadOfPool => remotes[1].request_shutdown(plan.limit),
            Asker::GroupShutdown | Asker::GroupDrop => cue.take().unwrap().complete(()),
        }
    };
    let (reports, ids) = thread::scope(|scope| {
        let (intakes, slots) = (&intakes, &slots);
        let mut producers = vec![scope.spawn(move || produce(0, plan, intakes, slots, direct))];
        for number in 1..plan.producers {
            producers.push(scope.spawn(move || produce(number, plan, intakes, slots, drop)));
        }
        // Owned here, so that a failure shuts down before it waits for the producers.
        let group = group;
        let reports = match plan.asker {
            Asker::GroupShutdown => {
                event_loop.serve_until(cued).unwrap();
                vec![group.shutdown(plan.limit)]
            }
            Asker::GroupDrop => {
                event_loop.serve_until(cued).unwrap();
                drop(group);
                vec![event_loop.report(), workers.report()]
            }
            _ => {
                event_loop.serve_until(event_loop.stopped());
                vec![group.shutdown(LONG)]
            }
        };
        (reports, producers.into_iter().map(|thread| thread.join().unwrap()).collect())
    });

    // A worker that the OS kept waiting can be left behind, and finishes by itself.
    let diaries = plan.roles().map(|_| diaries.recv_timeout(LONG).unwrap()).collect();
    assert!(start.elapsed() < LONG, "something took until its limit: {reports:?}");
    let other_calls = stoppers.iter().map(|stopper| stopper.figures().handled).sum();
    Evidence { reports, diaries, ids, other_calls, slots_out: slots.figures().depth }.audit(plan)
}

/// Registers one tier.
fn staff(
    runtime: &Runtime<impl Kind>,
    roles: &[Role],
    next: &[Registration<Event>],
    hand_in: &mpsc::Sender<Diary>,
) -> Vec<Registration<Event>> {
    let register = |role: &Role| {
        let next = next.iter().map(|stage| stage.address()).collect();
        let stage = Stage::new(*role, next, hand_in.clone());
        let options = Options::from(role.name).priority(role.priority);
        if role.is_concurrent {
            runtime
                .register_concurrent(role.capacity, options, Concurrent(Mutex::new(stage)))
                .unwrap()
        } else {
            runtime.register_with(role.capacity, options, stage).unwrap()
        }
    };
    roles.iter().map(register).collect()
}

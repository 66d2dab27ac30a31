//! A join's last parts, against each other and against its scatter.

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_join_of_all_reports_every_part_once_its_slot_is_free() {
    model(3, || {
        let (joins, (completion, pending)) = (pool(1), pool(1).vacancy().unwrap().reply());
        let scatter = joins.vacancy().unwrap().join_all(completion);
        let workers = [Ok(1), Err(Failure::Code(2))].map(|result| {
            let part = scatter.part().unwrap();
            thread::spawn(move || part.finish(result))
        });
        drop(scatter);
        let outcomes: Outcomes<u8, 2> = block_on(pending).unwrap();
        assert!(joins.vacancy().is_ok());
        assert_eq!(*outcomes, [Ok(1), Err(Failure::Code(2))]);
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

#[test]
fn a_join_of_the_first_passes_one_value_on_and_drops_the_other() {
    model(3, || {
        let (joins, (completion, pending)) = (pool(1), pool(1).vacancy().unwrap().reply());
        let scatter: Scatter<_, 2> = joins.vacancy().unwrap().join_first(completion);
        let drops = [(); 2].map(|()| Plain::default());
        let workers = [0, 1].map(|index| {
            let (part, value) = (scatter.part().unwrap(), Mortal(drops[index].clone()));
            thread::spawn(move || {
                let is_wanted = part.is_wanted();
                part.complete((index, value));
                is_wanted
            })
        });
        drop(scatter);
        let (winner, value) = block_on(pending).unwrap();
        assert!(workers.map(|worker| worker.join().unwrap())[winner]);
        value.touch();
        let PoolFigures { depth, discarded, .. } = joins.figures();
        assert_eq!((drops[1 - winner].get(), depth, discarded), (1, 0, 1));
    });
}

#[test]
fn a_join_of_the_first_whose_parts_all_fail_reports_once_its_slot_is_free() {
    model(3, || {
        let (joins, (completion, pending)) = (pool(1), pool(1).vacancy().unwrap().reply());
        let scatter: Scatter<(), 2> = joins.vacancy().unwrap().join_first(completion);
        let workers = [1, 2].map(|code| {
            let part = scatter.part().unwrap();
            thread::spawn(move || part.fail(Failure::Code(code)))
        });
        drop(scatter);
        assert_eq!(block_on(pending), Err(Failure::Code(1)));
        assert!(joins.vacancy().is_ok());
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

/// Asking goes from the deadlines to the join, and from there to the deadlines again.
#[test]
fn parts_may_ask_whether_they_are_wanted_between_two_time_limits() {
    model(3, || {
        let (rig, log, joins) = (Rig::new(1), Log::new(), pool(1));
        let asker = rig.serial(1, log.writer());
        let (whole, request) = asker.request(AGES, 0, |done: Done<()>| done.result).unwrap();
        let scatter: Scatter<(), 2> = joins.vacancy().unwrap().join_first(whole);
        let (limited, _) = asker.with_time_limit(scatter.part().unwrap(), AGES).unwrap();
        let workers = [limited, scatter.part().unwrap()]
            .map(|part| thread::spawn(move || (part.is_wanted(), part)));
        assert_eq!(request.cancel(), Race::Won);
        assert!(workers.map(|worker| worker.join().unwrap()).iter().all(|it| !it.1.is_wanted()));
        drop(scatter);
        assert_eq!((joins.figures().depth, rig.free_entries()), (0, SOURCES));
        rig.finish();
        assert_eq!(log.entries(), [Err(Failure::Cancelled)]);
    });
}

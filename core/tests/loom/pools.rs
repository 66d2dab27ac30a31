//! Reference counts, the slots that they free, and the way of those back to takers.

use loom::thread;
use postlude_core::*;

use crate::rig::*;

#[test]
fn a_shared_value_is_dropped_once_after_every_read() {
    model(4, || {
        let (slots, drops) = (pool(1), Plain::default());
        let shared = slots.take(Mortal(drops.clone())).unwrap().share();
        let readers = [shared.clone(), shared].map(|shared| {
            thread::spawn(move || {
                let another = shared.clone();
                drop(shared);
                another.touch();
            })
        });
        readers.into_iter().for_each(|reader| reader.join().unwrap());
        assert_eq!((drops.get(), slots.figures().depth), (1, 0));
    });
}

#[test]
fn unsharing_writes_only_after_the_other_reader_has_finished() {
    model(4, || {
        let shared = pool(1).take(1).unwrap().share();
        let theirs = shared.clone();
        let reader = thread::spawn(move || *theirs);
        if let Ok(mut owned) = Shared::try_unshare(shared) {
            *owned = 2;
        }
        assert_eq!(reader.join().unwrap(), 1);
    });
}

#[test]
fn a_pool_says_full_only_when_it_is() {
    model(4, || {
        let slots = pool(2);
        let threads = [1, 2].map(|number| {
            let (slots, first) = (slots.clone(), slots.take(0).unwrap());
            thread::spawn(move || {
                drop(first);
                assert_eq!(*slots.take(number).unwrap(), number);
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(slots.figures().released, 4);
    });
}

#[test]
fn a_kept_value_reaches_its_next_user_as_it_was_left() {
    model(4, || {
        let slots = pool(1);
        let mut first = slots.vacancy().unwrap().reuse(|| 1);
        let writer = thread::spawn(move || *first = 2);
        if let Ok(vacancy) = slots.vacancy() {
            assert_eq!(*vacancy.reuse(|| 3), 2);
        }
        writer.join().unwrap();
    });
}

#[test]
#[cfg(feature = "host")]
fn a_pool_is_freed_by_whichever_slot_or_handle_goes_last() {
    model(4, || {
        let (slots, drops) = (pool(2), [Plain::default(), Plain::default()]);
        let owners = drops.clone().map(|drops| slots.vacancy().unwrap().reuse(|| Mortal(drops)));
        let holders = owners.map(|owned| thread::spawn(move || owned.touch()));
        drop(slots);
        holders.into_iter().for_each(|holder| holder.join().unwrap());
        assert_eq!(drops.map(|drops| drops.get()), [1, 1]);
    });
}

#[test]
fn values_from_two_releasers_reach_their_next_user_as_they_were_left() {
    model(4, || {
        let slots = pool(2);
        let owners = [1, 2].map(|number| (slots.vacancy().unwrap().reuse(|| 0), number));
        let writers = owners.map(|(mut owned, number)| thread::spawn(move || *owned = number));
        let take = || slots.vacancy().ok().map(|vacancy| vacancy.reuse(|| 0));
        let mut taken: Vec<_> = [take(), take()].into_iter().flatten().collect();
        assert!(taken.iter().all(|owned| **owned != 0));
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        taken.extend(std::iter::from_fn(take));
        assert_eq!((taken.len(), *taken[0] + *taken[1]), (2, 3));
    });
}

#[test]
fn the_peak_and_the_depth_are_exact_beside_a_release() {
    model(4, || {
        let slots = pool(2);
        let first = slots.vacancy().unwrap().reuse(|| 1);
        let releaser = thread::spawn(move || drop(first));
        let before = slots.figures();
        let second = slots.vacancy().unwrap().reuse(|| 2);
        releaser.join().unwrap();
        assert_eq!((before.accepted, before.released + before.depth as u64), (1, 1));
        assert!(before.depth == 1 || *second == 1, "a slot that was free went unused");
        let after = slots.figures();
        assert_eq!((after.peak, after.depth, after.accepted, after.released), (*second, 1, 2, 1));
    });
}

#[test]
fn a_slot_that_the_figures_show_as_free_has_had_its_value_dropped() {
    model(4, || {
        let (slots, drops) = (pool(1), Plain::default());
        let owned = slots.take(Mortal(drops.clone())).unwrap();
        let releaser = thread::spawn(move || drop(owned));
        if slots.figures().depth == 0 {
            assert_eq!(drops.get(), 1);
        }
        releaser.join().unwrap();
    });
}

#[test]
fn two_waiters_get_the_slots_of_two_releasers() {
    model(2, || {
        let slots = pool::<()>(2);
        let taken = [(); 2].map(|()| slots.vacancy().unwrap());
        let releasers = taken.map(|vacancy| thread::spawn(move || drop(vacancy)));
        let handle = slots.clone();
        let other = thread::spawn(move || block_on(handle.room()));
        let _both = (block_on(slots.room()), other.join().unwrap());
        releasers.into_iter().for_each(|releaser| releaser.join().unwrap());
        assert_eq!(slots.figures().depth, 2);
    });
}

#[test]
fn a_second_wait_is_not_missed_as_the_first_ends() {
    model(4, || {
        let slots = pool::<()>(2);
        let taken = [(); 2].map(|()| slots.vacancy().unwrap());
        let releaser = thread::spawn(move || drop(taken));
        let _both = (block_on(slots.room()), block_on(slots.room()));
        releaser.join().unwrap();
    });
}

#[test]
#[cfg(feature = "host")]
fn a_pool_that_was_waited_on_is_freed_once_by_its_last_slot_or_handle() {
    use std::task::{Context, Waker};

    model(4, || {
        let (slots, drops) = (pool(1), Plain::default());
        let (owned, other) =
            (slots.vacancy().unwrap().reuse(|| Mortal(drops.clone())), slots.clone());
        let holder = thread::spawn(move || owned.touch());
        let waiter = thread::spawn(move || {
            drop(std::pin::pin!(other.room()).poll(&mut Context::from_waker(Waker::noop())));
        });
        drop(slots);
        [holder, waiter].into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(drops.get(), 1);
    });
}

//! Reference counts, and the slots that they free.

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

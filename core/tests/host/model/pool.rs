//! A pool, against `Rc`.

use std::rc::{Rc, Weak};

use postlude_core::*;

use super::{OPERATIONS, for_each_seed, take_any};
use crate::system::pool;

/// The model of a value. It lives as long as a handle, or a free slot, has an `Rc` to it.
struct Twin {
    value: Rc<()>,
    kept: bool,
}

enum Handle {
    Owned(Owned<Rc<()>>),
    Shared(Shared<Rc<()>>),
}

#[test]
fn a_pool_agrees_with_reference_counting() {
    for_each_seed(|rng| {
        let capacity = rng.usize(1..6);
        let sizes = [pool::<_, 1>, pool::<_, 2>, pool::<_, 3>, pool::<_, 4>, pool::<_, 5>];
        let pool: PoolHandle<Rc<()>> = sizes[capacity - 1]();
        let mut expected = PoolFigures::default();
        expected.capacity = capacity;
        let (mut accepted, mut released) = (0u64, 0);
        let mut handles = Vec::<(Handle, Rc<Twin>)>::new();
        // What each released slot holds, the next to be used last.
        let mut free = Vec::<Option<Rc<Twin>>>::new();
        // On a host, released slots wait apart until those run out.
        let mut stacked = Vec::new();
        let mut values = Vec::new();

        for _ in 0..OPERATIONS {
            let chosen = (rng.u8(..3) > 0).then(|| take_any(&mut handles, rng)).flatten();
            match (chosen, rng.u8(..4)) {
                (None, _) if expected.depth == capacity => {
                    assert_eq!(pool.vacancy().err(), Some(Refusal::Full));
                    expected.refused += 1;
                }
                (None, choice) => {
                    let (value, kept) = (Rc::new(()), choice < 2);
                    if free.is_empty() {
                        free.append(&mut stacked);
                    }
                    let left = free.pop().flatten().filter(|_| kept);
                    let twin = left.unwrap_or_else(|| Rc::new(Twin { value: value.clone(), kept }));
                    values.push((Rc::downgrade(&twin.value), Rc::downgrade(&twin)));
                    let vacancy = pool.vacancy().unwrap();
                    let owned = if kept { vacancy.reuse(|| value) } else { vacancy.fill(value) };
                    handles.push((Handle::Owned(owned), twin));
                    accepted += 1;
                }
                (Some((Handle::Owned(owned), twin)), 0) => {
                    assert!(Rc::ptr_eq(&Owned::into_inner(owned), &twin.value));
                    stacked.push(None);
                    released += 1;
                }
                (Some((Handle::Owned(owned), twin)), 1 | 2) => {
                    handles.push((Handle::Shared(owned.share()), twin));
                }
                (Some((Handle::Shared(shared), twin)), 0) => {
                    handles.push((Handle::Shared(shared.clone()), twin.clone()));
                    handles.push((Handle::Shared(shared), twin));
                }
                (Some((Handle::Shared(shared), twin)), 1) => {
                    let unshared = Shared::try_unshare(shared);
                    assert_eq!(unshared.is_ok(), Rc::strong_count(&twin) == 1);
                    handles.push((unshared.map_or_else(Handle::Shared, Handle::Owned), twin));
                }
                (Some((_dropped, twin)), _) if Rc::strong_count(&twin) == 1 => {
                    stacked.push(twin.kept.then_some(twin));
                    released += 1;
                }
                (Some(_dropped), _) => {}
            }

            if !cfg!(all(feature = "host", target_has_atomic = "64")) {
                free.append(&mut stacked);
            }
            expected.depth = (accepted - released) as usize;
            #[cfg(feature = "figures")]
            {
                (expected.accepted, expected.released) = (accepted, released);
                expected.peak = expected.peak.max(expected.depth);
            }
            assert_eq!(pool.figures(), expected);
            for (handle, twin) in &handles {
                let value = match handle {
                    Handle::Owned(owned) => &**owned,
                    Handle::Shared(shared) => &**shared,
                };
                assert!(Rc::ptr_eq(value, &twin.value));
            }
            // A value is in its twin and in its slot, or in neither.
            for (value, twin) in &values {
                assert_eq!(value.strong_count(), 2 * twin.strong_count().min(1));
            }
        }
        // A static pool is never dropped, and so neither is what it keeps.
        let for_ever = |twin: &Weak<Twin>| {
            !cfg!(feature = "host") && twin.upgrade().is_some_and(|twin| twin.kept)
        };
        let expected: Vec<_> = values.iter().map(|(_, twin)| usize::from(for_ever(twin))).collect();
        drop((pool, handles, free, stacked));
        assert!(values.iter().map(|(value, _)| value.strong_count()).eq(expected));
    });
}

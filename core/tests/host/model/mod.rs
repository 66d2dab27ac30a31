//! Random operations, made on the library and on a model of it that is too simple to be wrong.
//! After each one the two must agree.

mod dispatcher;
#[cfg(all(feature = "async", feature = "lifecycle"))]
mod futures;
#[cfg_attr(not(feature = "lifecycle"), expect(dead_code, reason = "no handler is ever removed"))]
mod mailboxes;
mod outcomes;
mod pool;
#[cfg(all(feature = "async", feature = "lifecycle"))]
mod room;
mod router;
#[cfg(all(feature = "sources", feature = "lifecycle"))]
mod second;
#[cfg(feature = "sources")]
mod sources;

use std::panic::{RefUnwindSafe, catch_unwind};

use fastrand::Rng;

const OPERATIONS: usize = 300;

fn for_each_seed(case: impl Fn(&mut Rng) + RefUnwindSafe) {
    for seed in 0..300 {
        let outcome = catch_unwind(|| case(&mut Rng::with_seed(seed)));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}

fn take_any<T>(items: &mut Vec<T>, rng: &mut Rng) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(rng.usize(..items.len())))
}

//! A rig's runner, whichever of the two kinds it is, and its spawners.

use postlude_core::backend::Local;
use postlude_core::{Completion, Futures, Options, Runner, Spawned, Spawner};

use crate::Rig;
use crate::rig::Steps;

pub(crate) enum Either<S, L> {
    Send(S),
    Local(L),
}

/// Runs the body on whichever it is.
macro_rules! either {
    ($either:expr, |$it:ident| $body:expr) => {
        match $either {
            Either::Send($it) => $body,
            Either::Local($it) => $body,
        }
    };
}
pub(crate) use either;

pub(crate) fn runner(rig: &impl Rig) -> Option<Either<&Runner, &Runner<Local>>> {
    rig.send_runner().map(Either::Send).or_else(|| rig.local_runner().map(Either::Local))
}

/// A spawner with two places.
pub(crate) fn spawner(rig: &impl Rig, options: impl Into<Options>) -> Option<Spawner> {
    spawner_of::<2>(rig, options.into())
}

pub(crate) fn spawner_of<const N: usize>(rig: &impl Rig, options: Options) -> Option<Spawner> {
    let storage = rig.keep(Futures::<N>::new());
    Some(match runner(rig)? {
        Either::Send(runner) => runner.spawner(storage, options).unwrap(),
        Either::Local(runner) => runner.spawner(storage, options).unwrap().into(),
    })
}

/// Waits until each of a spawner's futures has had its first poll. It needs a free place.
pub(crate) fn poll_each(rig: &impl Rig, spawner: &Spawner) {
    let (completion, last_in_line) = rig.reply();
    spawner.start(core::future::ready(()), completion);
    rig.finish(last_in_line).unwrap();
}

pub(crate) trait Start {
    fn start<F>(&self, future: F, completion: Completion<F::Output>) -> Spawned
    where
        F: Future + Send + 'static;
}

impl Start for Spawner {
    #[track_caller]
    fn start<F>(&self, future: F, completion: Completion<F::Output>) -> Spawned
    where
        F: Future + Send + 'static,
    {
        self.spawn(future, completion).unwrap()
    }
}

//! The places where a simulator has its say: around each call, post and completion.
//!
//! A director belongs to one thread, for the length of one [`direct`]. Without the `simulation`
//! feature there is never one, and every function here comes to nothing.

use crate::failure::Failure;
use crate::life_event::LifeEvent;
use crate::trace::Event;
use crate::unwind::shield;

/// Decides what else happens while its thread runs handlers and posts. No method is called under
/// one of the library's locks.
#[cfg_attr(postlude_docs, doc(cfg(feature = "sim")))]
pub trait Director {
    /// Makes a call to the handler at the mailbox of this [id](crate::Address::id), by running
    /// `call` once. If it panics instead, the handler is taken to have panicked.
    fn call(&self, mailbox: usize, callee: Callee, call: &mut dyn FnMut());

    /// Lets other work go on, just before a post, an outcome or raised flags arrive, or just after.
    fn pause(&self);

    /// Whether a post or a reservation is to find this mailbox full. `name` gives its handler's,
    /// or `None` if it refuses anyway.
    fn finds_full(&self, mailbox: usize, name: &dyn Fn() -> Option<&'static str>) -> bool;

    /// What a completion that is about to succeed is to fail with instead.
    fn failure(&self) -> Option<Failure>;

    /// Whether [`observe`](Self::observe) is to be called.
    fn observes(&self) -> bool;

    /// Sees each of its thread's events, as the trace hook does.
    fn observe(&self, event: &Event);

    /// Hears where the next call's message is from, if that is not its handler's first mailbox.
    fn note_origin(&self, origin: Origin);

    /// Hears that the handler at this mailbox has gone, after which the id may be another's.
    fn note_removed(&self, mailbox: usize);
}

/// Where a message is [from](Director::note_origin).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(
    not(feature = "simulation"),
    allow(dead_code, reason = "a build may have no such thing")
)]
#[cfg_attr(postlude_docs, doc(cfg(feature = "sim")))]
pub enum Origin {
    /// The timer of this key.
    Timer(u64),
    /// The flags of this key, which may be a watch's or a signal's.
    Flags(u64),
    /// The monitor of this key.
    Monitor(u64),
    /// The handler's start or stop.
    Life(LifeEvent),
    /// A second mailbox.
    Second {
        /// Its id.
        mailbox: usize,
        /// The message's sequence there.
        sequence: u32,
    },
}

/// Whose code a [call](Director::call) runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(postlude_docs, doc(cfg(feature = "sim")))]
pub enum Callee {
    /// A handler's.
    Handler,
    /// That of a spawner, which contains its futures' panics and has none of its own.
    #[cfg_attr(not(feature = "simulation"), allow(dead_code, reason = "there may be none"))]
    Spawner,
}

#[cfg_attr(not(feature = "simulation"), allow(unused_imports))]
pub use this_thread::direct;
pub(crate) use this_thread::with;

#[cfg(all(feature = "simulation", not(target_os = "none")))]
mod this_thread {
    extern crate std;

    use core::cell::Cell;
    use core::ptr::NonNull;

    use super::Director;

    type Current = Option<NonNull<dyn Director>>;

    std::thread_local!(static CURRENT: Cell<Current> = const { Cell::new(None) });

    /// Has `director` direct the caller's thread while `work` runs.
    #[cfg_attr(postlude_docs, doc(cfg(feature = "sim")))]
    pub fn direct<R>(director: &(dyn Director + 'static), work: impl FnOnce() -> R) -> R {
        struct Restore(Current);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }

        let _restore = Restore(CURRENT.replace(Some(director.into())));
        work()
    }

    /// Asks the thread's director, if it has one.
    #[inline(always)]
    pub(crate) fn with<R>(ask: impl FnOnce(&dyn Director) -> R) -> Option<R> {
        // SAFETY: it is set only while `direct` borrows it, further up this thread's stack.
        CURRENT.get().map(|director| ask(unsafe { director.as_ref() }))
    }
}

#[cfg(not(all(feature = "simulation", not(target_os = "none"))))]
mod this_thread {
    use super::Director;

    /// With no OS there is nowhere to keep a director, so this only runs `work`.
    #[cfg_attr(postlude_docs, doc(cfg(feature = "sim")))]
    pub fn direct<R>(_: &(dyn Director + 'static), work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    pub(crate) fn with<R>(_: impl FnOnce(&dyn Director) -> R) -> Option<R> {
        None
    }
}

/// For a caller that must not pay for a closure when there is none.
#[inline(always)]
pub(crate) fn is_present() -> bool {
    with(|_| ()).is_some()
}

/// Makes a call to the handler at `mailbox`.
#[inline(always)]
pub(crate) fn call(mailbox: usize, callee: Callee, call: impl FnOnce()) {
    if !is_present() {
        return call();
    }
    let mut once = Some(call);
    with(|it| it.call(mailbox, callee, &mut || once.take().into_iter().for_each(|call| call())));
}

#[inline(always)]
pub(crate) fn note_origin(origin: Origin) {
    with(|director| shield(|| director.note_origin(origin)));
}

/// Lets other work go on now, and again when it is dropped.
#[must_use]
pub(crate) struct Pauses(());

#[inline(always)]
pub(crate) fn pause_around() -> Pauses {
    pause();
    Pauses(())
}

#[cfg(feature = "simulation")]
impl Drop for Pauses {
    #[inline(always)]
    fn drop(&mut self) {
        pause();
    }
}

#[inline(always)]
fn pause() {
    with(|director| shield(|| director.pause()));
}

/// The outcome that a completion is to report.
#[inline(always)]
pub(crate) fn simulate_failure<T>(result: Result<T, Failure>) -> Result<T, Failure> {
    match with(|director| result.is_ok().then(|| director.failure())) {
        Some(Some(Some(failure))) => Err(failure),
        _ => result,
    }
}

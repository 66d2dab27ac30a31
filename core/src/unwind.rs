//! Calling code that the library did not write, in the middle of a step that must be finished.
//!
//! With `std` a panic in such code is caught on the spot, so it cannot abort a thread that is
//! unwinding already. Without it, a panic either aborts, as in firmware, or goes on to the caller.

pub(crate) use catching::{CATCHES, Panic, catch};

/// How many times [`insist`] makes a call that keeps panicking.
const ATTEMPTS: usize = 8;

#[cfg(all(feature = "std", panic = "unwind", not(target_os = "none")))]
mod catching {
    extern crate std;

    use std::any::Any;
    use std::boxed::Box;
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

    pub(crate) const CATCHES: bool = true;

    /// A panic that was caught. The process's panic hook has reported it already.
    pub(crate) struct Panic(Option<Box<dyn Any + Send>>);

    #[inline(always)]
    pub(crate) fn catch<R>(call: impl FnOnce() -> R) -> Result<R, Panic> {
        catch_unwind(AssertUnwindSafe(call)).map_err(|payload| Panic(Some(payload)))
    }

    impl Panic {
        pub(crate) fn resume(mut self) -> ! {
            resume_unwind(self.0.take().unwrap_or_else(|| Box::new(())))
        }
    }

    impl Drop for Panic {
        /// A payload's own destructor can panic.
        #[cold]
        fn drop(&mut self) {
            core::mem::forget(catch_unwind(AssertUnwindSafe(|| self.0 = None)));
        }
    }
}

#[cfg(not(all(feature = "std", panic = "unwind", not(target_os = "none"))))]
mod catching {
    pub(crate) const CATCHES: bool = false;

    pub(crate) enum Panic {}

    #[inline(always)]
    pub(crate) fn catch<R>(call: impl FnOnce() -> R) -> Result<R, Panic> {
        Ok(call())
    }

    impl Panic {
        pub(crate) fn resume(self) -> ! {
            match self {}
        }
    }
}

/// Makes a call that nothing depends on, such as a waker's or the trace hook's.
#[inline(always)]
pub(crate) fn shield(call: impl FnOnce()) {
    let _ = catch(call);
}

/// Makes a call that is needed and may be repeated, such as a wake-up. It gives `None` only if every
/// attempt panics.
#[inline(always)]
pub(crate) fn insist<R>(mut call: impl FnMut() -> R) -> Option<R> {
    #[cold]
    fn repeat<R>(mut call: impl FnMut() -> R) -> Option<R> {
        (1..ATTEMPTS).find_map(|_| catch(&mut call).ok())
    }

    catch(&mut call).ok().or_else(|| repeat(call))
}

/// Runs `work` on `state`, and then `clean_up` only if that unwinds.
#[inline(always)]
pub(crate) fn guarded<S, R>(
    state: &mut S,
    work: impl FnOnce(&mut S) -> R,
    clean_up: impl FnMut(&mut S),
) -> R {
    struct Guard<'s, S, F: FnMut(&mut S)>(&'s mut S, F);

    impl<S, F: FnMut(&mut S)> Drop for Guard<'_, S, F> {
        #[inline(always)]
        fn drop(&mut self) {
            (self.1)(self.0);
        }
    }

    let guard = Guard(state, clean_up);
    let result = work(guard.0);
    core::mem::forget(guard);
    result
}

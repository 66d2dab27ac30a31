//! Which thread is calling. The library has a standard library of its own, which knows nothing of
//! the test's threads, so it asks the OS.

/// A thread of this process, by the number that the OS gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread(pub i32);

impl Thread {
    /// The calling thread.
    pub fn current() -> Self {
        Self(rustix::thread::gettid().as_raw_nonzero().get())
    }

    pub(crate) fn is_named(prefix: &str) -> bool {
        rustix::thread::name().is_ok_and(|name| name.to_bytes().starts_with(prefix.as_bytes()))
    }
}

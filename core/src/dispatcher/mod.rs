//! Decides which handler runs next, and runs it. It never sleeps: a backend does that.
//!
//! A *pass* is one call to `poll`. It serves timers and deadlines, and gives ready mailboxes a
//! *turn* each, highest priority first, until its budget is spent.

#[allow(unsafe_code)]
mod binding;
#[cfg(feature = "host")]
#[allow(unsafe_code)]
mod direct;
#[cfg(feature = "async")]
mod future;
#[cfg(feature = "host")]
#[allow(unsafe_code)]
mod hosted;
mod options;
#[allow(unsafe_code)]
mod pass;
#[cfg(feature = "host")]
#[allow(unsafe_code)]
mod patience;
#[allow(unsafe_code)]
mod queue;
#[cfg(feature = "lifecycle")]
#[allow(unsafe_code)]
mod roster;
#[allow(unsafe_code)]
mod runner;
mod scheduler;
#[cfg(feature = "lifecycle")]
mod shutdown;
mod sleep;
#[allow(unsafe_code)]
mod statics;
#[allow(unsafe_code)]
mod turn;

pub(crate) use binding::Binding;
#[cfg(feature = "host")]
pub use hosted::{Remote, Settings};
pub use options::{Options, Priority};
pub use pass::Status;
pub(crate) use queue::Queue;
#[cfg(feature = "lifecycle")]
pub use roster::HandlerInfo;
pub use runner::{Admits, Anywhere, Local, Runner};
pub use scheduler::Scheduler;
pub(crate) use sleep::Wake;
pub use statics::{Dispatcher, LocalDispatcher};

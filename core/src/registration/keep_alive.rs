//! Staying alive to finish.

use core::fmt;

use crate::handler::Context;
use crate::kernel::header::Header;
use crate::kernel::lifecycle::Generation;
use crate::storage::counted::Ref;

/// Has a shutdown or a draining removal wait for a handler, up to its limit, until this is dropped.
/// Meanwhile the handler's timers, flags, watches and signals keep working, and it can make more.
///
/// It changes nothing until the handler is asked to leave, so take one whenever there is something
/// to lose. It does not hold up [`Removal::Discard`](crate::Removal::Discard), though a report then
/// names the handler.
///
/// ```
/// # use postlude_core::*;
/// # use core::time::Duration;
/// static LINES: Mailbox<&str, 4> = Mailbox::new();
/// static DISPATCHER: Dispatcher = Dispatcher::new();
///
/// let mut unsent: Option<KeepAlive> = None;
/// DISPATCHER.register(&LINES, with_context(move |line: &str, cx| {
///     unsent = (!line.ends_with('\n')).then(|| cx.keep_alive());
/// }))?;
/// LINES.post("half a li")?;
/// DISPATCHER.request_shutdown(Duration::from_secs(5));
/// while DISPATCHER.poll() == Status::Busy {}
/// assert!(!DISPATCHER.is_stopped());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping it lets the handler go"]
#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
pub struct KeepAlive {
    header: Ref<Header>,
    generation: Generation,
}

#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
impl<M> Context<'_, M> {
    /// Takes a guard, which may be sent elsewhere. Take it before making a timer or a watch: while
    /// the handler is leaving, only a guard lets it make one.
    ///
    /// A count that overflows sticks: at 2¹⁶ − 1 guards on bare metal, and 2³² − 1 elsewhere.
    pub fn keep_alive(&self) -> KeepAlive {
        let header = self.mailbox.header();
        KeepAlive { generation: header.add_guard(self.scheduler()), header: header.retain() }
    }
}

impl Drop for KeepAlive {
    fn drop(&mut self) {
        self.header.borrow().end_guard(self.generation);
    }
}

impl fmt::Debug for KeepAlive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeepAlive").finish_non_exhaustive()
    }
}

//! How a handler is to be run.

/// Which handlers go first.
///
/// Priorities are strict and cooperative. A higher one waits for one call, and can starve a lower
/// one. Equal ones take turns.
///
/// See [`Options`] for an example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Priority {
    /// Before all others.
    High,
    /// When nothing `High` is ready.
    #[default]
    Normal,
    /// When nothing else is ready.
    Low,
}

/// A handler's priority, name and policies. A bare [`Priority`] or name converts into it.
///
/// ```
/// # use postlude_core::*;
/// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// let options = Options::new().priority(Priority::Low).name("janitor");
/// DISPATCHER.register_with(&INBOX, options, |_: u8| {})?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Options {
    pub(crate) priority: Priority,
    pub(crate) name: Option<&'static str>,
    pub(crate) resume_after_panic: bool,
    pub(crate) time_every_call: bool,
}

impl Options {
    /// Normal priority, the handler's type for a name, and retirement after a panic.
    pub const fn new() -> Self {
        Self {
            priority: Priority::Normal,
            name: None,
            resume_after_panic: false,
            time_every_call: false,
        }
    }

    /// Sets the priority.
    pub const fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Sets the name in traces, snapshots and reports.
    pub const fn name(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }

    /// Keeps calling a serial handler after it has panicked, though its state may be half
    /// updated. A concurrent handler is always kept.
    pub const fn resume_after_panic(self) -> Self {
        Self { resume_after_panic: true, ..self }
    }

    /// Times every call and not a sample, for two readings of the clock each.
    pub const fn time_every_call(self) -> Self {
        Self { time_every_call: true, ..self }
    }

    #[inline]
    pub(crate) fn named_after<H>(self) -> Self {
        Self { name: self.name.or(Some(core::any::type_name::<H>())), ..self }
    }
}

impl From<Priority> for Options {
    #[inline]
    fn from(priority: Priority) -> Self {
        Self::new().priority(priority)
    }
}

impl From<&'static str> for Options {
    #[inline]
    fn from(name: &'static str) -> Self {
        Self::new().name(name)
    }
}

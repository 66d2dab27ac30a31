//! What a watch asks for, and what it is told.

use std::ops::BitOr;

use postlude_core::Raised;
use rustix::event::epoll::EventFlags;

const READ: EventFlags = EventFlags::IN.union(EventFlags::RDHUP);
const MODES: EventFlags = EventFlags::ET.union(EventFlags::ONESHOT);

/// What a [`Watch`](crate::Watch) waits for. Errors and hang-ups come with any but
/// [`NONE`](Self::NONE). A TCP peer's close is neither: it comes with [`READ`](Self::READ) or
/// [`READ_CLOSED`](Self::READ_CLOSED).
///
/// It is level-triggered unless asked otherwise: the handler is called for as long as the
/// descriptor is ready.
///
/// ```
/// # use postlude_epoll::Interest;
/// let changes = (Interest::READ | Interest::WRITE).edge();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Interest(EventFlags);

impl Interest {
    /// Nothing: the watch is paused. An error or a hang-up is reported when it resumes.
    pub const NONE: Self = Self(EventFlags::empty());
    /// Something to read or to accept, or the end of the input.
    pub const READ: Self = Self(READ);
    /// The end of a socket's input, and not the data before it. It is for a watch that only writes,
    /// or has stopped reading, and [`READ`](Self::READ) includes it.
    ///
    /// It stays ready from then on, so ask for it [`once`](Self::once), or stop asking when it has
    /// come. A TCP peer's close waits behind any of its data that the socket has no room for.
    pub const READ_CLOSED: Self = Self(EventFlags::RDHUP);
    /// Room to write.
    pub const WRITE: Self = Self(EventFlags::OUT);

    /// Reports only changes, so the handler must go on until a call would block.
    pub const fn edge(self) -> Self {
        Self(self.0.union(EventFlags::ET))
    }

    /// Reports once, and then not until the interest is [set](crate::Watch::set_interest) again.
    pub const fn once(self) -> Self {
        Self(self.0.union(EventFlags::ONESHOT))
    }

    pub(crate) fn is_paused(self) -> bool {
        self.0.difference(MODES).is_empty()
    }

    pub(crate) fn is_level_triggered(self) -> bool {
        !self.0.intersects(MODES)
    }

    /// What to ask epoll for. It reports errors and hang-ups unasked, so a paused watch is
    /// one-shot, or they would keep the loop awake.
    pub(crate) fn events(self) -> EventFlags {
        if self.is_paused() { EventFlags::ONESHOT } else { self.0 }
    }

    /// What to ask epoll for while the bits `heard` wait for the handler: the rest, once.
    pub(crate) fn events_besides(self, heard: u32) -> EventFlags {
        self.0.difference(EventFlags::from_bits_retain(heard)) | EventFlags::ONESHOT
    }

    /// The bits that the handler is not to hear.
    pub(crate) fn unwanted(self) -> u32 {
        if self.is_paused() { !0 } else { !(self.0 | EventFlags::ERR | EventFlags::HUP).bits() }
    }
}

impl BitOr for Interest {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A watched descriptor is ready, or was a moment ago: use it without blocking.
///
/// See [`Watcher`](crate::Watcher) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ready {
    /// What the watch was made with.
    pub key: u64,
    events: EventFlags,
}

impl Ready {
    /// There is something to read or to accept.
    pub fn is_readable(self) -> bool {
        self.events.contains(EventFlags::IN)
    }

    /// There is room to write.
    pub fn is_writable(self) -> bool {
        self.events.contains(EventFlags::OUT)
    }

    /// The peer will send no more: it has closed, or shut down its writing. What it has sent can
    /// still be read. Short of a hang-up, it takes [`Interest::READ`] or [`Interest::READ_CLOSED`].
    pub fn is_read_closed(self) -> bool {
        self.events.intersects(EventFlags::RDHUP | EventFlags::HUP)
    }

    /// Nothing more can pass either way. What the peer has sent can still be read.
    ///
    /// A Unix socket says so as soon as its peer closes. TCP cannot tell a close from a half-close,
    /// so it says only [`is_read_closed`](Self::is_read_closed), until the connection is reset or
    /// this side shuts down its writing too.
    pub fn is_hung_up(self) -> bool {
        self.events.contains(EventFlags::HUP)
    }

    /// The descriptor has an error, which the next read or write returns.
    pub fn is_error(self) -> bool {
        self.events.contains(EventFlags::ERR)
    }
}

impl From<Raised> for Ready {
    #[inline]
    fn from(Raised { key, bits, .. }: Raised) -> Self {
        Self { key, events: EventFlags::from_bits_retain(bits) }
    }
}

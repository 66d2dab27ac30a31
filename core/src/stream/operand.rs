//! What operations read and write.

use core::fmt;
use core::mem::ManuallyDrop;

use super::contain::Handle;
use super::{Buffer, Engine, Location, Queue, Span};
use crate::pool::{Owned, Shared};

/// A place in a stream: just after the operation with this ticket.
pub struct Point<S> {
    pub(super) stream: Handle<S>,
    pub(super) ticket: u64,
}

/// A packet that a stream has yet to write or read.
///
/// Later operations take it at once, on any stream: one on another stream first waits, on the
/// device, for the last operation that used it. Only [`deliver`](super::Stream::deliver) turns it
/// back into `Owned`. If it is dropped, the packet returns to its pool once that operation is over.
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::stream::{Buffer, InFlight, Stream, StreamError};
/// use postlude::{Owned, Shared};
///
/// fn upload_and_run<S: Stream>(
///     [copies, compute]: &[S; 2],
///     kernel: &S::Kernel,
///     data: &Shared<Buffer>,
///     [input, output]: [Owned<Buffer>; 2],
/// ) -> Result<InFlight<S>, StreamError> {
///     let mut input = copies.copy(data, input)?;
///     Ok(compute.launch(kernel, [&mut input], output)?)
/// }
/// ```
#[must_use = "deliver it to get the packet back"]
pub struct InFlight<S: Engine> {
    packet: ManuallyDrop<Owned<Buffer>>,
    /// The last operation that uses the packet. It is ordered after all the earlier ones.
    pub(super) last: Option<Point<S>>,
}

impl<S: Engine> InFlight<S> {
    /// The outputs of an `enqueue` that writes no packet.
    pub const NONE: [(Self, usize); 0] = [];

    pub(super) fn new(packet: Owned<Buffer>, last: Option<Point<S>>) -> Self {
        Self { packet: ManuallyDrop::new(packet), last }
    }

    pub(super) fn of(output: impl Output<S>) -> Self {
        let (packet, last) = output.open(Key(()));
        Self::new(packet, last)
    }

    /// How many bytes it will hold.
    pub fn len(&self) -> usize {
        self.packet.len()
    }

    /// Whether it will hold no bytes.
    pub fn is_empty(&self) -> bool {
        self.packet.is_empty()
    }

    /// Where its bytes are.
    pub fn location(&self) -> Location {
        self.packet.location()
    }

    /// Takes over the duty of keeping the packet until `last` is over.
    fn into_parts(self) -> (Owned<Buffer>, Option<Point<S>>) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `this` is never dropped or used again, so the packet is taken only here.
        (unsafe { ManuallyDrop::take(&mut this.packet) }, this.last.take())
    }
}

/// For one operation whose outputs are of both kinds.
impl<S: Engine> From<Owned<Buffer>> for InFlight<S> {
    fn from(packet: Owned<Buffer>) -> Self {
        Self::new(packet, None)
    }
}

impl<S: Engine> Drop for InFlight<S> {
    fn drop(&mut self) {
        // SAFETY: `into_parts` forgets the handle, so the packet is still here, and is not used
        // again.
        let packet = unsafe { ManuallyDrop::take(&mut self.packet) };
        if let Some(last) = &self.last {
            Queue::keep(&*last.stream, last.ticket, packet);
        }
    }
}

impl<S: Engine> fmt::Debug for InFlight<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("InFlight").field(&**self.packet).finish()
    }
}

/// What an operation reads: a `&Shared<Buffer>` or a `&mut InFlight`.
///
/// Either converts by itself. Name it only to give one kernel both kinds.
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::Shared;
/// use postlude::stream::{Buffer, InFlight, Input, Stream};
///
/// fn both<'a, S: Stream>(a: &'a Shared<Buffer>, b: &'a mut InFlight<S>) -> [Input<'a, S>; 2] {
///     [a.into(), b.into()]
/// }
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Input<'a, S: Engine> {
    /// The stream keeps a reference of its own.
    Shared(&'a Shared<Buffer>),
    /// The handle notes the read, so that a later write waits for it.
    InFlight(&'a mut InFlight<S>),
}

impl<S: Engine> Input<'_, S> {
    /// The inputs of an operation that reads no packet.
    pub const NONE: [Self; 0] = [];

    pub(super) fn span(&self) -> Span {
        match self {
            Self::Shared(packet) => packet.span(),
            Self::InFlight(handle) => handle.packet.span(),
        }
    }
}

impl<'a, S: Engine> From<&'a Shared<Buffer>> for Input<'a, S> {
    fn from(packet: &'a Shared<Buffer>) -> Self {
        Self::Shared(packet)
    }
}

impl<'a, S: Engine> From<&'a mut InFlight<S>> for Input<'a, S> {
    fn from(handle: &'a mut InFlight<S>) -> Self {
        Self::InFlight(handle)
    }
}

/// What an operation writes or delivers: an `Owned<Buffer>` or an [`InFlight`].
pub trait Output<S: Engine>: Exclusive<S> {}

impl<S: Engine> Output<S> for Owned<Buffer> {}
impl<S: Engine> Output<S> for InFlight<S> {}

/// Seals [`Output`]. A bound would let anyone call these methods, so each asks for a [`Key`].
pub trait Exclusive<S: Engine> {
    fn peek(&self, key: Key) -> (&Buffer, Option<&Point<S>>);
    fn open(self, key: Key) -> (Owned<Buffer>, Option<Point<S>>);
}

/// Cannot be made outside this module's parent.
pub struct Key(pub(super) ());

impl<S: Engine> Exclusive<S> for Owned<Buffer> {
    fn peek(&self, _: Key) -> (&Buffer, Option<&Point<S>>) {
        (self, None)
    }

    fn open(self, _: Key) -> (Owned<Buffer>, Option<Point<S>>) {
        (self, None)
    }
}

impl<S: Engine> Exclusive<S> for InFlight<S> {
    fn peek(&self, _: Key) -> (&Buffer, Option<&Point<S>>) {
        (&self.packet, self.last.as_ref())
    }

    fn open(self, _: Key) -> (Owned<Buffer>, Option<Point<S>>) {
        self.into_parts()
    }
}

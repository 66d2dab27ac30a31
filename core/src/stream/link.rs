//! Moves packets from one device to another, by the shortest way there is.

use super::{Buffer, InFlight, Output, Packets, Rejected, Stream, StreamError};
use crate::completion::Completion;
use crate::pool::Owned;

/// Sends packets to a mailbox whose handler works on another device.
///
/// | the packet is | it arrives |
/// |---|---|
/// | already on the receiving device | itself, with no copy |
/// | within the receiving stream's reach: on the host, or on a peer | by one copy |
/// | anywhere else | by way of the host; the device starts the second copy when the first ends |
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::stream::{Buffer, Link, Stream, StreamError};
/// use postlude::{Address, Done, Owned};
///
/// fn forward<S: Stream>(
///     link: &Link<S>,
///     packet: Owned<Buffer>,
///     next_stage: &Address<Done<Owned<Buffer>>>,
/// ) -> Result<(), StreamError> {
///     Ok(link.send(packet, next_stage.completion()?)?)
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Link<S> {
    from: S,
    to: S,
    arrivals: Packets,
    staging: Packets,
}

impl<S: Stream> Link<S> {
    /// A link from the device of stream `from` to that of stream `to`. Copies land in packets from
    /// `arrivals`, on the second device, and pass through host packets from `staging` if they must.
    pub fn new(from: S, to: S, arrivals: Packets, staging: Packets) -> Self {
        Self { from, to, arrivals, staging }
    }

    /// Completes `done` with `packet`'s bytes on the receiving device, once they are all there. A
    /// packet that was copied has been released by then. Packets arrive in the order sent.
    ///
    /// # Errors
    ///
    /// [`StreamError::NoPacket`] if a pool is empty, or whatever a stream says. A copy may
    /// have begun, so the bytes come back in flight, ready to be sent again.
    #[expect(clippy::type_complexity, reason = "it is the two arguments, handed back")]
    pub fn send(
        &self,
        packet: impl Output<S>,
        done: Completion<Owned<Buffer>>,
    ) -> Result<(), Rejected<(InFlight<S>, Completion<Owned<Buffer>>)>> {
        let mut packet = InFlight::of(packet);
        if packet.location() != self.to.location() {
            match self.copy_over(&mut packet) {
                Ok(copy) => packet = copy,
                Err(error) => return Err(Rejected::new(error, (packet, done))),
            }
        }
        self.to.deliver(packet, done)
    }

    fn copy_over(&self, packet: &mut InFlight<S>) -> Result<InFlight<S>, StreamError> {
        let arrival = self.arrivals.take()?;
        if self.to.can_copy(packet.location(), arrival.location()) {
            return Ok(self.to.copy(packet, arrival)?);
        }
        let stage = self.staging.take()?;
        let mut staged = self.from.copy(packet, stage)?;
        Ok(self.to.copy(&mut staged, arrival)?)
    }
}

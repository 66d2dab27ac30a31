//! A pool whose slots each keep a buffer.

use super::{Buffer, StreamError};
use crate::figures::PoolFigures;
use crate::pool::{Owned, PoolHandle, Vacancy};

/// A fixed pool of packets. A value is a handle: its clones are the same pool.
///
/// On a host, a stream's `Allocate` methods make one.
///
/// # Interrupts
///
/// Packets may be taken and released in one, in constant time.
///
/// ```
/// use postlude_core::Pool;
/// use postlude_core::stream::{Buffer, Packets, StreamError};
///
/// static SLOTS: Pool<Buffer, 2> = Pool::new();
/// let memory: &'static mut [u8] = Box::leak(Box::new([0; 128]));
/// let packets = Packets::new(SLOTS.handle(), memory.chunks_mut(64).map(Buffer::from_static))?;
///
/// let both = [packets.take()?, packets.take()?];
/// assert_eq!(both[0].capacity(), 64);
/// assert_eq!(packets.take().unwrap_err(), StreamError::NoPacket);
/// # Ok::<(), StreamError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Packets(PoolHandle<Buffer>);

impl Packets {
    /// Puts one of `buffers` in each slot of `pool`, which should be unused.
    ///
    /// # Errors
    ///
    /// [`StreamError::BadCapacity`] if there are fewer buffers than slots, and
    /// [`StreamError::NoPacket`] if a slot is in use.
    pub fn new(
        pool: PoolHandle<Buffer>,
        buffers: impl IntoIterator<Item = Buffer>,
    ) -> Result<Self, StreamError> {
        let (packets, mut buffers) = (Self(pool), buffers.into_iter());
        let mut stocked = None;
        let outcome = (0..packets.figures().capacity).try_for_each(|_| {
            let mut packet = packets.take()?;
            *packet = buffers.next().ok_or(StreamError::BadCapacity)?;
            packet.stocked_before = stocked.take();
            stocked = Some(packet);
            Ok(())
        });
        while let Some(mut packet) = stocked {
            stocked = packet.stocked_before.take();
        }
        outcome.map(|()| packets)
    }

    /// Takes a free packet. Its length is zero.
    ///
    /// # Errors
    ///
    /// [`StreamError::NoPacket`] if all are in use. The refusal is counted.
    pub fn take(&self) -> Result<Owned<Buffer>, StreamError> {
        self.0.vacancy().map(packet_in).map_err(|_| StreamError::NoPacket)
    }

    /// Waits for a free packet. Any number may wait, and the future may be dropped at any point.
    #[cfg(feature = "async")]
    pub async fn room(&self) -> Owned<Buffer> {
        packet_in(self.0.room().await)
    }

    /// The pool's load. Stocking it took every slot once.
    pub fn figures(&self) -> PoolFigures {
        self.0.figures()
    }
}

fn packet_in(vacancy: Vacancy<Buffer>) -> Owned<Buffer> {
    let mut packet = vacancy.reuse(|| Buffer::from_static(&mut []));
    packet.clear();
    packet
}

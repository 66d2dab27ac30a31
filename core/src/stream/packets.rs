//! A pool whose slots each keep a buffer.

use super::{Buffer, StreamError};
use crate::figures::PoolFigures;
use crate::pool::{Owned, PoolHandle, Vacancy};
use crate::unwind::catch;

/// A fixed pool of packets. A value is a handle: its clones are the same pool.
///
/// On a host, a stream's `Allocate` methods make one.
///
/// # Interrupts
///
/// Packets may be taken and released in one, in constant time.
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::Pool;
/// use postlude::stream::{Buffer, Packets, StreamError};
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
    /// [`StreamError::BadCapacity`] if there are fewer buffers than slots or, with `std`, if
    /// `buffers` panics. [`StreamError::NoPacket`] if a slot is in use.
    pub fn new(
        pool: PoolHandle<Buffer>,
        buffers: impl IntoIterator<Item = Buffer>,
    ) -> Result<Self, StreamError> {
        let packets = Self(pool);
        let stock = || {
            let (mut buffers, mut stocked) = (buffers.into_iter(), Stocked(None));
            (0..packets.0.figures().capacity).try_for_each(|_| {
                let mut packet = packets.take()?;
                *packet = buffers.next().ok_or(StreamError::BadCapacity)?;
                packet.stocked_before = stocked.0.take();
                stocked.0 = Some(packet);
                Ok(())
            })
        };
        packets.check_process()?;
        catch(stock).unwrap_or(Err(StreamError::BadCapacity)).map(|()| packets)
    }

    /// Takes a free packet. Its length is zero.
    ///
    /// # Errors
    ///
    /// [`StreamError::NoPacket`] if all are in use. The refusal is counted.
    /// [`StreamError::Closed`] from a forked child's copy.
    pub fn take(&self) -> Result<Owned<Buffer>, StreamError> {
        self.check_process()?;
        self.0.vacancy().map(packet_in).map_err(|_| StreamError::NoPacket)
    }

    /// Waits for a free packet. Any number may wait, and the future may be dropped at any point.
    /// A forked child's copy never has one.
    #[cfg(feature = "async")]
    pub async fn room(&self) -> Owned<Buffer> {
        if self.0.is_inherited() {
            return core::future::pending().await;
        }
        packet_in(self.0.room().await)
    }

    /// The pool's load. Stocking it took every slot once.
    pub fn figures(&self) -> PoolFigures {
        if self.0.is_inherited() { PoolFigures::default() } else { self.0.figures() }
    }

    fn check_process(&self) -> Result<(), StreamError> {
        if self.0.is_inherited() { Err(StreamError::Closed) } else { Ok(()) }
    }
}

/// The packets stocked so far, each linked to the one before.
struct Stocked(Option<Owned<Buffer>>);

impl Drop for Stocked {
    /// A link left in a slot would keep that packet out for ever.
    fn drop(&mut self) {
        while let Some(mut packet) = self.0.take() {
            self.0 = packet.stocked_before.take();
        }
    }
}

fn packet_in(vacancy: Vacancy<Buffer>) -> Owned<Buffer> {
    let mut packet = vacancy.reuse(|| Buffer::from_static(&mut []));
    packet.clear();
    packet
}

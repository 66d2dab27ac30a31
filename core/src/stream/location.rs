//! Where memory lives.

use core::fmt;

/// Where a [`Buffer`](super::Buffer)'s bytes are.
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::stream::{DeviceId, Location};
///
/// let location = Location::Device(DeviceId::new("cuda", 1, 0));
/// assert!(!location.is_host());
/// assert_eq!(location.to_string(), "cuda:1");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Location {
    /// Ordinary memory.
    Host,
    /// Host memory that is locked in place, so that a GPU can copy to and from it by itself.
    Pinned,
    /// A device's own memory, which only streams can read and write.
    Device(DeviceId),
}

impl Location {
    /// Whether the CPU may read and write memory here.
    pub const fn is_host(self) -> bool {
        matches!(self, Self::Host | Self::Pinned)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("pageable host memory"),
            Self::Pinned => f.write_str("pinned host memory"),
            Self::Device(device) => write!(f, "{}:{}", device.family, device.ordinal),
        }
    }
}

/// Names one device's address space.
///
/// ```
/// # use postlude_core as postlude;
/// use postlude::stream::DeviceId;
///
/// assert_ne!(DeviceId::new("dsp", 0, 0), DeviceId::new("dsp", 1, 0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct DeviceId {
    /// The kind of device, which says what an address on it means: `"cuda"`, say.
    pub family: &'static str,
    /// Its number within the family.
    pub ordinal: usize,
    /// Tells address spaces on one device apart. Zero if there is only one.
    pub context: usize,
}

impl DeviceId {
    /// Names a device. A backend picks a `family` of its own.
    pub const fn new(family: &'static str, ordinal: usize, context: usize) -> Self {
        Self { family, ordinal, context }
    }
}

//! What streams on a host have in common.

#[allow(unsafe_code)]
mod kernel;
#[allow(unsafe_code)]
mod memory;
mod pump;

pub use kernel::HostKernel;
pub use memory::Allocate;

pub(crate) mod backend {
    pub use super::kernel::perform;
    pub use super::memory::{Slab, heap_packets};
    pub use super::pump::{Pump, slots};
}

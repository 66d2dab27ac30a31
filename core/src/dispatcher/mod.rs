//! Dispatchers as applications see them: where they are stored, and the right to run their
//! handlers.

// rustdoc lists methods in the order of their modules, so this is first.
#[allow(unsafe_code)]
pub(crate) mod runner;

#[cfg(feature = "lifecycle")]
#[allow(unsafe_code)]
mod build;
#[cfg(feature = "host")]
#[cfg_attr(loom, path = "fork_loom.rs")]
#[allow(unsafe_code)]
pub(crate) mod fork;
#[cfg(feature = "async")]
mod future;
#[cfg(feature = "host")]
#[allow(unsafe_code)]
pub(crate) mod hosted;
#[allow(unsafe_code)]
pub(crate) mod statics;
#[cfg(feature = "simulation")]
pub(crate) mod stepper;
#[cfg(feature = "host")]
pub(crate) mod worker;

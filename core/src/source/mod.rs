//! Timers and flags as applications see them: made at run time in a dispatcher's table, or declared
//! as statics.

pub(crate) mod events;
#[cfg(feature = "sources")]
pub(crate) mod flags;
#[cfg(all(feature = "sources", feature = "lifecycle"))]
pub(crate) mod monitor;
pub(crate) mod statics;
#[cfg(feature = "host")]
pub(crate) mod ticket;
#[cfg(feature = "sources")]
pub(crate) mod timer;

//! Timers and flags as applications see them: made at run time in a dispatcher's table, or declared
//! as statics.

mod flags;
mod statics;
#[cfg(feature = "host")]
pub(crate) mod ticket;
mod timer;

pub use flags::{Flags, Raised};
pub use statics::{StaticFlags, StaticTimer};
pub use timer::{Tick, Timer};

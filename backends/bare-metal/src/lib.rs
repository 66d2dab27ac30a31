//! postlude on a microcontroller, with no allocator and no operating system.
//!
//! [`run`] polls a dispatcher, and sleeps when it has nothing to do. The application supplies the
//! [critical section](critical_section) and the instruction to sleep with.
//!
//! ```no_run
//! # use postlude_core::*;
//! # use postlude_bare_metal as bare_metal;
//! # fn wfi() {}
//! static SAMPLES: Mailbox<u16, 16> = Mailbox::new();
//! static DISPATCHER: Dispatcher = Dispatcher::new();
//!
//! fn adc_interrupt() {
//!     let _ = SAMPLES.post(512); // a refusal is counted
//! }
//!
//! DISPATCHER.register(&SAMPLES, |sample: u16| { /* ... */ })?;
//! bare_metal::run(&DISPATCHER.runner(), wfi);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `platform` | `Clock`, over a board's [`Counter`] and [`Alarm`], and `Level`, for preemption |
//! | `statics` | `Clock`, to keep static timers |
//! | `embedded-hal` | `Probe`; with `platform`, `Delay`; with `sources`, `Debounced` |
//! | `trace` and `defmt` | `log_event`, on bare metal only |
#![no_std]
#![forbid(unsafe_code)]
// The badges are in the names of `postlude`'s features.
#![cfg_attr(postlude_docs, feature(doc_cfg), allow(unexpected_cfgs))]

#[cfg(any(feature = "platform", feature = "statics"))]
mod clock;
#[cfg(all(feature = "embedded-hal", feature = "sources"))]
mod debounced;
#[cfg(all(feature = "embedded-hal", feature = "platform"))]
mod delay;
mod hardware;
#[cfg(feature = "platform")]
mod level;
#[cfg(feature = "embedded-hal")]
mod probe;
mod run;
#[cfg(feature = "platform")]
mod tickless;

#[cfg(any(feature = "platform", feature = "statics"))]
pub use clock::Clock;
#[cfg(all(feature = "embedded-hal", feature = "sources"))]
pub use debounced::{Debounced, PinEvent};
#[cfg(all(feature = "embedded-hal", feature = "platform"))]
pub use delay::Delay;
pub use hardware::{Alarm, Counter};
#[cfg(feature = "platform")]
pub use level::Level;
#[cfg(feature = "embedded-hal")]
pub use probe::Probe;
pub use run::{Idle, Unmasked, run};

/// Logs `event` through `defmt`, at the `trace` level. Give it to `trace::set_hook`.
#[cfg(all(feature = "trace", feature = "defmt", target_os = "none"))]
pub fn log_event(event: &postlude_core::trace::Event) {
    defmt::trace!("{}", event);
}

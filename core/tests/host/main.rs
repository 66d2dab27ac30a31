//! The core by itself, on one thread: against reference models, against misuse from safe code, and
//! against programs that must not compile.
//!
//! `cargo test --workspace` runs these on the multicore build, and `.ci/small` on the small one.

mod compile_fail;
mod misuse;
mod model;
mod programs;
mod system;

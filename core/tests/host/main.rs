//! The core by itself, on one thread: against reference models, against misuse from safe code, and
//! against programs that must not compile.

mod compile_fail;
mod misuse;
mod model;
#[allow(unsafe_code)]
mod system;

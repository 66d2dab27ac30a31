//! OpenSM's `cl_disp_*` calls, on postlude. Preloaded, they take the place of `libosmcomp`'s.
//!
//! [`exports`] has the C functions, and `dispatcher` does the work. README.md says how to run it.

#[allow(unsafe_code)]
mod callback;
mod dispatcher;
#[allow(unsafe_code)]
pub mod exports;

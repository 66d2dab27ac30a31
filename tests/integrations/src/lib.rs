//! The Rust snippets of README.md and docs/*.md, as doctests.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));

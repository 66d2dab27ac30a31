//! `one-type`, with every feature of the core switched on and none used.
#![no_std]
#![no_main]

#[allow(unused_attributes, reason = "it is the root of a program too")]
#[path = "one-type-postlude.rs"]
mod program;

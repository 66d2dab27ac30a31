//! The `no_std` core of postlude.
#![no_std]

//! The second half of the conformance suite.
#![no_std]
#![no_main]

mod rig;

#[postlude_boards::entry]
fn main() -> ! {
    rig::run_half::<1>()
}

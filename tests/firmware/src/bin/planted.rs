//! Goes wrong on purpose, to show that the runner notices: 0 fails an assertion, and 1 hangs.
#![no_std]
#![no_main]

use postlude_firmware_tests::argument;

#[postlude_boards::entry]
fn main() -> ! {
    assert_ne!(argument(), 0, "a planted failure");
    loop {
        core::hint::spin_loop();
    }
}

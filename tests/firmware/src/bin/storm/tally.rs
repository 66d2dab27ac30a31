//! Two handlers that add up what they are told. Constructors check each outcome, and choose the
//! total that it goes to, so that many kinds of work can share these in little RAM.

use postlude::{Address, Mailbox};
use postlude_firmware_tests::Total;

use crate::work::{MAIN, URGENT};

/// A total, and what to add to it.
pub struct Tally(pub &'static Total, pub u32);

static MAILBOXES: [Mailbox<Tally, 4>; 2] = [const { Mailbox::new() }; 2];

pub fn set_up() {
    let add = |Tally(total, amount)| (0..amount).for_each(|_| _ = total.bump());
    MAIN.register(&MAILBOXES[0], add).unwrap();
    URGENT.register(&MAILBOXES[1], add).unwrap();
}

pub fn on_main() -> Address<Tally> {
    MAILBOXES[0].address()
}

pub fn on_level() -> Address<Tally> {
    MAILBOXES[1].address()
}

pub fn check_totals() {
    for figures in [on_main().figures(), on_level().figures()] {
        assert_eq!((figures.depth, figures.reserved, figures.accepted), (0, 0, figures.handled));
    }
}

//! What a mailbox costs on a host, beside its slots.

use postlude_core::Mailbox;

#[test]
#[cfg(target_pointer_width = "64")]
fn a_mailboxs_header_takes_no_more_than_eight_cache_lines() {
    assert!(size_of::<Mailbox<u8, 64>>() - 64 <= 512);
}

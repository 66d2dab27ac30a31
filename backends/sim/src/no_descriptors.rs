//! What stands in for `descriptors` where there are none.

use std::io;

#[derive(Default)]
pub(crate) struct Descriptors(());

impl Descriptors {
    pub(crate) fn are_in_use(&self) -> bool {
        false
    }

    pub(crate) fn look(&self) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn note_orphaned(&self, _ticket: u64) {}
}

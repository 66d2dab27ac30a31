//! A device's part in a group that shuts down as one.

use std::time::Duration;

use postlude_core::backend::Remote;
use postlude_std::Report;
use postlude_std::backend::Member;

use crate::Device;

impl Member for Device {
    fn remote(&self) -> Option<Remote> {
        None
    }

    fn finish(&self, limit: Duration) -> Report {
        let (own, mut report) = (self.shutdown(limit), Report::default());
        (report.timed_out, report.failed) = (own.timed_out, own.failed);
        report
    }
}

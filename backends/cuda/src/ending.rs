//! How a device's shutdown went, and waiting for that with a limit.
//!
//! The device's thread runs constructors, wakers and destructors, any of which may block. So nobody
//! joins it: it leaves its report here.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::DeviceReport;
use crate::retired::lock;

#[derive(Default)]
pub(crate) struct Ending {
    report: Mutex<Option<DeviceReport>>,
    made: Condvar,
}

impl Ending {
    /// The first report stands, and is returned.
    pub fn settle(&self, report: DeviceReport) -> DeviceReport {
        let report = *lock(&self.report).get_or_insert(report);
        self.made.notify_all();
        report
    }

    pub fn wait(&self, limit: Duration) -> Option<DeviceReport> {
        let waited = self.made.wait_timeout_while(lock(&self.report), limit, |it| it.is_none());
        *waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

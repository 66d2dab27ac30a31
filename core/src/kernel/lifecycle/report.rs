//! What a dispatcher says of its handlers, and of their load.

use super::registry::Walk;
use crate::figures::{Figures, Load};
use crate::kernel::scheduler::Scheduler;
use crate::options::Priority;

/// One line of a dispatcher's [list of handlers](Scheduler::handlers).
///
/// ```
/// # use postlude_core::*;
/// # static INBOX: Mailbox<u8, 4> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// DISPATCHER.register_with(&INBOX, "logger", |_: u8| {})?;
/// assert!(DISPATCHER.handlers().map(|handler| handler.name).eq(["logger"]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct HandlerInfo {
    /// The name it was registered under, or else that of its type.
    pub name: &'static str,
    /// Its mailbox's [`id`](crate::Address::id).
    pub mailbox: usize,
    /// The priority it was registered with.
    pub priority: Priority,
    /// Whether it is on hold.
    pub held: bool,
    /// Whether this is a handler's second mailbox, which has a line of its own under the same name.
    pub is_second: bool,
    /// Its mailbox's load.
    pub figures: Figures,
}

impl Scheduler {
    /// Its handlers, in the order of their registration.
    pub fn handlers(&self) -> impl Iterator<Item = HandlerInfo> {
        Walk::new(self).filter_map(|header| {
            let figures = header.borrow().load().into();
            let mailbox = header.borrow().lock();
            mailbox.is_served_by(self).then(|| HandlerInfo {
                name: mailbox.name(),
                mailbox: header.id(),
                priority: mailbox.priority,
                held: mailbox.life.is_held(),
                is_second: mailbox.is_second(),
                figures,
            })
        })
    }

    /// The load on all its mailboxes, and the totals of those it has had. After shutdown,
    /// `reserved` counts the completions that were leaked.
    ///
    /// It takes time in proportion to the number of handlers. One that is removed meanwhile may
    /// be left out of this reading.
    pub fn figures(&self) -> Figures {
        let registry = self.registry.lock();
        let mut sum = Load {
            totals: registry.retired.totals,
            reserved: registry.retired.reserved,
            peak: registry.retired.peak as usize,
            last_wait_nanos: self.last_wait_nanos(&registry),
            ..Load::default()
        };
        drop(registry);
        for header in Walk::new(self) {
            let load = header.borrow().load();
            if header.borrow().lock().is_served_by(self) {
                sum.capacity += load.capacity;
                sum.depth += load.depth;
                sum.reserved += load.reserved;
                sum.peak = sum.peak.max(load.peak);
                sum.oldest_nanos = sum.oldest_nanos.max(load.oldest_nanos);
                sum.totals.absorb(&load.totals);
            }
        }
        sum.into()
    }
}

//! A trace hook that feeds the `tracing` crate.

use std::cell::RefCell;

use postlude_core::trace::{Event, Kind};
use tracing::span::EnteredSpan;

const TARGET: &str = "postlude";

/// The calls under way on one thread, by mailbox. A handler may poll another dispatcher.
type Calls = Vec<(usize, EnteredSpan)>;

/// A trace hook that makes each call to a handler a `DEBUG` span, so that what the handler logs
/// carries its name. Posts, completions and streams' operations are `TRACE` events, refusals
/// `DEBUG`, overdue handlers `WARN` and panics `ERROR`. The target is `postlude`.
///
/// It may allocate, as subscribers do. What a subscriber itself posts from inside this hook is not
/// traced.
///
/// ```
/// # use postlude_core as postlude;
/// # use postlude_std::to_tracing;
/// postlude::trace::set_hook(to_tracing);
/// ```
pub fn to_tracing(event: &Event) {
    thread_local!(static CALLS: RefCell<Calls> = const { RefCell::new(Vec::new()) });

    // The list is gone if the thread is ending, and borrowed if a subscriber is posting.
    let _ = CALLS.try_with(|calls| {
        if let Ok(mut calls) = calls.try_borrow_mut() {
            forward(event, &mut calls);
        }
    });
}

fn forward(event: &Event, calls: &mut Calls) {
    let Event { kind, mailbox, handler, sequence, .. } = *event;
    match kind {
        Kind::Post => tracing::trace!(target: TARGET, handler, mailbox, sequence, "post"),
        Kind::Complete => tracing::trace!(target: TARGET, handler, mailbox, sequence, "complete"),
        Kind::Refuse(reason) => {
            tracing::debug!(target: TARGET, handler, mailbox, %reason, "refuse");
        }
        Kind::Start => {
            let span = tracing::debug_span!(target: TARGET, "handle", handler, mailbox, sequence);
            calls.push((mailbox, span.entered()));
        }
        Kind::Panic => tracing::error!(target: TARGET, handler, mailbox, "panic"),
        Kind::Overdue => tracing::warn!(target: TARGET, handler, mailbox, "overdue"),
        Kind::Submit | Kind::Retire => {
            let verb = if kind == Kind::Submit { "submit" } else { "retire" };
            tracing::trace!(target: TARGET, operation = handler, stream = mailbox, sequence, "{verb}");
        }
        _ => {}
    }
    if let Kind::End | Kind::Panic = kind {
        // A destructor's panic ends no call, and the hook may have been set in the middle of one.
        calls.pop_if(|(running, _)| *running == mailbox);
    }
}

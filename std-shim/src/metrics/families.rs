//! Each metric's name and meaning, and the figure that it comes from.

use std::time::Duration;

use postlude_core::stream::StreamFigures;
use postlude_core::{HandlerInfo, PoolFigures};

/// How the figures of several that share a name make one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Merge {
    /// A counter: their sum, with those that have gone.
    Total,
    Sum,
    Most,
    /// The most, in nanoseconds. It is published in seconds.
    Longest,
}

pub(super) struct Family<T> {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) merge: Merge,
    pub(super) read: fn(&T) -> u64,
}

macro_rules! families {
    ($($merge:ident $name:literal $help:literal $read:expr;)*) => {
        &[$(Family { name: $name, help: $help, merge: Merge::$merge, read: $read }),*]
    };
}

fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Of a mailbox, and of how long its handler has been stalled.
pub(super) const MAILBOX: &[Family<(HandlerInfo, Duration)>] = families! {
    Total "postlude_messages_accepted_total" "Posts, outcomes, ticks and flags that were accepted."
        |(it, _)| it.figures.accepted;
    Total "postlude_messages_handled_total" "Calls to the handler."
        |(it, _)| it.figures.handled;
    Total "postlude_messages_refused_total" "Posts and reservations that were handed back."
        |(it, _)| it.figures.refused;
    Total "postlude_messages_discarded_total" "Messages that were accepted and dropped unhandled."
        |(it, _)| it.figures.discarded;
    Total "postlude_handler_panics_total" "Panics in the handler, or in code that was run for it."
        |(it, _)| it.figures.panicked;
    Sum "postlude_mailboxes" "Mailboxes that have this name."
        |_| 1;
    Sum "postlude_mailboxes_held" "Those of them that are on hold."
        |(it, _)| it.held.into();
    Sum "postlude_mailbox_capacity" "Slots in all."
        |(it, _)| it.figures.capacity as u64;
    Sum "postlude_mailbox_depth" "Messages that wait."
        |(it, _)| it.figures.depth as u64;
    Sum "postlude_mailbox_reserved" "Slots that are promised to completions and permits."
        |(it, _)| it.figures.reserved as u64;
    Most "postlude_mailbox_peak" "The most slots ever in use at once."
        |(it, _)| it.figures.peak as u64;
    Longest "postlude_mailbox_last_wait_seconds" "How long the last sampled message waited."
        |(it, _)| nanos(it.figures.last_wait);
    Longest "postlude_mailbox_oldest_wait_seconds" "How long the oldest message has waited, at least."
        |(it, _)| nanos(it.figures.oldest);
    Longest "postlude_handler_slowest_call_seconds" "The longest sampled call."
        |(it, _)| nanos(it.figures.slowest_call);
    Longest "postlude_handler_stalled_seconds" "How long it has had work and made no progress, at least."
        |(_, stalled)| nanos(*stalled);
};

pub(super) const POOL: &[Family<PoolFigures>] = families! {
    Total "postlude_pool_accepted_total" "Takes that succeeded." |it| it.accepted;
    Total "postlude_pool_released_total" "Slots that were given back." |it| it.released;
    Total "postlude_pool_refused_total" "Takes that found no slot." |it| it.refused;
    Total "postlude_pool_discarded_total" "Replies that nobody stayed to read." |it| it.discarded;
    Sum "postlude_pool_capacity" "Slots in all." |it| it.capacity as u64;
    Sum "postlude_pool_depth" "Slots in use." |it| it.depth as u64;
    Most "postlude_pool_peak" "The most slots ever in use at once." |it| it.peak as u64;
};

pub(super) const STREAM: &[Family<StreamFigures>] = families! {
    Total "postlude_stream_accepted_total" "Operations that were queued." |it| it.accepted;
    Total "postlude_stream_failed_total" "Operations that ended in a fault." |it| it.failed;
    Total "postlude_stream_refused_total" "Calls that returned an error." |it| it.refused;
    Total "postlude_stream_quarantined_total" "References to packets that a fault has kept for ever."
        |it| it.quarantined;
    Sum "postlude_stream_pending" "Operations and closures that have not finished." |it| it.pending;
    Most "postlude_stream_peak" "The most operations ever queued at once." |it| it.peak;
    Sum "postlude_streams_faulted" "Streams of this name that have a fault."
        |it| it.fault.is_some().into();
};

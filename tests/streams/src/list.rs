//! The list of cases, and the two ways to run it.

use crate::Rig;
use crate::bench::Bench;

/// One named case.
#[derive(Debug)]
#[non_exhaustive]
pub struct Case<R> {
    /// The claim that it checks. It has `fault` in it if the case faults a stream, since on a GPU
    /// such a case needs a process of its own.
    pub name: &'static str,
    /// Runs it on a new rig, and panics if the claim is false.
    pub run: fn(R),
}

macro_rules! table {
    ([$($name:ident)*]) => {
        &const {
            [$(Case { name: stringify!($name), run: |rig| crate::cases::$name(&Bench::on(rig)) }),*]
        }
    };
}

/// Every case. A later release may add more.
pub const fn cases<R: Rig + 'static>() -> &'static [Case<R>] {
    crate::with_names!([table])
}

/// Makes a `#[test]` of every case, each with a rig of its own from the expression given.
///
/// ```text
/// postlude_stream_conformance::tests!(MyRig::new());
/// ```
#[macro_export]
macro_rules! tests {
    ($rig:expr $(,)?) => {
        $crate::with_names!([$crate::test_functions] $rig;);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! test_functions {
    ($rig:expr; [$($name:ident)*]) => {$(
        #[test]
        fn $name() {
            let case = $crate::cases().iter().find(|case| case.name == stringify!($name));
            (case.expect("the table has the same names").run)($rig);
        }
    )*};
}

/// Calls a macro with the name of every case.
#[doc(hidden)]
#[macro_export]
macro_rules! with_names {
    ([$($callback:tt)*] $($arguments:tt)*) => {
        $($callback)*! { $($arguments)* [
            a_chain_is_queued_whole_and_gives_the_right_bytes
            completions_come_in_order_and_once
            a_packet_is_delivered_only_after_its_copy_with_its_source_released
            a_slow_stream_does_not_delay_another
            a_packet_read_by_two_streams_is_kept_until_both_have_finished
            a_dropped_handle_or_future_keeps_its_packet_until_the_copy_ends
            a_handle_used_on_another_stream_waits_for_its_writer
            a_stream_can_wait_for_another
            a_closure_does_not_stall_the_stream_and_is_pending_until_it_returns
            a_full_stream_hands_everything_back
            a_wrong_size_is_refused_with_the_packet
            a_link_copies_only_when_it_must
            random_work_on_three_streams_agrees_with_a_model
            ranges_are_gathered_into_one_packet_and_scattered_from_it
            a_bad_range_is_refused_with_the_packet
            a_fill_sets_its_range_and_no_more_or_is_unsupported
            own_work_is_ordered_across_streams_and_holds_its_packets
            a_fault_quarantines_the_packets_of_own_work
            a_fault_fails_each_completion_once_and_quarantines_its_packets
            a_fault_reaches_the_streams_that_wait
        ] }
    };
}

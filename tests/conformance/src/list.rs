//! The list of cases, and the two ways to run it.

use crate::Rig;

/// What a case needs that not every backend has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// Only one handler runs at a time, so the order across mailboxes can be seen.
    OneRunner,
    /// Panics unwind, and the backend contains them.
    Unwinding,
}

/// One named case.
#[derive(Debug)]
#[non_exhaustive]
pub struct Case<R> {
    /// The claim that it checks.
    pub name: &'static str,
    /// What a backend must have to run it.
    pub need: Option<Need>,
    /// Runs it on a new rig, and panics if the claim is false.
    pub run: fn(&R),
}

/// Every case.
pub const fn cases<R: Rig + 'static>() -> &'static [Case<R>] {
    crate::with_names!(table)
}

/// Makes a `#[test]` of every case, each with a rig of its own from the expression given. Those
/// with a [`Need`] that the backend lacks are listed as ignored, with the reason.
///
/// ```text
/// postlude_conformance::tests! {
///     MyRig::new(),
///     skip OneRunner: "four workers run at once",
///     skip Unwinding: "panics abort",
/// }
/// ```
#[macro_export]
macro_rules! tests {
    (
        $rig:expr
        $(, skip OneRunner: $one_runner:literal)?
        $(, skip Unwinding: $unwinding:literal)?
        $(,)?
    ) => {
        $crate::with_names!(
            test_functions $rig; [$(#[ignore = $one_runner])?] [$(#[ignore = $unwinding])?]
        );
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! table {
    ([$($any:ident)*] [$($one_runner:ident)*] [$($unwinding:ident)*]) => {
        &const {
            [
                $($crate::table!($any None),)*
                $($crate::table!($one_runner Some(Need::OneRunner)),)*
                $($crate::table!($unwinding Some(Need::Unwinding)),)*
            ]
        }
    };
    ($name:ident $need:expr) => {
        Case { name: stringify!($name), need: $need, run: |rig| $crate::cases::$name(rig) }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! test_functions {
    (@one $rig:expr; [$($attribute:tt)*] $name:ident) => {
        #[test]
        $($attribute)*
        fn $name() {
            $crate::cases::$name(&$rig);
        }
    };
    (
        $rig:expr; $if_one_runner:tt $if_unwinding:tt
        [$($any:ident)*] [$($one_runner:ident)*] [$($unwinding:ident)*]
    ) => {
        $($crate::test_functions!(@one $rig; [] $any);)*
        $($crate::test_functions!(@one $rig; $if_one_runner $one_runner);)*
        $($crate::test_functions!(@one $rig; $if_unwinding $unwinding);)*
    };
}

/// Calls a macro with the cases that need nothing, one runner, and unwinding.
#[doc(hidden)]
#[macro_export]
macro_rules! with_names {
    ($callback:ident $($arguments:tt)*) => {
        $crate::$callback! {
            $($arguments)*
            [
                messages_are_handled_once_and_in_order
                early_posts_wait_for_the_handler
                a_full_mailbox_hands_the_message_back_and_counts_it
                a_handler_that_posts_to_a_full_mailbox_is_refused_at_once
                order_holds_at_every_capacity_as_the_ring_wraps
                order_holds_as_a_narrow_position_wraps
                a_mailbox_has_one_handler
                a_concurrent_handler_gets_each_message_once
                a_task_is_run_once_or_dropped_once
                the_peak_is_the_most_slots_ever_in_use
                waits_are_reported_while_they_last_and_when_they_end
                room_comes_to_one_who_waits_for_it
                a_handler_that_always_posts_to_itself_starves_neither_a_timer_nor_a_stop
                a_handlers_posts_and_sources_alternate
                a_completion_reports_a_value_a_failure_or_its_abandonment
                a_reserved_slot_is_kept_from_posts
                a_completion_in_a_refused_post_can_be_cancelled_in_silence
                a_removed_workers_completions_are_abandoned
                an_outcome_whose_receiver_has_gone_is_counted_as_discarded
                a_stale_completion_never_reaches_the_next_handler
                a_loan_returns_after_its_handler_by_address_or_by_id
                a_loan_returns_when_it_is_discarded_and_not_when_it_is_cancelled
                a_future_gets_a_completions_outcome
                an_outcome_that_no_future_reads_is_dropped_and_counted
                a_pool_is_full_only_when_every_slot_is_in_use
                a_shared_packet_is_freed_by_its_last_holder
                only_the_last_holder_can_write_a_packet_again
                a_reused_value_stays_in_its_slot_until_it_is_replaced
                a_large_handler_lives_in_a_pool
                each_routing_mistake_has_its_own_error
                a_stale_route_never_unbinds_its_ids_next_owner
                free_ids_are_found_as_their_range_wraps_until_it_is_full
                holds_nest_and_what_arrived_is_delivered_on_resume
                a_handler_can_hold_itself
                a_stale_hold_does_not_touch_the_next_handler
                a_discarding_removal_drops_the_backlog_and_then_the_handler
                a_draining_removal_handles_the_backlog_and_refuses_more
                a_draining_removal_waits_for_reserved_completions
                each_draining_removal_gives_up_at_its_own_deadline
                a_handler_that_removes_itself_is_dropped_after_it_returns
                a_stale_registration_never_reaches_the_next_handler
                a_removal_finishes_beside_a_busy_handler_of_higher_priority
                a_concurrent_handler_that_removes_itself_is_dropped_after_its_last_call
                a_removal_ends_a_wait_for_room
                no_call_starts_after_a_drain_with_no_time_to_spare
                a_walk_of_the_handlers_may_remove_the_one_that_it_has_just_yielded
                timers_fire_once_in_order_and_never_early
                very_long_delays_neither_fire_nor_keep_the_dispatcher_busy
                late_ticks_keep_their_deadlines_and_report_those_missed
                a_timer_that_is_due_can_still_be_cancelled_or_reset
                a_cancel_says_when_a_delivery_overlaps_it
                a_stale_timer_never_reaches_its_places_next_owner
                flags_merge_and_need_no_room
                flags_that_are_cancelled_or_lowered_stay_silent
                a_concurrent_handler_hears_its_sources
                a_source_that_cannot_be_made_says_why
                a_removed_handlers_sources_end_with_it
                a_wait_for_idleness_waits_for_a_timer_that_is_due
                a_timeout_never_overtakes_what_came_before_its_deadline
                a_timeout_never_overtakes_flags_that_were_raised_before_it
                flags_and_ticks_alternate_with_messages_while_a_timeout_waits
                timeouts_keep_their_order_behind_a_backlog
                a_timeout_is_not_starved_by_its_own_handlers_posts
                a_static_timer_is_armed_again_and_again_with_no_room_in_the_table
                arming_a_static_timer_says_whether_its_deadline_had_passed
                static_and_other_timers_fire_in_the_order_of_their_deadlines
                a_static_timeout_never_overtakes_what_came_before_its_deadline
                a_static_timer_ticks_until_it_is_cancelled
                a_static_timer_that_is_armed_early_counts_from_its_handlers_arrival
                static_sources_stop_with_their_handler_and_serve_the_next
                shutdown_silences_static_sources
                static_flags_merge_and_wait_for_their_handler
                shutdown_lets_a_pipeline_finish_and_its_acknowledgements_arrive
                shutdown_refuses_outsiders_and_stops_sources
                shutdown_waits_for_a_reserved_completion
                at_the_deadline_backlogs_are_discarded_and_handlers_dropped_last
                a_leaked_completion_is_reported_and_holds_nothing_up_for_ever
                shutdown_ends_waits_for_room_and_for_a_completion
                a_handler_can_ask_for_shutdown
                an_idle_dispatcher_shuts_down_cleanly_with_no_time_to_spare
                no_call_starts_after_a_shutdown_with_no_time_to_spare
                a_handler_is_told_that_it_starts_before_any_message
                a_handler_makes_its_own_timer_when_it_starts
                a_concurrent_handler_has_its_start_to_itself_and_is_told_once_to_stop
                a_batch_that_is_flushed_at_the_stop_loses_nothing
                a_drain_and_then_a_shutdown_tell_a_handler_once
                a_discard_tells_nothing_and_the_next_handler_starts_afresh
                a_handler_that_posts_to_itself_until_it_is_told_to_stop_is_told
                a_guard_keeps_timers_working_and_shutdown_waits_for_it
                a_guard_keeps_timers_working_and_a_drain_waits_for_it
                a_draining_handler_that_is_told_to_stop_can_post_and_hear_back
                a_draining_handler_that_is_kept_alive_refuses_other_handlers
                a_draining_handler_that_only_a_guard_keeps_starves_no_higher_priority
                only_the_sources_of_a_handler_that_is_kept_alive_work_during_shutdown
                a_guard_that_is_taken_late_brings_back_what_fell_due_meanwhile
                a_guard_can_be_dropped_anywhere_and_a_stale_one_does_nothing
                a_guard_holds_up_neither_idleness_nor_the_limit_of_a_drain_or_a_shutdown
                a_handler_is_not_told_to_stop_after_the_limit_and_that_is_a_timeout
                shutdown_counts_the_one_shot_timers_that_never_fired
                joined_dispatchers_post_to_each_other_until_all_are_quiet
                a_monitor_tells_once_when_a_handler_has_been_dropped
                a_monitor_of_a_handler_that_has_gone_tells_at_once
                a_monitor_that_is_dropped_is_silent_and_gives_its_room_back
                a_monitor_hears_of_a_handler_on_another_dispatcher
                a_monitor_holds_up_no_shutdown_and_may_outlast_both_handlers
                unanswered_requests_fill_neither_the_mailbox_nor_the_table
                an_answer_in_time_wins_though_its_asker_is_held_past_the_deadline
                a_late_answer_wins_only_until_the_dispatcher_notices_the_time
                a_request_passes_on_its_key_and_whatever_its_worker_does
                a_withdrawn_request_is_heard_once_and_its_answer_is_dropped_by_the_giver
                a_worker_sees_which_of_its_queued_requests_are_still_wanted
                running_work_sees_its_deadline_though_no_runner_is_free_to_serve_it
                a_completion_is_wanted_until_its_receiver_has_gone
                a_completion_with_two_limits_ends_at_the_first
                a_silent_worker_holds_up_a_drain_or_a_shutdown_only_until_the_timeout
                a_stale_request_or_its_completion_never_reaches_its_places_next_owner
                a_request_that_cannot_be_made_says_why_and_is_not_heard
                a_join_gives_every_outcome_once_in_the_order_of_its_parts
                a_join_tells_of_parts_that_were_cancelled_refused_dropped_or_timed_out
                a_join_refuses_one_part_too_many_and_keeps_the_rest
                a_join_with_no_parts_gives_no_outcomes_or_is_abandoned
                the_first_value_answers_a_join_and_the_other_parts_are_not_wanted
                a_join_whose_parts_all_fail_gives_the_failure_of_the_one_made_first
                a_joins_slot_is_free_before_its_outcome_is_given
                a_joins_parts_are_not_wanted_once_the_join_is_not
                each_subscriber_gets_every_value_in_order_as_its_own_message
                a_full_subscriber_is_told_how_many_it_missed_and_blocks_no_other
                a_subscriber_that_refuses_leaves_the_value_with_its_publisher_and_nobody_else
                a_subscription_ends_once_and_never_reaches_its_places_next_owner
                a_removed_subscriber_drops_out_and_its_mailboxs_next_handler_hears_nothing
                subscribers_that_have_gone_make_room_though_nothing_is_published
                a_subscriber_that_is_draining_has_dropped_out_though_nothing_is_published
                during_shutdown_an_outsiders_value_is_refused_or_missed_and_a_handlers_arrives
                a_published_packet_is_freed_by_its_last_subscriber
                a_clone_or_a_constructor_may_use_the_topic_that_called_it
                a_topics_room_waits_for_those_that_would_refuse_and_keeps_no_slot
                an_adapted_address_shares_its_mailboxs_order_and_hands_a_refused_value_back
                an_adapted_constructor_runs_in_the_poster_once_there_is_room
                a_permit_keeps_a_slot_for_a_post_or_an_outcome_until_it_is_dropped
                a_permit_outlasts_the_start_of_a_shutdown_but_not_its_handler
                the_room_that_is_heard_of_in_a_mailbox_is_the_hearers_own
                each_slot_that_a_pool_frees_goes_to_one_who_waits_for_it
                a_wait_for_room_ends_when_it_is_cancelled_or_its_mailbox_closes
                a_wait_for_room_that_ends_unheard_leaves_the_slot_to_the_next
                a_producer_that_waits_for_room_finishes_through_a_shutdown
                data_waits_in_a_held_second_mailbox_while_control_goes_on
                a_handler_that_holds_its_second_mailbox_gets_no_more_from_it
                two_mailboxes_take_turns_and_a_timeout_waits_only_for_the_first
                a_second_mailbox_has_its_handlers_name_and_priority_and_its_own_figures
                those_who_wait_at_a_second_mailbox_hear_of_room_and_of_its_end
                a_drain_handles_both_backlogs_and_the_seconds_outcomes
                a_drain_waits_for_the_second_mailbox_of_a_handler_that_hears_no_stop
                a_discard_or_a_drains_limit_drops_the_second_mailboxs_backlog
                at_shutdown_the_stop_comes_after_the_second_mailboxs_backlog
                a_held_second_mailbox_lets_the_stop_by_and_keeps_its_handler_alive
                at_shutdowns_limit_a_second_mailboxs_backlog_is_discarded
                removing_a_second_mailbox_leaves_its_handler_as_it_was
                a_mailbox_that_was_a_second_can_have_a_handler_of_its_own
                a_monitor_of_either_mailbox_tells_when_that_one_has_gone
                a_concurrent_handler_gets_each_of_its_second_mailboxs_messages_once
                a_second_mailbox_that_cannot_be_added_says_why
                a_future_is_polled_when_it_is_woken_and_dropped_before_its_output_is_heard
                a_future_that_wakes_itself_is_polled_once_more_and_starves_no_other
                a_future_can_be_cancelled_asleep_or_in_the_poll_that_ends_it
                a_future_that_is_cancelled_in_line_is_not_polled
                a_future_that_is_woken_when_it_is_not_wanted_is_dropped_unpolled
                a_full_spawner_hands_both_back_and_has_room_when_an_outcome_is_heard
                a_futures_place_is_free_before_its_outcome_is_given
                a_stale_waker_or_handle_does_its_places_next_future_no_harm
                a_delay_is_never_early_counts_from_its_first_poll_and_needs_no_room
                shutdown_waits_for_futures_whose_wakers_and_delays_go_on_working
                at_shutdowns_limit_a_future_is_dropped_and_says_so
                a_future_outlives_its_spawner_and_its_handle
                a_spawner_has_one_line_of_figures_and_its_storage_to_itself
                what_arrives_while_a_handler_is_built_waits_for_its_start
                a_build_that_fails_leaves_no_registration_backlog_or_source
                a_handler_that_is_removed_or_shut_down_as_it_is_built_is_never_called
                the_short_forms_convert_what_is_heard_and_give_it_the_key_zero
                dropping_a_refusals_payload_keeps_its_reason
                a_concurrent_closure_can_have_its_context
            ]
            [
                higher_priorities_go_first
                a_higher_priority_waits_for_one_call
                equal_priorities_take_turns_of_32
                the_length_of_a_turn_can_be_set
                a_hold_stops_a_handler_that_is_already_in_line
                a_handler_that_is_removed_while_in_line_is_not_called
                a_concurrent_handlers_timeout_starts_after_what_came_before_it
                a_second_mailbox_is_served_at_its_handlers_priority
                futures_are_polled_at_their_spawners_priority
            ]
            [
                a_panic_retires_a_serial_handler_and_tells_every_sender
                a_handler_can_opt_to_resume_after_a_panic
                a_panic_costs_a_concurrent_batch_one_message
                a_loan_returns_after_a_panic
                panicking_destructors_cost_no_slot_and_stop_no_removal
                a_panicking_constructor_costs_no_slot
                a_constructor_that_panics_while_its_completions_holder_does_aborts_nothing
                a_monitor_tells_of_a_panic_even_during_a_drain
                a_restarted_handler_keeps_its_backlog_until_its_restarts_run_out
                restarts_are_counted_afresh_in_each_period
                a_restarted_handler_is_told_of_its_life_afresh_and_has_no_old_sources
                a_handler_that_panics_as_it_starts_or_stops_holds_nothing_up
                a_restart_outlasts_a_panicking_destructor_and_ends_if_nothing_can_be_made
                a_panic_in_an_adapted_constructor_is_counted_at_the_mailbox
                a_second_mailbox_stays_through_a_restart_and_leaves_with_a_retired_handler
                a_second_mailboxs_constructor_that_panics_costs_one_message
                a_panic_in_a_future_costs_no_place_and_no_other_future
            ]
        }
    };
}

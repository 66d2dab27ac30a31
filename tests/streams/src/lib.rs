//! The tests that every [`Stream`](postlude::stream::Stream) must pass.
//!
//! Implement [`Rig`] for a backend, and then write `stream_suite!(MyRig);` in a test module, or
//! call [`run_all`].

mod bench;
pub mod cases;

pub use bench::{Bench, LIMIT, PACKET_BYTES, PACKETS};
use postlude::backend::Engine;
use postlude::stream::{Allocate, InFlight, Input, StreamError};

/// The depth of the streams under test.
pub const DEPTH: usize = 32;

/// What the suite needs of a backend. Each case starts a rig of its own.
pub trait Rig {
    /// The stream under test.
    type Stream: Allocate;

    /// Starts the backend.
    fn start() -> Self;

    /// A new stream of [`DEPTH`], always on the same device. A case asks for three, and may stall
    /// two of them.
    fn stream(&self) -> Self::Stream;

    /// A kernel that adds two inputs of one length, byte by byte and wrapping, and takes no other
    /// inputs. It is `None` if the stream only copies.
    fn adder(&self) -> Option<<Self::Stream as Engine>::Kernel>;

    /// Queues, as the application's own work, the wrapping sum and difference of two inputs of one
    /// length. It is `None` if the stream has no `enqueue`.
    fn sum_and_difference(
        &self,
        _stream: &Self::Stream,
        _inputs: [Input<'_, Self::Stream>; 2],
        _outputs: [(InFlight<Self::Stream>, usize); 2],
    ) -> Option<Result<[InFlight<Self::Stream>; 2], StreamError>> {
        None
    }

    /// Keeps `stream`'s later work from finishing until the result is dropped. This may queue up to
    /// four operations.
    fn stall(&self, stream: &Self::Stream, ending: Ending) -> Gate;

    /// Lets the backend work, if it does not by itself. It is called while the suite waits.
    fn turn(&self) {}
}

/// What happens when a stalled stream is let go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It carries on.
    Resume,
    /// It faults.
    Fault,
}

/// Lets a stalled stream go when it is dropped.
#[must_use]
pub struct Gate(Option<Box<dyn FnOnce()>>);

impl Gate {
    /// A gate that `open` opens.
    pub fn new(open: impl FnOnce() + 'static) -> Self {
        Self(Some(Box::new(open)))
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|open| open());
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! each_case {
    ($form:ident, $rig:ty) => {
        $crate::each_case! { @$form $rig:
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
        }
    };
    (@tests $rig:ty: $($case:ident)*) => {$(
        #[test]
        fn $case() {
            $crate::cases::$case(&$crate::Bench::<$rig>::start());
        }
    )*};
    (@calls $rig:ty: $($case:ident)*) => {$(
        $crate::cases::$case(&$crate::Bench::<$rig>::start());
    )*};
}

/// Makes a `#[test]` of each case, for the [`Rig`] named. Those that fault a stream have `fault` in
/// their names, since on a GPU each needs a process of its own.
#[macro_export]
macro_rules! stream_suite {
    ($rig:ty) => {
        $crate::each_case!(tests, $rig);
    };
}

/// Runs every case, and panics at the first that fails.
pub fn run_all<R: Rig>() {
    each_case!(calls, R);
}

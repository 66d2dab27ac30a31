//! What the cases need of a backend.

use std::fmt;

use postlude::backend::Engine;
use postlude::stream::{Allocate, InFlight, Input, StreamError};

/// The depth of the streams under test.
pub const DEPTH: usize = 32;

/// What the suite needs of a backend. Each case gets a rig of its own, and drops it last.
pub trait Rig {
    /// The stream under test.
    type Stream: Allocate;

    /// A new stream of [`DEPTH`], always on the same device. A case asks for three, and may stall
    /// two of them.
    fn stream(&self) -> Self::Stream;

    /// A kernel that adds two inputs of one length, byte by byte and wrapping, and takes no other
    /// inputs. It is `None` if the stream only copies.
    fn adder(&self) -> Option<<Self::Stream as Engine>::Kernel>;

    /// Queues, as the application's own work, the wrapping sum and difference of two inputs of one
    /// length. It is `None` if the stream has no `enqueue`, and then the cases that need it check
    /// nothing of that.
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
#[must_use = "dropping it lets the stream go at once"]
pub struct Gate(Option<Box<dyn FnOnce()>>);

impl Gate {
    /// A gate that calls `open` when it is dropped.
    pub fn new(open: impl FnOnce() + 'static) -> Self {
        Self(Some(Box::new(open)))
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").finish_non_exhaustive()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|open| open());
    }
}

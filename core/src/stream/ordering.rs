//! Queues an operation after the last use of each of its packets, and makes it their last use.

use core::{array, mem, ptr};

use super::contain::{Handle, ask, queue_of};
use super::entry::{Entry, Hold, Holds, Listener};
use super::operand::{Key, Point};
use super::queue::Turn;
use super::{Engine, InFlight, Input, MAX_INPUTS, Output, Queue, Rejected, StreamError, Work};
use crate::unwind::shield;

/// Packets to write, each with the length that it then has.
pub(super) type Outputs<T, const M: usize> = [(T, usize); M];

/// Queues the work of `plan`, which has checked the lengths, or counts the refusal.
pub(super) fn write<S: Engine, T: Output<S>, const M: usize>(
    stream: &S,
    submit: impl FnOnce(&S, Turn, &mut Work<S>) -> Result<(), StreamError>,
    plan: Result<Work<S>, StreamError>,
    inputs: &mut [Input<'_, S>],
    outputs: Outputs<T, M>,
) -> Result<[InFlight<S>; M], Rejected<Outputs<T, M>>> {
    let ordered = plan.and_then(|work| match follow_all(stream, inputs, &outputs) {
        Ok(()) => Ok(work),
        Err(error) => {
            shield(|| drop(work));
            Err(error)
        }
    });
    let work = match ordered {
        Ok(work) => work,
        Err(error) => return counted(stream, Err(Rejected::new(error, outputs))),
    };
    // Cloning and dropping a handle run the engine's code. So the new points are made before the
    // work is queued, and the old ones dropped after; in between they only change places.
    let point = || Some(Point { stream: Handle::to(stream), ticket: 0 });
    let mut reads: [_; MAX_INPUTS] = array::from_fn(|index| match inputs.get(index) {
        Some(Input::InFlight(_)) => point(),
        _ => None,
    });
    let mut writes: [_; M] = array::from_fn(|_| point());
    let pushed = Queue::push_by(stream, submit, work, outputs, |outputs, ticket| {
        reads.iter_mut().chain(&mut writes).flatten().for_each(|point| point.ticket = ticket);
        let mut holds = Holds::default();
        for (input, point) in inputs.iter_mut().zip(&mut reads) {
            match input {
                Input::Shared(packet) => holds.add(Hold::Read((*packet).clone())),
                Input::InFlight(handle) => mem::swap(&mut handle.last, point),
            }
        }
        let mut written = outputs.map(|(output, len)| {
            let (mut packet, last) = output.open(Key(()));
            let _ = packet.set_len(len);
            InFlight::new(packet, last)
        });
        for (handle, point) in written.iter_mut().zip(&mut writes) {
            mem::swap(&mut handle.last, point);
        }
        (Entry::holding(holds), written)
    });
    counted(stream, pushed)
}

fn follow_all<S: Engine>(
    stream: &S,
    inputs: &[Input<'_, S>],
    outputs: &[(impl Output<S>, usize)],
) -> Result<(), StreamError> {
    outputs.iter().try_for_each(|(output, _)| follow(stream, output.peek(Key(())).1))?;
    inputs.iter().try_for_each(|input| match input {
        Input::InFlight(handle) => follow(stream, handle.last.as_ref()),
        Input::Shared(_) => Ok(()),
    })
}

/// Makes `stream`'s later work wait for `point`, unless it would anyway.
pub(super) fn follow<S: Engine>(stream: &S, point: Option<&Point<S>>) -> Result<(), StreamError> {
    let elsewhere = point.filter(|point| !ptr::eq(point.stream.queue(), queue_of(stream)));
    if let Some(Point { stream: other, ticket }) = elsewhere
        && other.queue().is_pending(*ticket)?
    {
        push_bare(stream, Work::Wait { stream: ask(|| S::clone(other)), ticket: *ticket })?;
    }
    Ok(())
}

/// Queues work that has no packet and no listener, and returns its ticket.
pub(super) fn push_bare<S: Engine>(stream: &S, work: Work<S>) -> Result<u64, StreamError> {
    Ok(Queue::push(stream, work, (), |(), ticket| (Entry::telling(Listener::Nobody), ticket))?)
}

/// Comes before anything that might take a lock, an engine's or a mailbox's too.
pub(super) fn check_process<S: Engine>(stream: &S) -> Result<(), StreamError> {
    if queue_of(stream).is_inherited() { Err(StreamError::Closed) } else { Ok(()) }
}

pub(super) fn counted<S: Engine, T, E>(stream: &S, result: Result<T, E>) -> Result<T, E> {
    result.inspect_err(|_| queue_of(stream).count_refusal())
}

//! Checks each operation, orders it after what it depends on, and queues it.

use core::mem::{self, ManuallyDrop};
use core::ptr;

use super::contain::{Handle, ask, queue_of};
use super::entry::{Entry, Hold, Holds, Listener};
use super::operand::{Key, Point};
use super::{
    Buffer, Engine, InFlight, Input, MAX_INPUTS, Output, Queue, Rejected, Span, Spans, Stream,
    StreamError, StreamFigures, Work,
};
use crate::completion::{Completion, Done, Failure};
use crate::mailbox::Address;
use crate::pool::Owned;
use crate::task::Task;
use crate::unwind::{catch, insist, shield};

impl<S: Engine> Stream for S {
    fn copy<'a, T: Output<S>>(
        &self,
        from: impl Into<Input<'a, S>>,
        to: T,
    ) -> Result<InFlight<S>, Rejected<T>> {
        let from = from.into();
        let work = plan_copy(self, from.span(), to.peek(Key(())).0);
        counted(self, write(self, work, &mut [from], to))
    }

    fn launch<'a, T: Output<S>, const N: usize>(
        &self,
        kernel: &S::Kernel,
        inputs: [impl Into<Input<'a, S>>; N],
        output: T,
    ) -> Result<InFlight<S>, Rejected<T>> {
        let mut inputs = inputs.map(Into::into);
        let spans = inputs.each_ref().map(Input::span);
        let work = plan_launch(self, kernel, spans, output.peek(Key(())).0);
        counted(self, write(self, work, &mut inputs, output))
    }

    fn wait_for(&self, other: &S) -> Result<(), StreamError> {
        let waited = check_process(self)
            .and_then(|()| push_bare(other, Work::Fence))
            .and_then(|ticket| follow(self, Some(&Point { stream: Handle::to(other), ticket })));
        counted(self, waited)
    }

    fn deliver<T: Output<S>>(
        &self,
        packet: T,
        done: Completion<Owned<Buffer>>,
    ) -> Result<(), Rejected<(T, Completion<Owned<Buffer>>)>> {
        if let Err(error) = follow(self, packet.peek(Key(())).1) {
            return counted(self, Err(Rejected::new(error, (packet, done))));
        }
        let mut _dropped_unlocked = None;
        let pushed = Queue::push(self, Work::Report, (packet, done), |(packet, done), _| {
            let (packet, last) = packet.open(Key(()));
            _dropped_unlocked = last;
            (Entry::telling(Listener::Deliver(ManuallyDrop::new(packet), done)), ())
        });
        counted(self, pushed)
    }

    fn notify(&self, done: Completion<()>) -> Result<(), Rejected<Completion<()>>> {
        let enter = |done, _| (Entry::telling(Listener::Notify(done)), ());
        counted(self, Queue::push(self, Work::Report, done, enter))
    }

    fn then<F>(&self, tasks: &Address<Task>, closure: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce(Result<(), Failure>) + Send + 'static,
    {
        let stream = Handle::to(self);
        let done = match check_process(self).and_then(|()| Ok(tasks.reserve(0, unwrap_task)?)) {
            Ok(done) => done,
            Err(error) => return counted(self, Err(Rejected::new(error, closure))),
        };
        let payload = (closure, done, stream);
        let pushed = Queue::push(self, Work::Report, payload, |(closure, done, stream), ticket| {
            let pending = PendingClosure(Point { stream, ticket });
            (Entry::telling(Listener::Run(Task::new(move || pending.run(closure)), done)), ())
        });
        let withdrawn = pushed.map_err(|Rejected { reason, payload: (closure, done, _) }| {
            done.cancel();
            Rejected::new(reason, closure)
        });
        counted(self, withdrawn)
    }

    fn figures(&self) -> StreamFigures {
        queue_of(self).figures()
    }
}

fn plan_copy<S: Engine>(
    stream: &S,
    from: Span,
    to: &Buffer,
) -> Result<(Work<S>, usize), StreamError> {
    check_process(stream)?;
    if insist(|| stream.can_copy(from.location, to.location())) != Some(true) {
        let here = ask(|| stream.location());
        let far = if from.location == here { to.location() } else { from.location };
        return Err(StreamError::Unreachable(far));
    }
    Ok((Work::Copy { from, to: to.span_of(from.len)? }, from.len))
}

fn plan_launch<S: Engine, const N: usize>(
    stream: &S,
    kernel: &S::Kernel,
    inputs: [Span; N],
    output: &Buffer,
) -> Result<(Work<S>, usize), StreamError> {
    const { assert!(N <= MAX_INPUTS, "a kernel takes at most four inputs") };
    check_process(stream)?;
    let here = ask(|| stream.location());
    let mut locations = inputs.iter().map(|span| span.location).chain([output.location()]);
    if let Some(far) = locations.find(|&at| at != here && !(at.is_host() && here.is_host())) {
        return Err(StreamError::Unreachable(far));
    }
    let prepared = catch(|| stream.prepare(kernel, &inputs.map(|span| span.len)));
    let (kernel, len) = prepared.unwrap_or(Err(StreamError::WrongInputs))?;
    let output = match output.span_of(len) {
        Ok(output) => output,
        Err(error) => {
            shield(|| drop(kernel));
            return Err(error);
        }
    };
    let spans = core::array::from_fn(|index| inputs.get(index).copied().unwrap_or(output));
    Ok((Work::Launch { kernel, inputs: Spans { spans, len: N }, output }, len))
}

/// Queues work that writes `len` bytes to `output`, and makes it the last use of every operand.
fn write<S: Engine, T: Output<S>>(
    stream: &S,
    plan: Result<(Work<S>, usize), StreamError>,
    inputs: &mut [Input<'_, S>],
    output: T,
) -> Result<InFlight<S>, Rejected<T>> {
    let (work, len) = match plan {
        Ok(plan) => plan,
        Err(error) => return Err(Rejected::new(error, output)),
    };
    if let Err(error) = follow_all(stream, inputs, output.peek(Key(())).1) {
        shield(|| drop(work));
        return Err(Rejected::new(error, output));
    }
    // Cloning and dropping a handle run the engine's code. So the new points are made before the
    // work is queued, and the old ones dropped after; in between they only change places.
    let point = || Some(Point { stream: Handle::to(stream), ticket: 0 });
    let mut points: [_; MAX_INPUTS] = core::array::from_fn(|index| match inputs.get(index) {
        Some(Input::InFlight(_)) => point(),
        _ => None,
    });
    let mut output_point = point();
    Queue::push(stream, work, output, |output, ticket| {
        let new_points = points.iter_mut().chain([&mut output_point]).flatten();
        new_points.for_each(|point| point.ticket = ticket);
        let mut holds = Holds::default();
        for (input, point) in inputs.iter_mut().zip(&mut points) {
            match input {
                Input::Shared(packet) => holds.add(Hold::Read((*packet).clone())),
                Input::InFlight(handle) => mem::swap(&mut handle.last, point),
            }
        }
        let (mut packet, last) = output.open(Key(()));
        // The plan has checked it against the capacity.
        let _ = packet.set_len(len);
        (Entry::holding(holds), InFlight::new(packet, mem::replace(&mut output_point, last)))
    })
}

fn follow_all<S: Engine>(
    stream: &S,
    inputs: &[Input<'_, S>],
    output: Option<&Point<S>>,
) -> Result<(), StreamError> {
    follow(stream, output)?;
    inputs.iter().try_for_each(|input| match input {
        Input::InFlight(handle) => follow(stream, handle.last.as_ref()),
        Input::Shared(_) => Ok(()),
    })
}

/// Makes `stream`'s later work wait for `point`, unless it would anyway.
fn follow<S: Engine>(stream: &S, point: Option<&Point<S>>) -> Result<(), StreamError> {
    let elsewhere = point.filter(|point| !ptr::eq(point.stream.queue(), queue_of(stream)));
    if let Some(Point { stream: other, ticket }) = elsewhere
        && other.queue().is_pending(*ticket)?
    {
        push_bare(stream, Work::Wait { stream: ask(|| S::clone(other)), ticket: *ticket })?;
    }
    Ok(())
}

/// Returns the ticket.
fn push_bare<S: Engine>(stream: &S, work: Work<S>) -> Result<u64, StreamError> {
    Ok(Queue::push(stream, work, (), |(), ticket| (Entry::telling(Listener::Nobody), ticket))?)
}

/// Comes before anything that might take a lock, an engine's or a mailbox's too.
fn check_process<S: Engine>(stream: &S) -> Result<(), StreamError> {
    if queue_of(stream).is_inherited() { Err(StreamError::Closed) } else { Ok(()) }
}

fn counted<S: Engine, T, E>(stream: &S, result: Result<T, E>) -> Result<T, E> {
    result.inspect_err(|_| queue_of(stream).count_refusal())
}

fn unwrap_task(done: Done<Task>) -> Task {
    done.result.unwrap_or_else(|_| Task::new(|| ()))
}

/// Keeps a closure in the pending count until it has returned, or been discarded.
struct PendingClosure<S: Engine>(Point<S>);

impl<S: Engine> PendingClosure<S> {
    fn run(self, closure: impl FnOnce(Result<(), Failure>)) {
        closure(self.0.stream.queue().status(self.0.ticket));
    }
}

impl<S: Engine> Drop for PendingClosure<S> {
    fn drop(&mut self) {
        self.0.stream.queue().closure_returned();
    }
}

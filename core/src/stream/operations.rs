//! Checks each operation, orders it after what it depends on, and queues it.

use core::mem::ManuallyDrop;
use core::ptr;
use core::task::Poll;

use super::entry::{Entry, Hold, Holds, Listener};
use super::operand::{Key, Point};
use super::queue::Queued;
use super::{
    Buffer, Engine, InFlight, Input, MAX_INPUTS, Output, Queue, Rejected, Span, Spans, Stream,
    StreamError, StreamFigures, Work,
};
use crate::completion::{Completion, Done, Failure};
use crate::mailbox::Address;
use crate::pool::Owned;
use crate::task::Task;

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
        let waited = push_bare(other, Work::Fence)
            .and_then(|ticket| follow(self, Some(&Point { stream: other.clone(), ticket })));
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
            Entry::telling(Listener::Deliver(ManuallyDrop::new(packet), done))
        });
        counted(self, pushed.map(drop))
    }

    fn notify(&self, done: Completion<()>) -> Result<(), Rejected<Completion<()>>> {
        let enter = |done, _| Entry::telling(Listener::Notify(done));
        counted(self, Queue::push(self, Work::Report, done, enter).map(drop))
    }

    fn then<F>(&self, tasks: &Address<Task>, closure: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce(Result<(), Failure>) + Send + 'static,
    {
        let done = match tasks.reserve(0, unwrap_task) {
            Ok(done) => done,
            Err(refusal) => return counted(self, Err(Rejected::new(refusal.into(), closure))),
        };
        let payload = (closure, done, self.clone());
        let pushed = Queue::push(self, Work::Report, payload, |(closure, done, stream), ticket| {
            let pending = PendingClosure(Point { stream, ticket });
            Entry::telling(Listener::Run(Task::new(move || pending.run(closure)), done))
        });
        let withdrawn = pushed.map_err(|Rejected { reason, payload: (closure, done, _) }| {
            done.cancel();
            Rejected::new(reason, closure)
        });
        counted(self, withdrawn.map(drop))
    }

    fn figures(&self) -> StreamFigures {
        self.queue().figures()
    }
}

fn plan_copy<S: Engine>(
    stream: &S,
    from: Span,
    to: &Buffer,
) -> Result<(Work<S>, usize), StreamError> {
    if !stream.can_copy(from.location, to.location()) {
        let here = stream.location();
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
    let here = stream.location();
    let mut locations = inputs.iter().map(|span| span.location).chain([output.location()]);
    if let Some(far) = locations.find(|&at| at != here && !(at.is_host() && here.is_host())) {
        return Err(StreamError::Unreachable(far));
    }
    let (kernel, len) = stream.prepare(kernel, &inputs.map(|span| span.len))?;
    let output = output.span_of(len)?;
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
    let (queued, len) = match push_write(stream, plan, inputs, output.peek(Key(())).1) {
        Ok(queued) => queued,
        Err(error) => return Err(Rejected::new(error, output)),
    };
    let here = || Some(Point { stream: stream.clone(), ticket: queued.ticket });
    // Dropping a point may drop its stream, and so panic. That waits until every packet is secured.
    let mut replaced = [const { None }; MAX_INPUTS];
    for (input, replaced) in inputs.iter_mut().zip(&mut replaced) {
        if let Input::InFlight(handle) = input {
            *replaced = core::mem::replace(&mut handle.last, here());
        }
    }
    let (mut packet, _replaced) = output.open(Key(()));
    // The plan has checked it against the capacity.
    let _ = packet.set_len(len);
    let output = InFlight::new(packet, here());
    queued.announce(stream);
    Ok(output)
}

fn push_write<S: Engine>(
    stream: &S,
    plan: Result<(Work<S>, usize), StreamError>,
    inputs: &[Input<'_, S>],
    output: Option<&Point<S>>,
) -> Result<(Queued, usize), StreamError> {
    let (work, len) = plan?;
    follow(stream, output)?;
    for input in inputs {
        if let Input::InFlight(handle) = input {
            follow(stream, handle.last.as_ref())?;
        }
    }
    let queued = Queue::push_quietly(stream, work, (), |(), _| {
        let mut holds = Holds::default();
        for input in inputs {
            if let Input::Shared(packet) = input {
                holds.add(Hold::Read((*packet).clone()));
            }
        }
        Entry::holding(holds)
    })?;
    Ok((queued, len))
}

/// Makes `stream`'s later work wait for `point`, unless it would anyway.
fn follow<S: Engine>(stream: &S, point: Option<&Point<S>>) -> Result<(), StreamError> {
    let elsewhere = point.filter(|point| !ptr::eq(point.stream.queue(), stream.queue()));
    let Some(Point { stream: other, ticket }) = elsewhere else {
        return Ok(());
    };
    match other.queue().outcome(*ticket) {
        Poll::Ready(status) => status.map_err(StreamError::Faulted),
        Poll::Pending => {
            push_bare(stream, Work::Wait { stream: other.clone(), ticket: *ticket }).map(drop)
        }
    }
}

fn push_bare<S: Engine>(stream: &S, work: Work<S>) -> Result<u64, StreamError> {
    Ok(Queue::push(stream, work, (), |(), _| Entry::telling(Listener::Nobody))?)
}

fn counted<S: Engine, T, E>(stream: &S, result: Result<T, E>) -> Result<T, E> {
    result.inspect_err(|_| stream.queue().count_refusal())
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

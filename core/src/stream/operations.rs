//! Checks each of a stream's operations, and queues it.

use core::mem::ManuallyDrop;
use core::ops::{Range, RangeBounds};

use super::contain::{Handle, ask, queue_of};
use super::entry::{Entry, Listener};
use super::operand::{Key, Point};
use super::ordering::{check_process, counted, follow, push_bare, write};
use super::span::ends_of;
use super::{
    Buffer, Engine, InFlight, Input, Location, MAX_INPUTS, Output, Queue, Rejected, Span, Spans,
    Stream, StreamError, StreamFigures, Work,
};
use crate::completion::{Completion, Done};
use crate::failure::Failure;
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
        let plan =
            plan_copy(self, from.span(), to.peek(Key(())).0, |to, len| Ok((to.span_of(len)?, len)));
        write_one(self, plan, &mut [from], to)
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
        write_one(self, work, &mut inputs, output)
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
        let platform = platform_of(self, &done);
        let mut _dropped_unlocked = None;
        let pushed = Queue::push(self, Work::Report, (packet, done), |(packet, done), _| {
            let (packet, last) = packet.open(Key(()));
            _dropped_unlocked = last;
            (Entry::telling(Listener::Deliver(ManuallyDrop::new(packet), done)), ())
        });
        reported(self, platform, pushed)
    }

    fn notify(&self, done: Completion<()>) -> Result<(), Rejected<Completion<()>>> {
        let platform = platform_of(self, &done);
        let enter = |done, _| (Entry::telling(Listener::Notify(done)), ());
        reported(self, platform, Queue::push(self, Work::Report, done, enter))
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
        let platform = platform_of(self, &done);
        let payload = (closure, done, stream);
        let pushed = Queue::push(self, Work::Report, payload, |(closure, done, stream), ticket| {
            let pending = PendingClosure(Point { stream, ticket });
            (Entry::telling(Listener::Run(Task::new(move || pending.run(closure)), done)), ())
        });
        let withdrawn = pushed.map_err(|Rejected { reason, payload: (closure, done, _) }| {
            done.cancel();
            Rejected::new(reason, closure)
        });
        reported(self, platform, withdrawn)
    }

    fn figures(&self) -> StreamFigures {
        queue_of(self).figures()
    }
}

pub(super) fn copy_range<S: Engine, T: Output<S>>(
    stream: &S,
    from: Input<'_, S>,
    range: impl RangeBounds<usize>,
    to: T,
    at: usize,
) -> Result<InFlight<S>, Rejected<T>> {
    let place = |to: &Buffer, len| plan_range(to, at..at.saturating_add(len));
    let part = from.span().slice(range);
    let plan = part.and_then(|part| plan_copy(stream, part, to.peek(Key(())).0, place));
    write_one(stream, plan, &mut [from], to)
}

pub(super) fn fill<S: Engine, T: Output<S>>(
    stream: &S,
    to: T,
    range: impl RangeBounds<usize>,
    byte: u8,
) -> Result<InFlight<S>, Rejected<T>> {
    let buffer = to.peek(Key(())).0;
    let plan = plan_fill(stream, buffer, ends_of(range, buffer.len()), byte);
    write_one(stream, plan, &mut [], to)
}

/// `place` says where in `to` that many bytes go, and how long it then is.
fn plan_copy<S: Engine>(
    stream: &S,
    from: Span,
    to: &Buffer,
    place: impl FnOnce(&Buffer, usize) -> Result<(Span, usize), StreamError>,
) -> Result<(Work<S>, usize), StreamError> {
    check_process(stream)?;
    if insist(|| stream.can_copy(from.location, to.location())) != Some(true) {
        let here = ask(|| stream.location());
        let far = if from.location == here { to.location() } else { from.location };
        return Err(StreamError::Unreachable(far));
    }
    let (to, len) = place(to, from.len)?;
    Ok((Work::Copy { from, to }, len))
}

fn plan_fill<S: Engine>(
    stream: &S,
    to: &Buffer,
    range: Range<usize>,
    byte: u8,
) -> Result<(Work<S>, usize), StreamError> {
    check_process(stream)?;
    if insist(|| stream.can_fill()) != Some(true) {
        return Err(StreamError::Unsupported);
    }
    check_on_device(stream, [to.location()])?;
    let (to, len) = plan_range(to, range)?;
    Ok((Work::Fill { to, byte }, len))
}

fn check_on_device<S: Engine>(
    stream: &S,
    locations: impl IntoIterator<Item = Location>,
) -> Result<(), StreamError> {
    let here = ask(|| stream.location());
    let far = locations.into_iter().find(|&at| at != here && !(at.is_host() && here.is_host()));
    far.map_or(Ok(()), |far| Err(StreamError::Unreachable(far)))
}

fn plan_launch<S: Engine, const N: usize>(
    stream: &S,
    kernel: &S::Kernel,
    inputs: [Span; N],
    output: &Buffer,
) -> Result<(Work<S>, usize), StreamError> {
    const { assert!(N <= MAX_INPUTS, "a kernel takes at most four inputs") };
    check_process(stream)?;
    check_on_device(stream, inputs.iter().map(|span| span.location).chain([output.location()]))?;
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

/// The span of `range` in `to`, and the length that `to` has once that is written.
fn plan_range(to: &Buffer, range: Range<usize>) -> Result<(Span, usize), StreamError> {
    let len = to.len().max(range.end);
    Ok((to.span_of(len)?.slice(range)?, len))
}

fn write_one<S: Engine, T: Output<S>>(
    stream: &S,
    plan: Result<(Work<S>, usize), StreamError>,
    inputs: &mut [Input<'_, S>],
    output: T,
) -> Result<InFlight<S>, Rejected<T>> {
    let outputs = [(output, plan.as_ref().map_or(0, |(_, len)| *len))];
    match write(stream, Queue::offer, plan.map(|(work, _)| work), inputs, outputs) {
        Ok([written]) => Ok(written),
        Err(Rejected { reason, payload: [(output, _)] }) => Err(Rejected::new(reason, output)),
    }
}

/// Where `done` goes, for [`reported`]. Finding out takes a mailbox's lock.
#[cfg_attr(not(feature = "host"), expect(unused_variables, reason = "nothing there asks"))]
fn platform_of<S: Engine, T>(stream: &S, done: &Completion<T>) -> Option<usize> {
    #[cfg(feature = "host")]
    if check_process(stream).is_ok() {
        return done.platform_address();
    }
    None
}

/// Counts a refusal, or tells the engine whose completion it has taken on.
#[cfg_attr(not(feature = "host"), expect(unused_variables, reason = "nothing there asks"))]
fn reported<S: Engine, E>(
    stream: &S,
    platform: Option<usize>,
    pushed: Result<(), E>,
) -> Result<(), E> {
    #[cfg(feature = "host")]
    if pushed.is_ok() {
        insist(|| stream.note_listener(platform));
    }
    counted(stream, pushed)
}

fn unwrap_task(done: Done<Task>) -> Task {
    done.result.unwrap_or_else(|_| Task::new(|| ()))
}

/// Keeps a closure in the pending count until it has returned, or been discarded.
struct PendingClosure<S: Engine>(Point<S>);

impl<S: Engine> PendingClosure<S> {
    fn run(self, closure: impl FnOnce(Result<(), Failure>)) {
        let Point { stream, ticket } = &self.0;
        let _engines = insist(|| stream.before_closure());
        closure(stream.queue().status(*ticket));
    }
}

impl<S: Engine> Drop for PendingClosure<S> {
    fn drop(&mut self) {
        self.0.stream.queue().closure_returned();
    }
}

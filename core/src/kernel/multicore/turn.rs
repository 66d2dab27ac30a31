//! Taking messages with no lock, in a loop of each handler's own into which the handler is inlined.
//!
//! A turn reads the tail seldom, and takes every message up to what it saw. Between calls it reads
//! only the mailbox's attention and the ready queue's summary, which are seldom written.

use core::mem::MaybeUninit;
use core::ptr::NonNull;

use super::batching::Batching;
use super::ring::Attention;
use crate::kernel::header::MailboxGuard;
use crate::kernel::ready::{ReadyGuard, bits};
use crate::kernel::scheduler::Scheduler;
use crate::kernel::slots::{Slot, read};
use crate::kernel::token::Token;
use crate::kernel::turn::{Tally, Turn};
use crate::kernel::vtable::{Concurrent, Serial, handler};
use crate::options::Priority;
use crate::sync::Count;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::Section;
use crate::time::Instant;

/// The most messages in a concurrent batch, which sits on the runner's stack.
const BATCH: usize = 32;
/// Larger messages are claimed one at a time.
const LARGEST_BATCHED: usize = 256;
/// While calls are shorter than this, the clock is read after ever fewer of them.
const SHORT_CALL_NANOS: u64 = 3_000;
/// How many calls go by unchecked after so many short stretches in a row. The last is the most slow
/// calls that can hold up a timer. One short call says little: it may be a tick among slow messages.
const UNCHECKED: [u8; 5] = [0, 0, 1, 3, 7];

/// Each function is for the turn of a mailbox that has these calls.
pub(crate) struct Calls {
    serve: unsafe fn(&mut Turn<'_>),
    /// Makes one call, with the message in a slot that is not the mailbox's.
    call: unsafe fn(&mut Turn<'_>, NonNull<()>),
    pub(super) serial: bool,
}

impl Calls {
    pub(in crate::kernel) const fn serial<M, H: Serial<M>>() -> Self {
        Self { serve: serve_serially::<M, H>, call: call_serial::<M, H>, serial: true }
    }

    pub(in crate::kernel) const fn concurrent<M, H: Concurrent<M>>() -> Self {
        let serve = match size_of::<M>() {
            ..=LARGEST_BATCHED => serve_in_batches::<M, H, BATCH>,
            _ => serve_in_batches::<M, H, 1>,
        };
        Self { serve, call: call_concurrent::<M, H>, serial: false }
    }
}

/// How far a turn has got.
pub(crate) struct Pace {
    /// Messages before this position are known to be there.
    pub(super) limit: Count,
    /// The tail, when it was last read. The limit stops short of it at a mark.
    pub(super) tail: Count,
    pub(super) batching: Batching,
    /// The bits of the ready queue's summary to look out for after each call.
    disturbed_by: u8,
    /// When the turn last read the clock.
    last_look: Option<Instant>,
    /// How many stretches between readings have been short in a row, as an index into `UNCHECKED`.
    short_stretches: usize,
    /// How many more calls may go by unchecked.
    unchecked: u8,
}

impl Pace {
    #[inline(always)]
    pub(in crate::kernel) fn new(
        scheduler: &Scheduler,
        token: &Token<'_>,
        lane: Priority,
        turn: usize,
    ) -> Self {
        let batching = Batching::new(scheduler.ready.runners.linger, turn);
        let disturbed_by = (bits::lane(lane) - 1) | bits::UNWATCHED;
        Self {
            limit: token.head(),
            tail: token.head(),
            batching,
            disturbed_by,
            last_look: None,
            short_stretches: 0,
            unchecked: 0,
        }
    }
}

/// A turn, as a source is given it.
pub(crate) struct Lent<'t, 'a>(&'t mut Turn<'a>);

/// A source counts its call in the lender's turn, and so has nothing to report.
pub(crate) type Taken = ();

impl<'a> Lent<'_, 'a> {
    #[inline(always)]
    pub(in crate::kernel) fn with(
        self,
        mailbox: MailboxGuard<'a>,
        deliver: impl FnOnce(&mut Turn<'a>, MailboxGuard<'a>),
    ) {
        deliver(self.0, mailbox);
    }
}

/// What a turn does next.
enum Next {
    Message,
    Source,
    End,
}

/// Makes a turn's calls, and ends it. `ready` is the lock that its token was popped under.
#[inline(always)]
pub(in crate::kernel) fn run<'a>(
    mut turn: Turn<'a>,
    ready: ReadyGuard<'a>,
) -> (Tally, Option<Section>) {
    turn.scheduler.unlock_and_get_help(ready);
    // SAFETY: this is the mailbox's own function.
    turn.contain(|turn| unsafe { (turn.vtable().calls.serve)(turn) });
    (turn.end(turn.header.lock()), None)
}

unsafe fn serve_serially<M, H: Serial<M>>(turn: &mut Turn<'_>) {
    // SAFETY: this is the mailbox's own function, and the token is held throughout.
    let (handler, address) = unsafe { handler::<M, H, _>(turn.header) };
    loop {
        match turn.next() {
            Next::Message => {
                // SAFETY: the mailbox's messages are `M`s, and `next` has found one.
                let (message, position) = unsafe { turn.take::<M>() };
                let call = turn.begin_call(Some(position));
                // SAFETY: the token makes this the only use of the handler.
                unsafe { (*handler).call(message, &address, turn.scheduler) };
                turn.end_call(call);
            }
            Next::Source => turn.deliver_source_if_due(),
            Next::End => return,
        }
        if turn.should_yield() {
            return;
        }
    }
}

unsafe fn serve_in_batches<M, H: Concurrent<M>, const N: usize>(turn: &mut Turn<'_>) {
    // SAFETY: this is the mailbox's own function. The handler is `Sync`, and is not dropped while
    // the token is held or the batch is counted.
    let (handler, address) = unsafe { handler::<M, H, _>(turn.header) };
    let mut batch = heapless::Deque::<_, N>::new();
    loop {
        match turn.next() {
            // A source is a batch by itself, unless it was withdrawn meanwhile.
            Next::Source => {
                turn.deliver_source_if_due();
                if turn.token.is_some() {
                    continue;
                }
            }
            Next::Message => {
                // Waking a waiter may panic. What was claimed before that is still owed its calls.
                turn.contain(|turn| {
                    let share = turn.fair_share().min(N);
                    while batch.is_empty() || batch.len() < share && turn.has_plain_message() {
                        // SAFETY: an `M` has just been found. The batch has room, as `share` is at
                        // most `N`, which is at least 1.
                        unsafe { batch.push_back_unchecked(turn.take::<M>()) };
                    }
                });
                turn.pass_token_on();
            }
            Next::End => return,
        }
        while !batch.is_empty() {
            turn.contain(|turn| {
                while let Some((message, position)) = batch.pop_front() {
                    if turn.header.attention.get() & Attention::DISCARD != 0 {
                        *turn.tally.discarded += 1;
                        continue;
                    }
                    let call = turn.begin_call(Some(position));
                    // SAFETY: the batch keeps the handler there.
                    unsafe { (*handler).call(message, &address, turn.scheduler) };
                    turn.end_call(call);
                    turn.look_at_clock();
                }
            });
        }
        if !turn.retake() {
            return;
        }
    }
}

unsafe fn call_serial<M, H: Serial<M>>(turn: &mut Turn<'_>, slot: NonNull<()>) {
    // SAFETY: this is the mailbox's own function, so the slot has an `M` and the room an `H`. The
    // token makes this the only use of that.
    unsafe {
        let (handler, address) = handler::<M, H, _>(turn.header);
        (*handler).call(read::<M>(slot), &address, turn.scheduler);
    }
}

unsafe fn call_concurrent<M, H: Concurrent<M>>(turn: &mut Turn<'_>, slot: NonNull<()>) {
    // SAFETY: as in `call_serial`. The handler is `Sync`, and the batch keeps it there.
    unsafe {
        let (message, (handler, address)) = (read::<M>(slot), handler::<M, H, _>(turn.header));
        turn.begin_batch(turn.header.lock());
        (*handler).call(message, &address, turn.scheduler);
    }
}

impl<'a> Turn<'a> {
    #[inline(always)]
    fn next(&mut self) -> Next {
        if self.tally.taken >= self.budget && !self.renew() {
            return Next::End;
        }
        let posted = self.has_message();
        // Read after the tail, so that a message posted after a hold is never seen without it.
        match self.header.attention.get() {
            0 if posted => Next::Message,
            0 => Next::End,
            _ => self.next_under_lock(posted),
        }
    }

    #[inline(never)]
    fn next_under_lock(&mut self, posted: bool) -> Next {
        let mut mailbox = self.header.lock();
        mailbox.publish_attention();
        if !mailbox.may_call() {
            Next::End
        } else if mailbox.has_due_source() && mailbox.source_is_next() {
            Next::Source
        } else if posted {
            Next::Message
        } else if mailbox.depth() > 0 {
            drop(mailbox);
            if self.has_message() { Next::Message } else { Next::End }
        } else {
            Next::End
        }
    }

    fn deliver_source_if_due(&mut self) {
        let mailbox = self.header.lock();
        if mailbox.may_call() && mailbox.has_due_source() {
            self.deliver_source(mailbox);
        }
    }

    /// Whether a message waits, and nothing else needs attention.
    #[inline(always)]
    fn has_plain_message(&mut self) -> bool {
        self.has_message() && self.header.attention.get() == 0
    }

    #[inline(always)]
    fn has_message(&mut self) -> bool {
        let Some(head) = self.token.as_ref().map(Token::head) else { return false };
        head != self.pace.limit || self.look_again(head)
    }

    /// Reads the real tail, and returns whether a message waits.
    #[inline]
    fn look_again(&mut self, head: Count) -> bool {
        let Some(token) = &self.token else { return false };
        if head == self.pace.tail {
            self.pace.tail = self.wait_for_batch(token, head);
        }
        let tail = self.pace.tail;
        let ahead =
            |mark: Count| Some(mark.wrapping_sub(head)).filter(|&to| to < tail.wrapping_sub(head));
        // Stop at a mark, so that the loop over messages need not look out for it.
        self.pace.limit = match ahead(token.next_mark()) {
            None => tail,
            Some(0) => {
                self.note_wait(head);
                head.wrapping_add(1)
            }
            Some(distance) => head.wrapping_add(distance),
        };
        head != tail
    }

    /// The next message, and its position.
    ///
    /// # Safety
    ///
    /// The mailbox's messages are `M`s, and `has_message` has just found one.
    #[inline(always)]
    unsafe fn take<M>(&mut self) -> (M, Count) {
        // SAFETY: the caller vouches for the message, which is found only with the token.
        let taken = unsafe { self.token.as_mut().unwrap_unchecked().take() };
        self.tally.taken += 1;
        self.header.room_waiters.wake(1);
        taken
    }

    /// How long a batch may be. With more, one runner would take the whole of a slow burst.
    #[inline]
    fn fair_share(&self) -> usize {
        let waiting = self.token.as_ref().map_or(0, Token::waiting);
        let runners = self.scheduler.ready.runners.others as usize + 1;
        waiting.div_ceil(runners).min(self.budget - self.tally.taken)
    }

    /// After a call: whether something of higher priority waits.
    #[inline(always)]
    fn should_yield(&mut self) -> bool {
        self.scheduler.ready.has(self.pace.disturbed_by) && {
            // A turn that is over leaves the clock to the pass.
            if self.may_find_more() {
                self.look_at_clock();
            }
            self.is_outranked()
        }
    }

    /// After a call, serves the deadlines that have come. A limit, or a timer of higher priority,
    /// may wait for only one call. Any other can wait for a few, while calls are short.
    #[inline]
    pub(super) fn look_at_clock(&mut self) {
        if !self.scheduler.ready.has(bits::UNWATCHED | bits::SWEEP) {
            return;
        }
        let urgent = self.scheduler.timed.load(Relaxed) & self.outranked_by() != 0;
        if self.pace.unchecked > 0 && !urgent {
            self.pace.unchecked -= 1;
            return;
        }
        let now = self.scheduler.serve_deadlines();
        let stretches = self.pace.short_stretches;
        let longest = SHORT_CALL_NANOS * (u64::from(UNCHECKED[stretches]) + 1);
        let short =
            self.pace.last_look.replace(now).is_some_and(|then| now.nanos_since(then) < longest);
        self.pace.short_stretches =
            if short { (stretches + 1).min(UNCHECKED.len() - 1) } else { 0 };
        self.pace.unchecked = UNCHECKED[self.pace.short_stretches];
    }

    /// Looks at the clock however short the calls have been.
    pub(super) fn look_at_clock_afresh(&mut self) {
        self.pace.unchecked = 0;
        self.look_at_clock();
    }

    /// Lets a source make its call.
    #[inline(always)]
    pub(in crate::kernel) fn lend(&mut self, deliver: impl FnOnce(Lent<'_, 'a>) -> Taken) {
        deliver(Lent(self));
    }

    /// Calls the handler with a source's message. No lock is held.
    ///
    /// # Safety
    ///
    /// The mailbox's messages are `M`s, and the turn has its token.
    #[inline(always)]
    pub(in crate::kernel) unsafe fn call_with<M>(&mut self, message: M) {
        let (slot, call) = (Slot::new(MaybeUninit::new(message)), self.begin_call(None));
        // SAFETY: the function is the mailbox's, and the caller vouches for the type and the token.
        unsafe { (self.vtable().calls.call)(self, NonNull::from(&slot).cast()) };
        self.end_delivery();
        self.end_call(call);
    }
}

impl Scheduler {
    /// Wakes another runner if there is work, or a deadline, that the caller is not about to see
    /// to. The caller begins a call, of who knows what length.
    #[inline]
    pub(super) fn unlock_and_get_help(&self, mut ready: ReadyGuard<'_>) {
        let unwatched = ready.may_miss_deadline() && self.may_have_deadline();
        let helper = (self.has_work() || unwatched) && ready.claim_helper();
        drop(ready);
        if helper {
            self.wake();
        }
    }
}

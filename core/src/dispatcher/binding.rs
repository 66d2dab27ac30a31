//! The only code that knows both a mailbox's message type and its handler's type.

use super::turn::Turn;
use crate::{Address, ConcurrentHandler, Context, Handler};
#[cfg(feature = "host")]
use crate::{Scheduler, mailbox::Header, source::Delivery, storage::counted::Borrowed};

/// The most messages in a concurrent batch, which sits on the runner's stack.
const BATCH: usize = if cfg!(feature = "host") { 32 } else { 1 };
/// Larger messages are claimed one at a time.
const LARGEST_BATCHED: usize = 256;

/// Makes one call with a source's message, outside a turn but with the token.
#[cfg(feature = "host")]
pub(super) type Call = unsafe fn(Borrowed<'_, Header>, &Scheduler, &Delivery);

/// Each function needs the turn, or the header, of a mailbox that was given this binding.
pub(crate) struct Binding {
    pub(super) serve: unsafe fn(&mut Turn<'_>),
    /// Only a serial handler has one.
    #[cfg(feature = "host")]
    pub(super) call: Option<Call>,
    #[cfg(feature = "lifecycle")]
    pub(super) discard: unsafe fn(&mut Turn<'_>),
    #[cfg(feature = "lifecycle")]
    pub(super) drop_handler: unsafe fn(&crate::mailbox::Header),
}

impl Binding {
    #[inline]
    pub(super) fn serial<M, H: Handler<M>>() -> &'static Self {
        &const {
            Self {
                #[cfg(feature = "host")]
                call: Some(call::<M, H>),
                ..Self::new::<M, H>(serve_serially::<M, H>)
            }
        }
    }

    #[inline]
    pub(super) fn concurrent<M, H: ConcurrentHandler<M>>() -> &'static Self {
        #[cfg(feature = "lifecycle")]
        return &const {
            Self::new::<M, H>(match size_of::<M>() {
                ..=LARGEST_BATCHED => serve_a_batch::<M, H, BATCH>,
                _ => serve_a_batch::<M, H, 1>,
            })
        };
        #[cfg(not(feature = "lifecycle"))]
        Self::serial::<M, OneAtATime<H>>()
    }

    #[allow(clippy::extra_unused_type_parameters, reason = "`lifecycle` uses them")]
    const fn new<M, H>(serve: unsafe fn(&mut Turn<'_>)) -> Self {
        Self {
            serve,
            #[cfg(feature = "host")]
            call: None,
            #[cfg(feature = "lifecycle")]
            discard: discard::<M>,
            #[cfg(feature = "lifecycle")]
            drop_handler: drop_handler::<H>,
        }
    }
}

unsafe fn serve_serially<M, H: Handler<M>>(turn: &mut Turn<'_>) {
    // SAFETY: the mailbox holds `M`s and an `H`, and the token makes this the only use of that.
    let (address, handler) =
        unsafe { (Address::<M>::lent(turn.header), &mut *turn.header.front.handler.place::<H>()) };
    let cx = Context::new(&address, turn.scheduler);
    // SAFETY: the address is this mailbox's, and the token is held throughout.
    while let Some((message, origin)) = unsafe { turn.next(&address) } {
        turn.call(origin, || handler.handle(message, &cx));
        if turn.is_outranked() {
            break;
        }
    }
}

#[cfg(feature = "host")]
unsafe fn call<M, H: Handler<M>>(
    header: Borrowed<'_, Header>,
    scheduler: &Scheduler,
    delivery: &Delivery,
) {
    // SAFETY: the mailbox holds `M`s and an `H`, and the token makes this the only use of that.
    // The source was made through an address of this mailbox, so for `M`.
    let (address, handler, message) = unsafe {
        (Address::<M>::lent(header), &mut *header.front.handler.place::<H>(), delivery.build())
    };
    handler.handle(message, &Context::new(&address, scheduler));
}

/// Without `lifecycle` nothing counts the calls under way, so each is made with the token held.
#[cfg(not(feature = "lifecycle"))]
#[repr(transparent)]
struct OneAtATime<H>(H);

#[cfg(not(feature = "lifecycle"))]
impl<M, H: ConcurrentHandler<M>> Handler<M> for OneAtATime<H> {
    #[inline]
    fn handle(&mut self, message: M, cx: &Context<'_, M>) {
        self.0.handle(message, cx);
    }
}

#[cfg(feature = "lifecycle")]
unsafe fn serve_a_batch<M, H: ConcurrentHandler<M>, const N: usize>(turn: &mut Turn<'_>) {
    // SAFETY: the mailbox holds `M`s and an `H`, which is `Sync`. It is not dropped while the
    // token is held or the batch is counted.
    let (address, handler) =
        unsafe { (Address::<M>::lent(turn.header), &*turn.header.front.handler.place::<H>()) };
    let cx = Context::new(&address, turn.scheduler);

    let mut batch = heapless::Deque::<_, N>::new();
    loop {
        // A source's constructor may panic. What was claimed before it is still owed its calls.
        turn.contain(|turn| {
            let mut share = 0;
            // SAFETY: the address is this mailbox's, and the token is held until `begin_batch`.
            while let Some((message, origin)) = unsafe { turn.next(&address) } {
                if batch.is_empty() {
                    share = turn.fair_share().min(N);
                }
                // SAFETY: the loop ends at `share`, which is from 1 to `N`.
                unsafe { batch.push_back_unchecked((message, origin)) };
                if batch.len() == share || origin.is_source() {
                    break;
                }
            }
        });
        if turn.tally.taken == 0 {
            return;
        }
        // SAFETY: the token was given to this turn, or retaken below.
        unsafe { turn.begin_batch() };

        while !batch.is_empty() {
            turn.contain(|turn| {
                while let Some((message, origin)) = batch.pop_front() {
                    if turn.header.attention() & crate::mailbox::attention::DISCARD != 0 {
                        turn.tally.discarded += 1;
                        continue;
                    }
                    turn.call(origin, || handler.handle(message, &cx));
                }
            });
        }
        if !turn.retake() {
            return;
        }
    }
}

#[cfg(feature = "lifecycle")]
unsafe fn discard<M>(turn: &mut Turn<'_>) {
    // SAFETY: the mailbox holds `M`s, and the token is held throughout.
    unsafe {
        let address = Address::<M>::lent(turn.header);
        while turn.next_to_discard(&address).is_some() {}
    }
}

#[cfg(feature = "lifecycle")]
unsafe fn drop_handler<H>(header: &crate::mailbox::Header) {
    // SAFETY: the mailbox holds an `H`, which the caller is the last to use.
    unsafe { header.front.handler.place::<H>().drop_in_place() }
}

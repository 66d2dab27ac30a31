//! One future's place, its waker, and the handle that cancels it.
//!
//! ```text
//!          start            the poller's call            Pending
//!   free ─────────▶ queued ───────────────────▶ polled ───────────▶ asleep
//!    ▲               ▲  ▲                        │  │                 │
//!    │               │  └─── Pending, but woken ─┘  │                 │
//!    │               └──────────────────────────────┼───── woken ─────┘
//!    └─────────── Ready, cancelled, or a panic ─────┘
//! ```
//!
//! Asleep, it has a permit for the poller's mailbox, and whoever takes that posts the one wake-up.
//! A reserved slot is honoured during a shutdown, so that is too.
//!
//! Drivers keep wakers long after they need them. So a waker keeps the pool's memory there but not
//! the slot in use, and a stale one at worst has the slot's next future polled once more. The slot's
//! value is made once and stays in the pool, which nobody else has a handle to.

use core::cell::{Cell, UnsafeCell};
use core::fmt;
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit, forget, replace};
use core::pin::Pin;
use core::ptr::{self, NonNull};
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use super::poller::Wakeup;
use super::{Place, Spawner};
use crate::completion::Completion;
use crate::dispatcher::runner::Admits;
use crate::failure::Failure;
use crate::kernel::source::Race;
use crate::mailbox::{Address, Permit};
use crate::pool::{PoolHandle, Shared};
use crate::storage::Packed;
use crate::storage::list::{Links, List};
use crate::sync::lock::Lock;
use crate::unwind::shield;

/// Where a future's output goes. It is no larger than a completion.
pub(super) trait Report<T>: Send + 'static {
    /// The completion that it goes to.
    fn completion(&self) -> &Completion<impl Sized>;
    fn report(self, result: Result<T, Failure>);
}

/// Only `control.state` and `pool` are shared. The rest belongs to whoever has the future.
#[repr(C)]
pub(super) struct Slot<const BYTES: usize> {
    control: Control,
    /// Stands for the handles that wakers hold. It is not one itself.
    pool: ManuallyDrop<PoolHandle<Self>>,
    /// Until its future has ended, keeps the slot in use, and a handle for wakers to be made from.
    in_use: Cell<Option<(Shared<Self>, PoolHandle<Self>)>>,
    report: UnsafeCell<MaybeUninit<Completion<()>>>,
    future: FutureRoom<BYTES>,
}

#[repr(C)]
struct FutureRoom<const BYTES: usize>([u128; 0], UnsafeCell<MaybeUninit<[u8; BYTES]>>);

// SAFETY: what is shared is locked or never changes. A future is reached only by its owner, who is
// on a thread that its spawner's kind allows, and has been dropped before the pool can be freed.
unsafe impl<const BYTES: usize> Send for Slot<BYTES> {}
// SAFETY: as for `Send`.
unsafe impl<const BYTES: usize> Sync for Slot<BYTES> {}

/// The part of a slot that does not depend on its size.
#[repr(C)]
pub(super) struct Control {
    /// For the poller's list.
    links: Links,
    step: Cell<Option<Step>>,
    state: Lock<State>,
}

/// Polls the future, or with a failure ends it. Returns whether it is still there. One that ends is
/// taken out of the list, if it is in it.
///
/// The slot is the one that has this function, and the caller meets [`Control::end`]'s duty.
type Step = unsafe fn(NonNull<Control>, &mut List<Control>, Option<Failure>) -> bool;

struct State {
    /// It has one exactly while it is asleep.
    permit: Option<Permit<Wakeup>>,
    /// Counts the futures that have ended here.
    serial: Packed<u64>,
    /// Since its last poll began.
    was_woken: bool,
    is_cancelled: bool,
}

impl<const BYTES: usize, K> Spawner<BYTES, K> {
    #[inline]
    pub(super) fn start<F: Future + 'static, R: Report<F::Output>>(
        &self,
        place: Place<BYTES>,
        future: F,
        report: R,
    ) -> Spawned
    where
        K: Admits<F>,
    {
        // SAFETY: `K` admits the future.
        unsafe { self.start_unchecked(place, future, report) }
    }

    /// The same for any kind of spawner, with a future that is `Send`.
    #[inline]
    pub(super) fn start_anywhere<F: Future + Send + 'static, R: Report<F::Output>>(
        &self,
        place: Place<BYTES>,
        future: F,
        report: R,
    ) -> Spawned {
        // SAFETY: any runner may have what is `Send`.
        unsafe { self.start_unchecked(place, future, report) }
    }

    /// # Safety
    ///
    /// The runners of this kind may poll and drop an `F`.
    #[inline]
    unsafe fn start_unchecked<F: Future + 'static, R: Report<F::Output>>(
        &self,
        Place { first_poll, slot }: Place<BYTES>,
        future: F,
        report: R,
    ) -> Spawned {
        const {
            assert!(
                size_of::<F>() <= BYTES && align_of::<F>() <= align_of::<u128>(),
                "this future is larger than its spawner's BYTES: raise that"
            );
            assert!(size_of::<R>() <= size_of::<Completion<()>>());
            assert!(align_of::<R>() <= align_of::<Completion<()>>());
        }
        report.completion().link_asking();
        let in_use = slot.reuse(|| Slot::new(&self.slots)).share();
        let raw = NonNull::from(&*in_use);
        // SAFETY: the slot has just been taken, so all that is not shared is ours, and empty. Both
        // values fit, and the step is for them. It stays in use, and the future in place, until
        // that ends, which only the wake-up that is made here can bring about.
        unsafe {
            let slot = raw.as_ref();
            slot.future.1.get().cast::<F>().write(future);
            slot.report.get().cast::<R>().write(report);
            slot.control.step.set(Some(step::<F, R, BYTES>));
            slot.in_use.set(Some((in_use, self.slots.clone())));
            let serial = slot.control.state.lock().serial;
            let spawned = Spawned { waker: Waker::from_raw(Slot::<BYTES>::retain(raw)), serial };
            first_poll.post(Wakeup::new(raw.cast(), true));
            spawned
        }
    }
}

impl<const BYTES: usize> Slot<BYTES> {
    /// A waker's data is its slot, and each owns one handle to the pool.
    const WAKER: RawWakerVTable = RawWakerVTable::new(
        // SAFETY: in each, the waker keeps the slot's memory there. `release` ends it.
        |data| unsafe { Self::retain(NonNull::new_unchecked(data.cast_mut().cast())) },
        // SAFETY: as above.
        |data| unsafe {
            Control::wake(data);
            Self::release(data);
        },
        Control::wake,
        Self::release,
    );

    #[inline(always)]
    fn new(pool: &PoolHandle<Self>) -> Self {
        let state =
            State { permit: None, serial: Packed(0), was_woken: false, is_cancelled: false };
        Self {
            control: Control {
                links: Links::new(),
                step: Cell::new(None),
                state: Lock::new(state),
            },
            // SAFETY: the copy is never dropped, and is in the pool that it points to.
            pool: ManuallyDrop::new(unsafe { ptr::read(pool) }),
            in_use: Cell::new(None),
            report: UnsafeCell::new(MaybeUninit::uninit()),
            future: FutureRoom([], UnsafeCell::new(MaybeUninit::uninit())),
        }
    }

    /// # Safety
    ///
    /// The slot has a future, or the caller a waker.
    unsafe fn retain(slot: NonNull<Self>) -> RawWaker {
        // SAFETY: so the slot is there, and the pool has not lost its last handle.
        forget(PoolHandle::clone(unsafe { &slot.as_ref().pool }));
        RawWaker::new(slot.as_ptr().cast(), &Self::WAKER)
    }

    /// # Safety
    ///
    /// `data` is that of a waker, which this ends.
    unsafe fn release(data: *const ()) {
        // SAFETY: this is the handle that `retain` left. The slot is not used once that is dropped.
        drop(ManuallyDrop::into_inner(unsafe { (&raw const (*data.cast::<Self>()).pool).read() }));
    }
}

impl Control {
    /// # Safety
    ///
    /// `data` is that of a waker.
    unsafe fn wake(data: *const ()) {
        // SAFETY: a slot starts with its control, and the waker keeps it there.
        let control = unsafe { NonNull::new_unchecked(data.cast_mut().cast::<Self>()) };
        // SAFETY: as above.
        let mut state = unsafe { control.as_ref() }.state.lock();
        state.was_woken = true;
        let permit = state.permit.take();
        drop(state);
        if let Some(permit) = permit {
            // SAFETY: a future that had a permit has not ended, and this is that permit.
            permit.post(unsafe { Wakeup::new(control, false) });
        }
    }

    /// Polls a future once, and leaves it queued, asleep or ended.
    ///
    /// # Safety
    ///
    /// `this` reaches all of a slot whose future is in `list`, and `wakeups` is its mailbox.
    pub(super) unsafe fn poll(
        this: NonNull<Self>,
        list: &mut List<Self>,
        wakeups: &Address<Wakeup>,
    ) {
        // SAFETY: the slot is in use for as long as this is.
        let control = unsafe { this.as_ref() };
        let mut state = control.state.lock();
        state.was_woken = false;
        let failure = state.is_cancelled.then_some(Failure::Cancelled);
        drop(state);
        // SAFETY: a future that has not ended has its step.
        if !unsafe { control.step.get().unwrap_unchecked()(this, list, failure) } {
            return;
        }
        // Only a dispatcher that makes no more calls refuses, and the poller is then dropped.
        let Ok(permit) = wakeups.sure_permit() else { return };
        let mut state = control.state.lock();
        if state.was_woken {
            drop(state);
            // SAFETY: the future has not ended, and goes to sleep with no permit.
            permit.post(unsafe { Wakeup::new(this, false) });
        } else {
            state.permit = Some(permit);
        }
    }

    /// # Safety
    ///
    /// `this` reaches all of a slot whose future is the caller's, and is in `list` or in none.
    pub(super) unsafe fn end(this: NonNull<Self>, list: &mut List<Self>, failure: Failure) {
        // SAFETY: a future that has not ended has its step.
        unsafe { this.as_ref().step.get().unwrap_unchecked()(this, list, Some(failure)) };
    }

    /// Takes it out of everyone's reach, and returns whether it had been cancelled.
    ///
    /// # Safety
    ///
    /// As for [`end`](Self::end).
    unsafe fn retire(this: NonNull<Self>, list: &mut List<Self>) -> bool {
        // SAFETY: the caller vouches for the slot and the list.
        let control = unsafe { this.as_ref() };
        if control.links.is_linked() {
            // SAFETY: as above.
            unsafe { list.remove(this) };
        }
        let mut state = control.state.lock();
        state.serial = Packed(state.serial.get() + 1);
        let (_permit, was_cancelled) =
            (state.permit.take(), replace(&mut state.is_cancelled, false));
        drop(state);
        was_cancelled
    }
}

/// Ends a future when it is dropped, by a panic too.
struct End<'a, F: Future, R: Report<F::Output>, const BYTES: usize> {
    slot: NonNull<Slot<BYTES>>,
    list: &'a mut List<Control>,
    result: Result<F::Output, Failure>,
    report: PhantomData<R>,
}

impl<F: Future, R: Report<F::Output>, const BYTES: usize> Drop for End<'_, F, R, BYTES> {
    fn drop(&mut self) {
        // SAFETY: only `step` makes one, for a slot that has an `F` and an `R`, which are each taken
        // once. The slot is not used after it has been freed.
        let (report, was_cancelled) = unsafe {
            let slot = self.slot.as_ref();
            let was_cancelled = Control::retire(self.slot.cast(), self.list);
            let report = slot.report.get().cast::<R>().read();
            let in_use = slot.in_use.take();
            shield(|| slot.future.1.get().cast::<F>().drop_in_place());
            drop(in_use);
            (report, was_cancelled)
        };
        let mut result = replace(&mut self.result, Err(Failure::Cancelled));
        if was_cancelled {
            let unwanted = replace(&mut result, Err(Failure::Cancelled));
            shield(|| drop(unwanted));
        }
        report.report(result);
    }
}

unsafe fn step<F: Future, R: Report<F::Output>, const BYTES: usize>(
    control: NonNull<Control>,
    list: &mut List<Control>,
    failure: Option<Failure>,
) -> bool {
    let slot = control.cast::<Slot<BYTES>>();
    let result = Err(failure.unwrap_or(Failure::Panicked));
    let mut end = End::<F, R, BYTES> { slot, list, result, report: PhantomData };
    if failure.is_some() {
        return false;
    }
    // SAFETY: `start_unchecked` gave the slot this function, an `F` and an `R`, and the caller has
    // them to itself. The future stays in place until it is dropped. The waker owns no handle, so it
    // is not dropped.
    let (future, report, waker) = unsafe {
        let Slot { future, report, .. } = slot.as_ref();
        let waker = ManuallyDrop::new(Waker::new(slot.as_ptr().cast(), &Slot::<BYTES>::WAKER));
        (Pin::new_unchecked(&mut *future.1.get().cast::<F>()), &*report.get().cast::<R>(), waker)
    };
    if !report.completion().is_wanted_on_demand() {
        end.result = Err(Failure::Cancelled);
    } else if let Poll::Ready(output) = future.poll(&mut Context::from_waker(&waker)) {
        end.result = Ok(output);
    } else {
        forget(end);
        return true;
    }
    false
}

/// Cancels a future that was [spawned](Spawner::spawn). Dropping it leaves the future running.
///
/// ```
/// # use postlude_core::*;
/// # static FUTURES: Futures<1> = Futures::new();
/// # static ANSWERS: Mailbox<Done<()>, 1> = Mailbox::new();
/// # static DISPATCHER: Dispatcher = Dispatcher::new();
/// # let spawner = DISPATCHER.runner().spawner(&FUTURES, Priority::Low)?;
/// let asker = DISPATCHER.register(&ANSWERS, |done: Done<()>| {
///     assert_eq!(done.result, Err(Failure::Cancelled));
/// })?;
/// let endless = spawner.spawn(core::future::pending(), asker.completion()?)?;
/// assert_eq!(endless.cancel(), Race::Won);
/// while DISPATCHER.poll() == Status::Busy {}
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[cfg_attr(postlude_docs, doc(cfg(all(feature = "async", feature = "lifecycle"))))]
pub struct Spawned {
    waker: Waker,
    serial: Packed<u64>,
}

impl Spawned {
    /// Has the dispatcher drop the future, after any poll that is under way, and then report
    /// [`Failure::Cancelled`]. It says [`Race::TooLate`] if it had ended or been cancelled already.
    pub fn cancel(&self) -> Race {
        // SAFETY: the waker's data is a slot, which starts with its control, and is kept there.
        let mut state = unsafe { &*self.waker.data().cast::<Control>() }.state.lock();
        if state.serial != self.serial || replace(&mut state.is_cancelled, true) {
            return Race::TooLate;
        }
        drop(state);
        self.waker.wake_by_ref();
        Race::Won
    }
}

impl fmt::Debug for Spawned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spawned").finish_non_exhaustive()
    }
}

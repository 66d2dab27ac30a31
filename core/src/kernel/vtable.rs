//! A handler with its types erased: how it is put in its mailbox, and the functions that reach it.
//!
//! A mailbox's [`HandlerVTable`] is always the one made for its message type and for the handler
//! that is in it. Both are written here, together, under the lock, while there is no token or it
//! rests. So a [`Turn`] may read them with no lock.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Deref;

use super::build::Calls;
use super::header::{HandlerRoom, Header, Locked, MailboxGuard};
use super::leaving;
use super::lifecycle::{Generation, start_stop};
use super::scheduler::Scheduler;
use super::sleep::Rouse;
use super::slots::{Handle, read};
use super::token::Place;
use super::turn::Turn;
use crate::error::{Refused, SetupError};
use crate::features::*;
use crate::life_event::LifeEvent;
use crate::options::Options;
use crate::storage::counted::{Borrowed, Ref};

/// What a handler is given for its own mailbox.
pub(crate) trait OwnAddress<M> {
    fn new(mailbox: Handle<M>) -> Self;
}

/// A handler that gets one message at a time.
pub(crate) trait Serial<M> {
    type Address: OwnAddress<M>;

    fn call(&mut self, message: M, address: &Self::Address, scheduler: &Scheduler);

    #[inline(always)]
    fn life_constructor(&self) -> Option<fn(LifeEvent) -> M> {
        None
    }

    fn restart(&mut self, _: &Self::Address, _: &Scheduler) -> bool {
        false
    }
}

/// A handler that runs on several runners at once.
pub(crate) trait Concurrent<M>: Sync {
    type Address: OwnAddress<M>;

    fn call(&self, message: M, address: &Self::Address, scheduler: &Scheduler);

    #[inline(always)]
    fn life_constructor(&self) -> Option<fn(LifeEvent) -> M> {
        None
    }
}

/// A scheduler whose handlers may be called and dropped where this is.
#[derive(Clone, Copy)]
pub(crate) struct Runnable<'a>(&'a Scheduler, PhantomData<*const ()>);

impl<'a> Runnable<'a> {
    /// # Safety
    ///
    /// Its handlers are `Send`, or were registered in the caller's context.
    #[inline(always)]
    pub(crate) unsafe fn new(scheduler: &'a Scheduler) -> Self {
        Self(scheduler, PhantomData)
    }
}

impl Deref for Runnable<'_> {
    type Target = Scheduler;

    #[inline(always)]
    fn deref(&self) -> &Scheduler {
        self.0
    }
}

pub(crate) struct HandlerVTable {
    pub(super) calls: Calls,
    teardown: IfLifecycle<Teardown>,
    /// Only a handler that has asked to be told has one, so no other links the code.
    tell: IfLifecycle<Option<Tell>>,
    restart: IfRecovery<Option<Restart>>,
}

/// Calls the handler with the message that it makes of an event. The turn has the token.
type Tell = unsafe fn(&mut Turn<'_>, LifeEvent);
/// Has a serial handler replace its state, and says whether it did. The turn has the token.
type Restart = unsafe fn(&mut Turn<'_>) -> bool;

/// Changes a mailbox that has just got its handler. As a closure, it would have its own copy of all
/// the code that does that.
type Prepare = fn(&mut Locked<'_>);

impl HandlerVTable {
    #[inline(always)]
    pub(super) fn tells_of_life(&self) -> bool {
        self.tell.or(None).is_some()
    }
}

#[derive(Clone, Copy)]
struct Teardown {
    /// Moves a message out of a slot that has just been popped, unlocks, and drops it.
    discard: Option<unsafe fn(MailboxGuard<'_>, usize)>,
    /// It is called once, when the handler is not in use and never will be.
    drop_handler: Option<unsafe fn(&HandlerRoom)>,
}

/// A [`HandlerVTable`] for a mailbox of `M`s and a handler of type `H`.
pub(crate) struct Binding<M, H> {
    vtable: &'static HandlerVTable,
    concurrent: bool,
    types: PhantomData<*mut (M, H)>,
}

impl<M, H> Binding<M, H> {
    #[inline]
    pub(crate) fn serial(asker: &H) -> Self
    where
        H: Serial<M>,
    {
        unsafe fn tell<M, H: Serial<M>>(turn: &mut Turn<'_>, event: LifeEvent) {
            // SAFETY: this is the mailbox's own function, and the token makes this the only use of
            // the handler.
            unsafe {
                let constructor = (*turn.header.handler.place::<H>()).life_constructor();
                constructor.into_iter().for_each(|constructor| turn.call_with(constructor(event)));
            }
        }

        unsafe fn restart<M, H: Serial<M>>(turn: &mut Turn<'_>) -> bool {
            // SAFETY: as in `tell`.
            unsafe {
                let (handler, address) = handler::<M, H, _>(turn.header);
                (*handler).restart(&address, turn.scheduler)
            }
        }

        let vtable = if LIFECYCLE && asker.life_constructor().is_some() {
            start_stop::link();
            &const { Self::vtable(Calls::serial::<M, H>(), Some(tell::<M, H>), Some(restart::<M, H>)) }
        } else {
            &const { Self::vtable(Calls::serial::<M, H>(), None, Some(restart::<M, H>)) }
        };
        Self { vtable, concurrent: false, types: PhantomData }
    }

    #[inline]
    pub(crate) fn concurrent(asker: &H) -> Self
    where
        H: Concurrent<M>,
    {
        unsafe fn tell<M, H: Concurrent<M>>(turn: &mut Turn<'_>, event: LifeEvent) {
            // SAFETY: this is the mailbox's own function. The handler is `Sync`, and the token keeps
            // it there.
            unsafe {
                let constructor = (*turn.header.handler.place::<H>()).life_constructor();
                constructor.into_iter().for_each(|constructor| turn.call_with(constructor(event)));
            }
        }

        let vtable = if LIFECYCLE && asker.life_constructor().is_some() {
            start_stop::link();
            &const { Self::vtable(Calls::concurrent::<M, H>(), Some(tell::<M, H>), None) }
        } else {
            &const { Self::vtable(Calls::concurrent::<M, H>(), None, None) }
        };
        Self { vtable, concurrent: true, types: PhantomData }
    }

    /// For what stands in for a handler, in a mailbox that is kept from making calls.
    #[inline]
    pub(super) fn never_called() -> Self {
        let vtable = &const { Self::vtable(Calls::NONE, None, None) };
        Self { vtable, concurrent: false, types: PhantomData }
    }

    #[inline(always)]
    pub(super) fn erase(self) -> &'static HandlerVTable {
        self.vtable
    }

    const fn vtable(calls: Calls, tell: Option<Tell>, restart: Option<Restart>) -> HandlerVTable {
        unsafe fn discard<M>(mailbox: MailboxGuard<'_>, index: usize) {
            // SAFETY: only the backlog of a handler that is leaving is discarded.
            unsafe { leaving::assume_begun() };
            // SAFETY: the slot has an `M` that nobody else will take, and the lock keeps it there.
            let message = unsafe { read::<M>(mailbox.header().slot::<M>(index)) };
            drop(mailbox);
            drop(message);
        }

        unsafe fn drop_handler<H>(room: &HandlerRoom) {
            // SAFETY: the caller has seen, under the lock, that this handler is leaving.
            unsafe { leaving::assume_begun() };
            // SAFETY: the room holds an `H`, which the caller is the last to use.
            unsafe { room.place::<H>().drop_in_place() }
        }

        let teardown = Teardown {
            discard: if core::mem::needs_drop::<M>() { Some(discard::<M>) } else { None },
            drop_handler: if core::mem::needs_drop::<H>() { Some(drop_handler::<H>) } else { None },
        };
        let (tell, restart) = (Optional::new(tell), Optional::new(restart));
        HandlerVTable { calls, teardown: Optional::new(teardown), tell, restart }
    }
}

/// What a registration leaves in the mailbox, beside the handler.
#[derive(Clone, Copy)]
pub(super) struct Installed {
    pub(super) vtable: &'static HandlerVTable,
    name: Optional<&'static str, { (LIFECYCLE || TRACE) as usize }>,
    /// These are numbers and not `bool`s, so that an `Installed` that is `None` is all zeros.
    times_every_call: IfFigures<u8>,
    resumes_after_panic: IfRecovery<u8>,
}

impl Installed {
    #[inline(always)]
    pub(super) fn name(&self) -> &'static str {
        self.name.or("")
    }

    #[inline(always)]
    pub(super) fn times_every_call(&self) -> bool {
        self.times_every_call.or(0) != 0
    }

    pub(super) fn resumes_after_panic(&self) -> bool {
        self.resumes_after_panic.or(0) != 0
    }
}

impl<M> Handle<M> {
    /// Gives the mailbox its handler.
    ///
    /// # Safety
    ///
    /// Every runner of `scheduler` may call and drop an `H`.
    #[inline]
    pub(crate) unsafe fn install<H: 'static>(
        &self,
        scheduler: &Ref<Scheduler>,
        binding: Binding<M, H>,
        options: Options,
        handler: H,
    ) -> Result<Generation, Refused<H, SetupError>> {
        // SAFETY: the caller vouches for the runners.
        unsafe { self.install_with(scheduler, binding, options, handler, None) }
    }

    /// The same, and `prepare` changes the mailbox before it can have a turn.
    ///
    /// # Safety
    ///
    /// As for [`install`](Self::install).
    #[inline]
    pub(super) unsafe fn install_with<H: 'static>(
        &self,
        scheduler: &Ref<Scheduler>,
        binding: Binding<M, H>,
        options: Options,
        handler: H,
        prepare: Option<Prepare>,
    ) -> Result<Generation, Refused<H, SetupError>> {
        // Nothing can retire a concurrent handler: its other calls are still under way.
        let resume_after_panic = options.resume_after_panic || binding.concurrent;
        let options = Options { resume_after_panic, ..options };
        // SAFETY: the binding is for both types, and the caller vouches for the runners.
        unsafe {
            self.header().install_handler(scheduler, binding.vtable, &options, handler, prepare)
        }
    }
}

impl Borrowed<'_, Header> {
    /// # Safety
    ///
    /// `vtable` is for this mailbox's messages and for an `H`, which every runner of `scheduler`
    /// may call and drop.
    #[inline(always)]
    pub(super) unsafe fn install_handler<H: 'static>(
        self,
        scheduler: &Ref<Scheduler>,
        vtable: &'static HandlerVTable,
        options: &Options,
        handler: H,
        prepare: Option<Prepare>,
    ) -> Result<Generation, Refused<H, SetupError>> {
        const { assert_fits::<H>() };
        let room = HandlerRoom::empty();
        // SAFETY: it fits, as checked above. It is then either copied into the mailbox or read
        // back.
        unsafe {
            room.place::<H>().write(handler);
            let copied = (size_of::<H>() > 0).then_some(&room);
            self.install(scheduler, vtable, options, copied, Optional::new(prepare))
                .map_err(|reason| Refused::new(reason, room.place::<H>().read()))
        }
    }
}

#[cfg(feature = "lifecycle")]
impl<M> Handle<M> {
    /// Registers the mailbox for a handler that is yet to be built. It is held until
    /// [`install_built`](Self::install_built).
    #[inline]
    pub(crate) fn install_vacant(
        &self,
        scheduler: &Ref<Scheduler>,
        options: Options,
    ) -> Result<Generation, SetupError> {
        fn hold(mailbox: &mut Locked<'_>) {
            mailbox.add_hold();
        }

        // SAFETY: anyone may drop a `()`.
        Ok(unsafe {
            self.install_with(scheduler, Binding::never_called(), options, (), Some(hold))
        }?)
    }

    /// Gives the mailbox its serial handler, unless it has begun to leave. A shutdown does not wait
    /// for a vacant mailbox, so it might be too late to tell the handler of its start.
    /// It is then discarded.
    ///
    /// # Safety
    ///
    /// `generation` came from [`install_vacant`](Self::install_vacant), and is used here once. Every
    /// runner of that scheduler may call and drop an `H`.
    #[inline]
    pub(crate) unsafe fn install_built<H: Serial<M> + 'static>(
        &self,
        generation: Generation,
        binding: Binding<M, H>,
        handler: H,
    ) -> Result<(), H> {
        const { assert_fits::<H>() };
        let (header, vtable) = (self.header(), binding.vtable);
        let Ok(mut mailbox) = header.lock_for(generation) else { return Err(handler) };
        // It is held, so only leaving can have queued its token.
        if !mailbox.is_open() {
            mailbox.discard_leaver();
            return Err(handler);
        }
        debug_assert!(mailbox.token_rests());
        let installed = mailbox.installed().map(|vacant| Installed { vtable, ..vacant });
        // SAFETY: it fits, and the room is empty. The token rests and there has been no call, so
        // there is no turn, and the lock keeps every other reader out.
        unsafe {
            header.installed.with_mut(|place| place.write(installed));
            header.handler.place::<H>().write(handler);
        }
        mailbox.owe_start();
        drop(mailbox);
        header.resume(generation);
        Ok(())
    }
}

const fn assert_fits<H>() {
    assert!(
        HandlerRoom::fits::<H>(),
        "this handler is larger than two words: declare `static STATE: Pool<YourHandler, 1>` and \
         register what `STATE.take(handler)` returns, or register `by_ref(handler)`"
    );
}

impl Borrowed<'_, Header> {
    /// # Safety
    ///
    /// `vtable` is for this mailbox's messages and for the handler in `room`, which is moved out if
    /// this succeeds. One of no size needs no room.
    unsafe fn install(
        self,
        scheduler: &Ref<Scheduler>,
        vtable: &'static HandlerVTable,
        options: &Options,
        room: Option<&HandlerRoom>,
        prepare: IfLifecycle<Option<Prepare>>,
    ) -> Result<Generation, SetupError> {
        // Declared first, so that the last reference to it is not dropped under the lock.
        let _previous;
        let mut mailbox = self.lock();
        if mailbox.token != Place::Nowhere {
            return Err(SetupError::Occupied);
        }
        if LIFECYCLE {
            mailbox.enrol(scheduler)?;
        }
        let installed = Installed {
            vtable,
            name: Optional::new(options.name.unwrap_or_default()),
            times_every_call: Optional::new(options.time_every_call.into()),
            resumes_after_panic: Optional::new(options.resume_after_panic.into()),
        };
        // SAFETY: there is no token, and so no turn, and the lock keeps every other reader out.
        unsafe {
            self.installed.with_mut(|place| place.write(Some(installed)));
            if let Some(room) = room {
                self.handler.place::<HandlerRoom>().copy_from_nonoverlapping(room, 1);
            }
        }
        mailbox.priority = options.priority;
        _previous = mailbox.scheduler.replace(scheduler.clone());
        let generation = mailbox.generation();
        mailbox.create_token();
        mailbox.owe_start();
        if let Some(prepare) = prepare.or(None) {
            prepare(&mut mailbox);
        }
        if LIFECYCLE {
            mailbox.allow_interrupts();
        }
        mailbox.settle_and_unlock(Rouse::Sleeper);
        Ok(generation)
    }
}

impl Locked<'_> {
    #[inline(always)]
    pub(super) fn installed(&self) -> Option<Installed> {
        // SAFETY: it is written only under the lock, which is held.
        self.header().installed.with(|installed| unsafe { *installed })
    }

    /// Its handler's name, or "" if it has had none.
    #[inline(always)]
    pub(super) fn name(&self) -> &'static str {
        self.installed().map_or("", |installed| installed.name())
    }
}

#[cfg(feature = "simulation")]
impl Header {
    /// # Safety
    ///
    /// Its token is queued or held, throughout the call.
    pub(super) unsafe fn name_while_token_is_out(&self) -> &'static str {
        // SAFETY: it is written only while there is no token, or that rests.
        self.installed.with(|installed| unsafe { *installed }).map_or("", |it| it.name())
    }
}

#[cfg(feature = "host")]
impl super::token::Token<'_> {
    #[inline(always)]
    pub(super) fn installed(&self) -> Installed {
        // SAFETY: it is written only while nobody holds the token.
        self.header().installed.with(|installed| unsafe { (*installed).unwrap_unchecked() })
    }
}

impl<'a> Turn<'a> {
    #[inline(always)]
    pub(super) fn installed(&self) -> Installed {
        // SAFETY: it is written only before the handler's first turn, and a turn's token or batch
        // keeps the handler there.
        self.header.installed.with(|installed| unsafe { (*installed).unwrap_unchecked() })
    }

    #[inline(always)]
    pub(super) fn vtable(&self) -> &'static HandlerVTable {
        self.installed().vtable
    }

    /// Calls a handler that has asked to be told of `event`.
    pub(super) fn tell(&mut self, event: LifeEvent) {
        if let Some(tell) = self.vtable().tell.or(None).filter(|_| self.token.is_some()) {
            // SAFETY: the function is the mailbox's own, and the token is in hand.
            unsafe { tell(self, event) }
        }
    }

    /// Returns whether the handler has put itself in a fresh state.
    pub(super) fn restart_handler(&mut self) -> bool {
        let restart = self.vtable().restart.or(None).filter(|_| self.token.is_some());
        // SAFETY: as in `tell`.
        restart.is_some_and(|restart| unsafe { restart(self) })
    }

    /// Drops the oldest message, if there is one, and returns whether there was.
    pub(super) fn discard_next(&mut self) -> bool {
        let (mut mailbox, vtable) = (self.header.lock(), self.vtable());
        let Some(index) = self.token.as_mut().and_then(|token| mailbox.try_pop(token)) else {
            return false;
        };
        self.tally.taken += 1;
        *self.tally.discarded += 1;
        if let Some(discard) = vtable.teardown.discard {
            // SAFETY: the vtable is for this mailbox's messages, and the slot was just popped.
            unsafe { discard(mailbox, index) };
        }
        true
    }

    /// Drops the handler, if only that is left, and then closes the mailbox.
    pub(super) fn drop_handler(&mut self, mut mailbox: MailboxGuard<'a>) {
        if self.token.is_none() || !mailbox.begin_dropping() {
            return self.give_back(mailbox);
        }
        drop(mailbox);
        self.contain_step(|turn| {
            if let Some(drop_handler) = turn.vtable().teardown.drop_handler {
                // SAFETY: `begin_dropping` says so once, when no batch runs, and `close` then
                // destroys the token. So the handler is not in use, and never will be.
                unsafe { drop_handler(&turn.header.handler) }
            }
        });
        self.close();
    }
}

/// A mailbox's handler, and the address that it is given.
///
/// # Safety
///
/// The mailbox's vtable was made for `M` and `H`. The result is used only while the caller has the
/// token or a batch, and mutably only with the token of a serial handler.
#[inline(always)]
pub(super) unsafe fn handler<M, H, A: OwnAddress<M>>(
    header: Borrowed<'_, Header>,
) -> (*mut H, ManuallyDrop<A>) {
    // SAFETY: the mailbox holds `M`s. The reference that the address pretends to own is never
    // released, and the token or the batch keeps the mailbox alive meanwhile.
    let address = unsafe { Handle::from_header(Ref::from_raw(header.as_raw())) };
    (header.handler.place(), ManuallyDrop::new(A::new(address)))
}

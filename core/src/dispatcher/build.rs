//! Registering a handler that is built from its own registration.

use super::runner::{Admits, Runner};
use crate::error::SetupError;
use crate::handler::Handler;
use crate::kernel::vtable::Binding;
use crate::mailbox::Address;
use crate::options::Options;
use crate::registration::Registration;
use crate::registration::control::Removal;

#[cfg_attr(postlude_docs, doc(cfg(feature = "lifecycle")))]
impl<K> Runner<K> {
    /// Like [`register_with`](Self::register_with), for a handler that owns its timers, flags,
    /// watches or second mailbox. Those need a registration, so `build` is given that, and returns
    /// the handler. Whatever arrives meanwhile waits.
    ///
    /// # Errors
    ///
    /// As for [`register`](Self::register). If `build` panics, the registration is removed, and its
    /// backlog discarded. One that has been removed or shut down before `build` returns gives
    /// [`SetupError::ShuttingDown`].
    ///
    /// ```
    /// # use postlude_core::*;
    /// # #[cfg(feature = "sources")] {
    /// # static DISPATCHER: Dispatcher<1> = Dispatcher::new();
    /// static CHORES: Mailbox<Raised, 1> = Mailbox::new();
    /// static STATE: Pool<Janitor, 1> = Pool::new();
    ///
    /// struct Janitor {
    ///     again: Flags,
    /// }
    /// # impl Handler<Raised> for Janitor { fn handle(&mut self, _: Raised, _: &Context<Raised>) {} }
    ///
    /// DISPATCHER.register_from(&CHORES, "janitor", |me| {
    ///     let again = me.flags(0, Raised::from).expect("the dispatcher has room for them");
    ///     STATE.take(Janitor { again }).expect("there is one janitor")
    /// })?;
    /// # }
    /// # Ok::<(), SetupError>(())
    /// ```
    #[inline]
    pub fn register_from<M, H>(
        &self,
        mailbox: impl Into<Address<M>>,
        options: impl Into<Options>,
        build: impl FnOnce(&Registration<M>) -> H,
    ) -> Result<Registration<M>, SetupError>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
    {
        self.try_register_from(mailbox, options, |registration| Ok(build(registration)))
    }

    /// Like [`register_from`](Self::register_from), where `build` can fail. In firmware that links
    /// the code to remove a handler, which is some 5 KB.
    ///
    /// # Errors
    ///
    /// As for `register_from`, or whatever `build` says, which removes the registration.
    #[inline]
    pub fn try_register_from<M, H, E>(
        &self,
        mailbox: impl Into<Address<M>>,
        options: impl Into<Options>,
        build: impl FnOnce(&Registration<M>) -> Result<H, E>,
    ) -> Result<Registration<M>, E>
    where
        H: Handler<M> + 'static,
        K: Admits<H>,
        E: From<SetupError>,
    {
        // SAFETY: `K` admits the handler.
        unsafe { self.bind_from(mailbox.into(), options.into().named_after::<H>(), build) }
    }

    /// # Safety
    ///
    /// A runner of this kind may call and drop an `H`.
    #[inline]
    pub(super) unsafe fn bind_from<M, H: Handler<M> + 'static, E: From<SetupError>>(
        &self,
        address: Address<M>,
        options: Options,
        build: impl FnOnce(&Registration<M>) -> Result<H, E>,
    ) -> Result<Registration<M>, E> {
        let generation = address.mailbox.install_vacant(&self.scheduler, options)?;
        let registration = Registration::new(address, generation);
        let unbuilt = Unbuilt(&registration);
        let handler = build(&registration)?;
        // This calls `life_events`, which may panic too.
        let binding = Binding::serial(&handler);
        // So that firmware whose `build` cannot fail links no removal.
        core::mem::forget(unbuilt);
        // SAFETY: it was just left vacant. The caller vouches for this kind of runner, and all the
        // others are of that kind.
        unsafe { registration.mailbox.install_built(generation, binding, handler) }
            .map_err(|_| SetupError::ShuttingDown)?;
        Ok(registration)
    }
}

/// Removes a registration that is not going to get its handler.
struct Unbuilt<'a, M>(&'a Registration<M>);

impl<M> Drop for Unbuilt<'_, M> {
    fn drop(&mut self) {
        let _ = self.0.remove(Removal::Discard);
    }
}

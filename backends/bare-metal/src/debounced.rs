//! A polled input pin as a source.

use embedded_hal::digital::InputPin;
use postlude_core::{Address, Context, Flags, Handler, Raised, SourceError, Tick};

const ROSE: u32 = 1;
const FELL: u32 = 2;
const FAULT: u32 = 4;
const ENDED_HIGH: u32 = 8;
const ENDED_LOW: u32 = 16;

/// Samples a pin on each tick of a timer, and tells another handler of the levels that last.
///
/// Its events merge, as [`Flags`] do, so they take no slot and are never refused. When the
/// receiver has gone, it stops reading the pin.
///
/// ```
/// # use postlude_core::*;
/// # use postlude_bare_metal::{Debounced, PinEvent};
/// # use core::time::Duration;
/// # use embedded_hal_mock::eh1::digital::Mock as Pin;
/// static SAMPLING: Mailbox<Tick, 1> = Mailbox::new();
/// static BUTTON: Pool<Debounced<Pin>, 1> = Pool::new();
/// static DISPATCHER: Dispatcher<2> = Dispatcher::new();
///
/// fn watch(pin: Pin, panel: &Address<PinEvent>) -> Result<Timer, Box<dyn std::error::Error>> {
///     let button = BUTTON.take(Debounced::new(pin, 4, panel, 0, |event| event)?)?;
///     let sampling = DISPATCHER.register_with(&SAMPLING, Priority::Low, button)?;
///     Ok(sampling.tick_every(Duration::from_millis(5))?)
/// }
/// ```
#[derive(Debug)]
#[cfg_attr(
    postlude_docs,
    doc(cfg(all(feature = "bare-metal", feature = "embedded-hal", feature = "sources")))
)]
pub struct Debounced<P> {
    pin: P,
    /// `None` once the receiver has gone.
    flags: Option<Flags>,
    needed: u8,
    /// The last sample, and how many in a row have been like it.
    streak: (bool, u8),
    level: Option<bool>,
}

/// What a [`Debounced`] pin has done since the last event. See there for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(
    postlude_docs,
    doc(cfg(all(feature = "bare-metal", feature = "embedded-hal", feature = "sources")))
)]
pub struct PinEvent {
    /// What the source was made with.
    pub key: u64,
    /// Whether it is high, or `None` if it has not yet been steady.
    pub is_high: Option<bool>,
    /// It went from low to high at least once. Settling for the first time is no edge.
    pub rose: bool,
    /// It went from high to low at least once.
    pub fell: bool,
    /// At least one reading failed.
    pub fault: bool,
}

impl From<Raised> for PinEvent {
    fn from(Raised { key, bits, .. }: Raised) -> Self {
        let has = |mask| bits & mask != 0;
        let is_high = has(ENDED_HIGH | ENDED_LOW).then_some(has(ENDED_HIGH));
        Self { key, is_high, rose: has(ROSE), fell: has(FELL), fault: has(FAULT) }
    }
}

impl<P: InputPin> Debounced<P> {
    /// Sends `constructor`'s message to `receiver` when `samples` readings in a row agree on a new
    /// level. Zero counts as one.
    ///
    /// # Errors
    ///
    /// As for [`Address::flags`].
    pub fn new<M>(
        pin: P,
        samples: u8,
        receiver: &Address<M>,
        key: u64,
        constructor: fn(PinEvent) -> M,
    ) -> Result<Self, SourceError> {
        let flags = Some(receiver.flags_as(key, constructor)?);
        Ok(Self { pin, flags, needed: samples, streak: (false, 0), level: None })
    }

    /// Reads the pin, and returns the bits of any news.
    fn sample(&mut self) -> Option<u32> {
        let Ok(high) = self.pin.is_high() else {
            self.streak.1 = 0;
            return Some(FAULT);
        };
        let alike = if self.streak.0 == high { self.streak.1.saturating_add(1) } else { 1 };
        self.streak = (high, alike);
        if alike < self.needed {
            return None;
        }
        match self.level.replace(high) {
            None => Some(0),
            Some(before) => (before != high).then_some(if high { ROSE } else { FELL }),
        }
    }
}

impl<P: InputPin> Handler<Tick> for Debounced<P> {
    fn handle(&mut self, _: Tick, _: &Context<'_, Tick>) {
        let Some(flags) = self.flags.take() else { return };
        let told = self.sample().is_none_or(|news| {
            let level = self.level.map_or(0, |high| if high { ENDED_HIGH } else { ENDED_LOW });
            // Whatever waits is taken back and raised again, so that no event has both levels.
            let raise = |waiting| flags.raise(waiting & (ROSE | FELL | FAULT) | news | level);
            flags.lower(u32::MAX).and_then(raise).is_ok()
        });
        self.flags = told.then_some(flags);
    }
}

impl<P> Drop for Debounced<P> {
    fn drop(&mut self) {
        self.flags.iter().for_each(|flags| _ = flags.cancel());
    }
}

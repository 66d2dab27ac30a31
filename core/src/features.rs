//! Cargo's features, as constants and as state that takes no room.
//!
//! The kernel has no `#[cfg]` in its logic. It keeps a feature's state in an [`Optional`], which is
//! zero-sized while the feature is off, and tests these constants with a plain `if`. So every build
//! type-checks all of it, and the optimiser removes what cannot run.

use core::ops::{Deref, DerefMut};

pub(crate) const PLATFORM: bool = cfg!(feature = "platform");
/// A mailbox can have timers and flags, if only those that are statics.
pub(crate) const SOURCES: bool = cfg!(feature = "statics");
/// A dispatcher keeps timers, and has a table for sources that are made at run time.
pub(crate) const TABLE: bool = cfg!(feature = "sources");
pub(crate) const LIFECYCLE: bool = cfg!(feature = "lifecycle");
pub(crate) const ASYNC: bool = cfg!(feature = "async");
pub(crate) const FIGURES: bool = cfg!(feature = "figures");
pub(crate) const LIVENESS: bool = cfg!(feature = "liveness");
pub(crate) const TRACE: bool = cfg!(feature = "trace");
pub(crate) const HOST: bool = cfg!(feature = "host");
pub(crate) const SIMULATION: bool = cfg!(feature = "simulation");

/// Something can have a deadline: a timer, a removal or a shutdown.
pub(crate) const DEADLINES: bool = TABLE || LIFECYCLE;
/// A future can wait for a hold, a removal, idleness or shutdown.
pub(crate) const AWAITABLE: bool = ASYNC && LIFECYCLE;
/// A panic can be caught, and its handler retired.
pub(crate) const RECOVERY: bool = LIFECYCLE && cfg!(panic = "unwind");

pub(crate) type IfPlatform<T> = Optional<T, { PLATFORM as usize }>;
pub(crate) type IfSources<T> = Optional<T, { SOURCES as usize }>;
pub(crate) type IfTable<T> = Optional<T, { TABLE as usize }>;
pub(crate) type IfLifecycle<T> = Optional<T, { LIFECYCLE as usize }>;
pub(crate) type IfAsync<T> = Optional<T, { ASYNC as usize }>;
pub(crate) type IfFigures<T> = Optional<T, { FIGURES as usize }>;
pub(crate) type IfLiveness<T> = Optional<T, { LIVENESS as usize }>;
pub(crate) type IfHost<T> = Optional<T, { HOST as usize }>;
pub(crate) type IfSimulation<T> = Optional<T, { SIMULATION as usize }>;
pub(crate) type IfDeadlines<T> = Optional<T, { DEADLINES as usize }>;
pub(crate) type IfRecovery<T> = Optional<T, { RECOVERY as usize }>;
pub(crate) type IfAwaitable<T> = Optional<T, { AWAITABLE as usize }>;

/// A `T` if `ON` is 1, and its zero-sized twin if it is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Optional<T, const ON: usize>(pub(crate) [T; ON]);

/// An [`Optional`] that holds `$value` if `$feature` is on, for use inside `const_fn!`.
macro_rules! optional {
    ($feature:expr, $value:expr) => {
        $crate::features::Optional(array![$value; $feature as usize])
    };
}

impl<T, const ON: usize> Optional<T, ON> {
    /// Keeps `value` only if the feature is on.
    #[inline(always)]
    pub(crate) const fn new(value: T) -> Self
    where
        T: Copy,
    {
        Self([value; ON])
    }

    #[inline(always)]
    pub(crate) const fn get(&self) -> Option<&T> {
        self.0.first()
    }

    #[inline(always)]
    pub(crate) const fn get_mut(&mut self) -> Option<&mut T> {
        self.0.first_mut()
    }

    /// The value, or `off` if the feature is.
    #[inline(always)]
    pub(crate) fn or(&self, off: T) -> T
    where
        T: Copy,
    {
        self.get().copied().unwrap_or(off)
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, value: T) {
        if let Some(place) = self.get_mut() {
            *place = value;
        }
    }
}

/// For code that runs only when the feature is on: behind its constant, or its entry points.
impl<T, const ON: usize> Deref for Optional<T, ON> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.get().expect("the feature is on")
    }
}

impl<T, const ON: usize> DerefMut for Optional<T, ON> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.get_mut().expect("the feature is on")
    }
}

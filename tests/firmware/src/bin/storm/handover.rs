//! A place where one actor leaves something for another.

use core::cell::Cell;

use critical_section::Mutex;

pub struct Handover<T>(Mutex<Cell<Option<T>>>);

impl<T> Handover<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Cell::new(None)))
    }

    pub fn swap(&self, next: Option<T>) -> Option<T> {
        critical_section::with(|cs| self.0.borrow(cs).replace(next))
    }

    /// Shows `look` what is there, with interrupts masked.
    #[cfg(feature = "full")]
    pub fn peek<R>(&self, look: impl FnOnce(&T) -> R) -> Option<R> {
        critical_section::with(|cs| {
            let value = self.0.borrow(cs).take();
            let seen = value.as_ref().map(look);
            self.0.borrow(cs).set(value);
            seen
        })
    }
}

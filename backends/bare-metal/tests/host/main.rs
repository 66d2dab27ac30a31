//! The backend on the host, with mock pins and a model of a timer. tests/firmware runs it on
//! boards.

mod clock;
mod counter;
mod hal;
mod punctuality;
mod run;
mod unmasked;

/// Static storage that one test has to itself.
fn keep<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

//! Catching a test's panic with its place in the source, and keeping it from being printed.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::thread;

/// How a run failed.
#[derive(Clone)]
pub(super) struct Failed {
    pub(super) message: String,
    /// That of its panic.
    pub(super) place: Option<String>,
}

impl Failed {
    /// Whether it is the same assertion or panic, though the values may differ.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.place == other.place
    }
}

struct Listener {
    is_quiet: bool,
    /// Not only the last, since a test that has failed can panic again as it is cleaned up.
    heard: Vec<Failed>,
}

thread_local!(static LISTENER: RefCell<Option<Listener>> = const { RefCell::new(None) });

fn wrap_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let is_quiet = LISTENER.try_with(|listener| {
            listener.borrow_mut().as_mut().is_some_and(|listener| {
                let place = info.location().map(ToString::to_string);
                listener.heard.push(Failed { message: message_of(info.payload()), place });
                listener.is_quiet
            })
        });
        if is_quiet != Ok(true) {
            previous(info);
        }
    }));
}

/// Runs `run`, which fails by its error or by a panic.
pub(super) fn catch(is_quiet: bool, run: impl FnOnce() -> Result<(), String>) -> Option<Failed> {
    static WRAPPED: Once = Once::new();

    if !thread::panicking() {
        WRAPPED.call_once(wrap_hook);
    }
    LISTENER.set(Some(Listener { is_quiet, heard: Vec::new() }));
    let outcome = panic::catch_unwind(AssertUnwindSafe(run));
    let heard = LISTENER.take().map_or_else(Vec::new, |listener| listener.heard);
    match outcome {
        Ok(result) => result.err().map(|message| Failed { message, place: None }),
        Err(payload) => {
            let message = message_of(&*payload);
            let heard = heard.into_iter().find(|it| it.message == message);
            heard.or(Some(Failed { message, place: None }))
        }
    }
}

fn message_of(payload: &dyn Any) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message").into()
}

//! Safe code that does its worst: it calls twice, panics, re-enters and forgets.

#[cfg(feature = "lifecycle")]
mod removal;
#[cfg(all(feature = "async", feature = "lifecycle"))]
mod spawners;
#[cfg(feature = "stream")]
mod streams;
#[cfg(feature = "lifecycle")]
mod unwinding;
#[cfg(feature = "async")]
mod wakers;

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use postlude_core::Priority;

use crate::system::{Clock, dispatcher, mailbox, pool, register, run};

/// Whether the library catches a panic that is not its caller's doing.
const CATCHES: bool = cfg!(all(feature = "std", feature = "lifecycle"));

fn panic_silently() -> ! {
    panic::resume_unwind(Box::new(()))
}

fn panics(code: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(code)).is_err()
}

#[test]
fn a_handler_that_polls_its_own_dispatcher_runs_only_the_others() {
    let (runner, calls) = (dispatcher::<0>(Clock::default()), Rc::new(RefCell::new(vec![])));
    let inboxes = [0, 10].map(|base| {
        let (inner, calls) = (runner.clone(), calls.clone());
        let handler = move |number: u8| {
            run(&inner);
            calls.borrow_mut().push(base + number);
        };
        register(&runner, mailbox::<_, 2>(), Priority::Normal, handler).unwrap()
    });
    inboxes.iter().for_each(|inbox| (1..=2).for_each(|number| inbox.post(number).unwrap()));
    run(&runner);
    assert_eq!(*calls.borrow(), [11, 12, 1, 2]);
}

#[test]
fn a_constructor_that_panics_gives_its_slot_back() {
    let inbox = mailbox::<(), 1>();
    let completion = inbox.reserve(0, |_| panic_silently()).unwrap();
    assert_eq!(panics(|| completion.complete(())), !CATCHES);
    assert_eq!(inbox.post(()), Ok(()));
}

#[test]
fn a_value_whose_destructor_panics_gives_its_slot_back() {
    struct Fragile(bool);

    impl Drop for Fragile {
        fn drop(&mut self) {
            if self.0 {
                panic_silently();
            }
        }
    }

    let pool = pool::<_, 1>();
    assert!(panics(|| drop(pool.take(Fragile(true)).unwrap().share())));
    drop(pool.vacancy().unwrap().reuse(|| Fragile(true)));
    assert_eq!(panics(|| drop(pool.take(Fragile(false)))), !CATCHES);
    assert!(panics(|| drop(pool.vacancy().unwrap().reuse(|| panic_silently()))));
    assert!(!pool.vacancy().unwrap().reuse(|| Fragile(false)).0);
}

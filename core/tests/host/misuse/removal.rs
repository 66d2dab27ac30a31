//! Misuse while a handler is on its way out.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use postlude_core::*;

use crate::system::{Clock, dispatcher, mailbox, register, run, shut_down};

#[test]
fn a_platform_that_calls_twice_drops_a_handler_once() {
    struct Twice;

    impl Platform for Twice {
        fn now(&self) -> Instant {
            Instant::ZERO
        }

        fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
            user_code();
            user_code();
            true
        }
    }

    let (runner, state) = (dispatcher::<0>(Twice), Rc::new(()));
    let (spare, owned) = (state.clone(), state.clone());
    let mailbox = mailbox::<_, 1>();
    runner.register(mailbox, move |()| _ = &*owned).unwrap();
    shut_down(&runner);
    assert_eq!(Rc::strong_count(&spare), 2);
}

#[test]
fn calls_are_contained_beside_a_dispatcher_whose_platform_wraps_none() {
    thread_local!(static DEPTH: Cell<u8> = const { Cell::new(0) });

    struct Counting;

    impl Platform for Counting {
        fn now(&self) -> Instant {
            Instant::ZERO
        }

        fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
            DEPTH.set(DEPTH.get() + 1);
            user_code();
            DEPTH.set(DEPTH.get() - 1);
            true
        }
    }

    let (wrapped, plain) = (dispatcher::<0>(Counting), dispatcher::<0>(Clock::default()));
    for (runner, depth) in [(wrapped, 1), (plain, 0)] {
        let seen = Rc::new(Cell::new(None));
        let noted = seen.clone();
        let note = move |()| noted.set(Some(DEPTH.get()));
        register(&runner, mailbox::<_, 1>(), Priority::Normal, note).unwrap().post(()).unwrap();
        run(&runner);
        assert_eq!(seen.get(), Some(depth));
        shut_down(&runner);
    }
}

#[test]
fn a_handler_that_polls_its_own_dispatcher_is_neither_re_entered_nor_dropped() {
    let (runner, calls) = (dispatcher::<0>(Clock::default()), Rc::new(Cell::new(0)));
    let (inner, counted) = (runner.clone(), calls.clone());
    let handler = with_context(move |(), cx| {
        counted.set(counted.get() + 1);
        run(&inner);
        cx.registration().remove(Removal::Discard).unwrap();
        run(&inner);
        assert_eq!((counted.get(), Rc::strong_count(&counted)), (1, 2));
    });
    let inbox = register(&runner, mailbox::<_, 2>(), Priority::Normal, handler).unwrap();
    (0..2).for_each(|_| inbox.post(()).unwrap());
    run(&runner);
    assert_eq!((calls.get(), Rc::strong_count(&calls), inbox.figures().discarded), (1, 1, 1));
}

#[test]
fn a_destructor_may_use_the_mailbox_that_is_dropping_it() {
    struct Meddler(Address<Option<Meddler>>);

    impl Drop for Meddler {
        fn drop(&mut self) {
            assert_eq!(self.0.post(None).unwrap_err().reason, Refusal::Removed);
        }
    }

    let runner = dispatcher::<0>(Clock::default());
    let mailbox = mailbox::<_, 2>();
    let state = Meddler(mailbox.clone());
    let inbox = runner.register(mailbox, move |_| _ = state.0.id()).unwrap();
    inbox.post(Some(Meddler(inbox.address()))).unwrap();
    inbox.remove(Removal::Discard).unwrap();
    run(&runner);
    assert_eq!(inbox.figures().refused, 2);
}

#[test]
fn a_shutdown_does_not_keep_for_last_a_handler_whose_drain_has_finished() {
    struct Named(&'static str, Rc<RefCell<Vec<&'static str>>>);

    impl Drop for Named {
        fn drop(&mut self) {
            self.1.borrow_mut().push(self.0);
        }
    }

    let (runner, dropped) = (dispatcher::<0>(Clock::default()), Rc::default());
    let [_, drained] = ["kept", "drained"].map(|name| {
        let state = Box::new(Named(name, Rc::clone(&dropped)));
        runner.register(mailbox::<_, 1>(), move |()| _ = &state).unwrap()
    });
    drained.remove(Removal::Drain(Duration::from_secs(1))).unwrap();
    shut_down(&runner);
    assert_eq!(*dropped.borrow(), ["drained", "kept"]);
}

//! Handlers that stay in static storage.

use std::cell::RefCell;
use std::rc::Rc;

use postlude_core::*;

use crate::system::{Clock, dispatcher, mailbox, run};

#[test]
fn a_handler_by_reference_may_be_large_and_not_send() {
    struct Histogram {
        counts: [u32; 256],
        seen: Rc<RefCell<Vec<u32>>>,
    }

    impl Handler<u8> for Histogram {
        fn handle(&mut self, byte: u8, _: &Context<'_, u8>) {
            self.counts[usize::from(byte)] += 1;
            self.seen.borrow_mut().push(self.counts[usize::from(byte)]);
        }
    }

    let (runner, seen) = (dispatcher::<0>(Clock::default()), Rc::default());
    let state = Box::leak(Box::new(Histogram { counts: [0; 256], seen: Rc::clone(&seen) }));
    let inbox = runner.register(mailbox::<u8, 4>(), by_ref(state)).unwrap();
    [7, 7, 9, 7].into_iter().for_each(|byte| inbox.post(byte).unwrap());
    run(&runner);
    assert_eq!(*seen.borrow(), [1, 2, 1, 3]);
}

//! What is heard as a handler leaves, and in which order.

use super::*;

#[test]
fn a_monitor_that_comes_late_hears_why_until_the_mailbox_has_another_handler() {
    let (bench, other, heard) = (Bench::new::<2>(), Bench::new::<0>(), Rc::new(RefCell::new(None)));
    let noted = heard.clone();
    let note = move |reason| *noted.borrow_mut() = Some(reason);
    let watcher = register(&bench.runner, mailbox::<_, 1>(), "watcher", note).unwrap();
    let gone = other.serve(Priority::Normal, ms(0));
    let reason = || {
        let _monitor = watcher.monitor(&gone, 0, |gone| gone.reason).unwrap();
        bench.run();
        heard.take()
    };
    crate::system::shut_down(&other.runner);
    assert_eq!(reason(), Some(Refusal::ShuttingDown));

    let third = Bench::new::<0>();
    register(&third.runner, gone.address(), "next", drop).unwrap();
    assert_eq!(reason(), Some(Refusal::Removed));
}

#[test]
fn the_stop_does_not_wait_for_what_reaches_a_second_mailbox_during_shutdown() {
    const START: u64 = 100;
    const STOP: u64 = 101;

    /// Answers each number up to 4 by posting the next to its second mailbox.
    struct Counter<F>(Address<u64>, F);

    impl<F: Fn(u64)> Handler<u64> for Counter<F> {
        fn life_events(&self) -> Option<fn(LifeEvent) -> u64> {
            Some(|event| if event == LifeEvent::Start { START } else { STOP })
        }

        fn handle(&mut self, number: u64, _: &Context<'_, u64>) {
            self.1(number);
            if number < 4 {
                self.0.post(number + 1).unwrap();
            }
        }
    }

    let (bench, second) = (Bench::new::<1>(), mailbox::<u64, 4>());
    bench.runner.set_turn(1.try_into().unwrap());
    let counter = Counter(second.clone(), bench.handler(ms(0)));
    let first = register(&bench.runner, mailbox::<_, 1>(), "counter", counter).unwrap();
    first.add_mailbox(second, |number| number).unwrap().post(1).unwrap();
    bench.runner.request_shutdown(ms(1));
    assert_eq!(bench.run(), [START, 1, STOP, 2, 3, 4]);
}

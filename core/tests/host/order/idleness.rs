//! A due timer is work, whether or not a pass has noticed it.

use super::*;

/// The ways in which a timer comes to be due with no pass in between.
const MAKE_DUE: [fn(&Bench, &Address<u64>) -> Timer; 5] = [
    |_, inbox| inbox.after(ms(0), 1, |tick| tick.key).unwrap(),
    |bench, inbox| later(bench, inbox.after(ms(5), 1, |tick| tick.key).unwrap()),
    |bench, inbox| later(bench, inbox.every(ms(5), 1, |tick| tick.key).unwrap()),
    |_, inbox| flushed(inbox.after(ms(5), 1, |tick| tick.key).unwrap()),
    |_, inbox| flushed(inbox.every(ms(5), 1, |tick| tick.key).unwrap()),
];

fn later(bench: &Bench, timer: Timer) -> Timer {
    assert!(bench.runner.is_idle(), "a timer that is not due is not work");
    bench.clock.spend(ms(5));
    timer
}

fn flushed(timer: Timer) -> Timer {
    assert_eq!(timer.reset(ms(0)), Race::Won);
    timer
}

#[test]
fn a_dispatcher_is_not_idle_while_a_timer_is_due() {
    for (way, make_due) in MAKE_DUE.into_iter().enumerate() {
        let bench = Bench::new::<1>();
        make_due(&bench, &bench.serve(Priority::Normal, ms(0)));
        assert!(!bench.runner.is_idle(), "way {way}");
        assert_eq!(bench.run(), [1]);
        assert!(bench.runner.is_idle(), "way {way}");
    }
}

#[test]
fn a_pass_delivers_a_timer_that_fell_due_in_what_would_have_been_its_last_call() {
    let bench = Bench::new::<1>();
    let inbox = bench.serve(Priority::Normal, ms(5));
    inbox.after(ms(5), 2, |tick| tick.key).unwrap();
    inbox.post(1).unwrap();
    assert_eq!((bench.runner.poll(), bench.log.take()), (Status::Idle, vec![1, 2]));
}

#[test]
fn a_due_timer_at_a_held_handler_is_work_until_it_is_cancelled() {
    for (way, make_due) in MAKE_DUE.into_iter().enumerate() {
        let bench = Bench::new::<1>();
        let inbox = bench.serve(Priority::Normal, ms(0));
        let (_hold, timer) = (inbox.hold().unwrap(), make_due(&bench, &inbox));
        assert!(bench.run().is_empty() && !bench.runner.is_idle(), "way {way}");
        assert_eq!(timer.cancel(), Race::Won);
        assert!(bench.runner.is_idle(), "way {way}");
    }
}

#[test]
#[cfg(feature = "async")]
fn a_wait_for_idleness_ends_when_a_due_timer_is_delivered_cancelled_or_put_off() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::task::{self, Wake, Waker};

    struct Woken(AtomicBool);

    impl Wake for Woken {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    for (way, make_due) in MAKE_DUE.into_iter().enumerate() {
        for ending in ["delivered", "cancelled", "put off"] {
            let (bench, woken) = (Bench::new::<1>(), Arc::new(Woken(AtomicBool::new(false))));
            let timer = make_due(&bench, &bench.serve(Priority::Normal, ms(0)));
            let (mut idle, waker) = (Box::pin(bench.runner.idle()), Waker::from(woken.clone()));
            let mut poll = || idle.as_mut().poll(&mut task::Context::from_waker(&waker));
            assert!(poll().is_pending(), "way {way}");
            match ending {
                "cancelled" => assert_eq!(timer.cancel(), Race::Won),
                "put off" => assert_eq!(timer.reset(ms(5)), Race::Won),
                _ => {}
            }
            assert_eq!(bench.run().len(), usize::from(ending == "delivered"));
            assert!(woken.0.load(Relaxed) && poll().is_ready(), "way {way}, {ending}");
        }
    }
}

//! Who gets a mailbox's slots.

use super::*;

#[test]
fn a_static_mailbox_keeps_its_order_whatever_its_capacity() {
    fn go_round<const N: usize>() {
        let (bench, inbox) = (Bench::new::<0>(), crate::system::keep(Mailbox::<u64, N>::new()));
        register(&bench.runner, inbox.address(), Priority::Normal, bench.handler(ms(0))).unwrap();
        for number in 0..20 {
            assert!(number < N as u64 || bench.runner.step());
            inbox.post(number).unwrap();
        }
        assert_eq!(bench.run(), Vec::from_iter(0..20), "with {N} slots");
    }

    [go_round::<1>, go_round::<3>, go_round::<4>, go_round::<6>].into_iter().for_each(|go| go());
}

#[test]
fn a_permit_and_a_scheduler_describe_themselves() {
    let bench = Bench::new::<0>();
    let inbox = bench.serve(Priority::Normal, ms(0));
    let permit = inbox.permit().unwrap();
    assert_eq!(format!("{permit:?}"), format!("Permit(Address({:#x}))", inbox.id()));
    permit.post(1);
    assert_eq!(format!("{:?}", *bench.runner), "Scheduler { has_work: true, .. }");
    bench.run();
}

/// A host sets slots aside ahead of a stream of reservations, up to the mailbox's peak.
#[cfg(all(feature = "lifecycle", feature = "async"))]
mod many_reservations {
    use super::*;

    fn reserve(inbox: &Address<u64>, count: usize) -> Vec<Permit<u64>> {
        (0..count).map(|_| inbox.permit().unwrap()).collect()
    }

    #[test]
    fn are_counted_exactly_and_leave_the_other_slots_free() {
        let bench = Bench::new::<0>();
        let inbox = bench.serve(Priority::Normal, ms(0));
        drop(reserve(&inbox, 64));
        for count in 0..=64 {
            let permits = reserve(&inbox, count);
            assert_eq!(inbox.figures().reserved, count);
            assert_eq!((0..).take_while(|&number| inbox.post(number).is_ok()).count(), 64 - count);
            drop(permits);
            assert_eq!((bench.run().len(), bench.runner.is_idle()), (64 - count, true));
        }
    }

    #[test]
    #[cfg(feature = "figures")]
    fn set_an_exact_peak() {
        for peak in 1..40 {
            let bench = Bench::new::<0>();
            let inbox = bench.serve(Priority::Normal, ms(0));
            drop(reserve(&inbox, peak));
            (0..3).for_each(|number| inbox.post(number).unwrap());
            let _permits = reserve(&inbox, peak);
            assert_eq!(inbox.figures().peak, peak + 3);
        }
    }

    #[test]
    fn by_a_handler_let_no_outsider_in_during_shutdown() {
        for count in 1..20 {
            let (bench, kept) = (Bench::new::<0>(), Rc::new(RefCell::new(Vec::new())));
            let inbox = bench.serve(Priority::Normal, ms(0));
            drop(reserve(&inbox, 64));
            let (address, permits) = (inbox.address(), kept.clone());
            let asker = move |()| *permits.borrow_mut() = reserve(&address, count);
            register(&bench.runner, mailbox::<_, 1>(), "asker", asker).unwrap().post(()).unwrap();
            bench.runner.request_shutdown(ms(1));
            bench.run();
            assert_eq!(kept.borrow().len(), count);
            assert_eq!(inbox.permit().err(), Some(Refusal::ShuttingDown));
        }
    }

    #[test]
    fn for_a_handler_that_has_gone_keep_its_successor_from_nothing() {
        let bench = Bench::new::<0>();
        let inbox = bench.serve(Priority::Normal, ms(0));
        let _late = reserve(&inbox, 16);
        inbox.remove(Removal::Discard).unwrap();
        bench.run();
        register(&bench.runner, inbox.address(), Priority::Normal, drop).unwrap();
        for count in [48, 1, 5] {
            drop(reserve(&inbox, count));
            assert!(bench.runner.is_idle(), "after {count}");
        }
    }
}

/// On a host, a waiter that has lost a slot has the next kept for it.
#[cfg(feature = "host")]
mod waiters_that_have_lost {
    use std::pin::Pin;
    use std::task::{self, Poll, Waker};

    use super::*;

    type Waiter<'a> = Pin<Box<dyn Future<Output = Result<Permit<u64>, Refusal>> + 'a>>;

    fn poll(waiter: &mut Waiter) -> Poll<Result<Permit<u64>, Refusal>> {
        waiter.as_mut().poll(&mut task::Context::from_waker(Waker::noop()))
    }

    /// Two waiters each lose a slot to a poster, and then all 64 come free.
    fn lose<'a>(bench: &Bench, inbox: &'a Address<u64>) -> [Waiter<'a>; 2] {
        assert_eq!(fill(inbox), 64);
        let mut waiters = [(); 2].map(|()| Box::pin(inbox.room()) as Waiter);
        assert!(waiters.iter_mut().all(|waiter| poll(waiter).is_pending()));
        bench.run();
        assert_eq!(fill(inbox), 64, "nothing is kept for one that has not lost");
        assert!(waiters.iter_mut().all(|waiter| poll(waiter).is_pending()));
        bench.run();
        waiters
    }

    fn fill(inbox: &Address<u64>) -> usize {
        (0..).take_while(|&number| inbox.post(number).is_ok()).count()
    }

    #[test]
    fn get_a_slot_each_that_is_refused_to_others_and_is_in_no_figure() {
        let bench = Bench::new::<0>();
        let inbox = bench.serve(Priority::Normal, ms(0));
        let waiters = lose(&bench, &inbox);
        assert_eq!((fill(&inbox), inbox.permit().err()), (62, Some(Refusal::Full)));
        assert_eq!((inbox.figures().reserved, inbox.figures().peak), (0, 64));
        for mut waiter in waiters {
            let Poll::Ready(Ok(permit)) = poll(&mut waiter) else { panic!("it lost again") };
            permit.post(0);
            assert_eq!(fill(&inbox), 0);
        }
        assert_eq!((bench.run().len(), fill(&inbox)), (64, 64));
    }

    #[test]
    fn free_their_slots_if_they_give_up() {
        let bench = Bench::new::<0>();
        let inbox = bench.serve(Priority::Normal, ms(0));
        let waiters = lose(&bench, &inbox);
        assert_eq!(fill(&inbox), 62);
        for waiter in waiters {
            drop(waiter);
            assert_eq!(fill(&inbox), 1);
        }
    }

    #[test]
    fn keep_no_slot_from_handlers_during_shutdown() {
        let (bench, posted) = (Bench::new::<0>(), Rc::new(RefCell::new(0)));
        let inbox = bench.serve(Priority::Normal, ms(0));
        let _waiters = lose(&bench, &inbox);
        let (address, count) = (inbox.address(), posted.clone());
        let filler = move |()| *count.borrow_mut() = fill(&address);
        register(&bench.runner, mailbox::<_, 1>(), "filler", filler).unwrap().post(()).unwrap();
        bench.runner.request_shutdown(ms(1));
        assert_eq!((bench.run().len(), posted.take()), (64, 64));
    }
}

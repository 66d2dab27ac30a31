//! Waiting for room beside those who never wait, and who always get to a free slot first.

use std::cell::RefCell;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use postlude::{Address, Permit, PoolHandle, Refusal, Registration, Removal, Sim, Vacancy};

use crate::task::Task;
use crate::{LIMIT, Outcome};

/// The slots of a mailbox or of a pool.
trait Slots {
    type Slot;

    fn with_capacity(capacity: usize) -> Self;
    fn room(&self) -> impl Future<Output = Self::Slot>;
    /// Keeps a slot that was waited for in use, until `free` is called.
    fn occupy(&self, slot: Self::Slot);
    /// Occupies a slot if that takes no wait.
    fn grab(&self) -> bool;
    /// Frees every slot that is occupied.
    fn free(&self);
    fn used(&self) -> usize;
}

struct InMailbox(Sim, Registration<()>);

impl Slots for InMailbox {
    type Slot = Permit<()>;

    fn with_capacity(capacity: usize) -> Self {
        let sim = Sim::new();
        let inbox = sim.register(capacity, |()| {}).unwrap();
        Self(sim, inbox)
    }

    async fn room(&self) -> Permit<()> {
        self.1.room().await.unwrap()
    }

    fn occupy(&self, permit: Permit<()>) {
        permit.post(());
    }

    fn grab(&self) -> bool {
        self.1.post(()).is_ok()
    }

    fn free(&self) {
        self.0.run_until_idle();
    }

    fn used(&self) -> usize {
        self.1.figures().depth + self.1.figures().reserved
    }
}

struct InPool(PoolHandle<()>, RefCell<Vec<Vacancy<()>>>);

impl Slots for InPool {
    type Slot = Vacancy<()>;

    fn with_capacity(capacity: usize) -> Self {
        Self(postlude::pool(capacity).unwrap(), RefCell::default())
    }

    async fn room(&self) -> Vacancy<()> {
        self.0.room().await
    }

    fn occupy(&self, vacancy: Vacancy<()>) {
        self.1.borrow_mut().push(vacancy);
    }

    fn grab(&self) -> bool {
        self.0.vacancy().map(|vacancy| self.occupy(vacancy)).is_ok()
    }

    fn free(&self) {
        drop(self.1.take());
    }

    fn used(&self) -> usize {
        self.0.figures().depth
    }
}

fn grab_all(slots: &impl Slots) -> usize {
    std::iter::from_fn(|| slots.grab().then_some(())).count()
}

/// A waiter that was woken for a slot, found it gone, and sleeps again. Every slot is occupied.
fn loser<S: Slots>(slots: &S) -> Task<'_, S::Slot> {
    grab_all(slots);
    let mut waiter = Task::new(slots.room());
    assert!(waiter.settle().is_none());
    slots.free();
    assert!(waiter.is_woken() && grab_all(slots) > 0 && waiter.settle().is_none());
    waiter
}

/// Runs each test on a mailbox and on a pool.
macro_rules! on_both {
    ($(fn $name:ident<$slots:ident>() $body:block)*) => {$(
        #[test]
        fn $name() {
            fn run<$slots: Slots>() $body
            run::<InMailbox>();
            run::<InPool>();
        }
    )*};
}

on_both! {
    fn a_waiter_that_lost_one_slot_gets_the_next<S>() {
        for capacity in 1..4 {
            let slots = S::with_capacity(capacity);
            let mut waiter = loser(&slots);
            slots.free();
            assert_eq!(slots.used(), 0, "a claim shows in no figure");
            assert_eq!(grab_all(&slots), capacity - 1);
            slots.occupy(waiter.settle().unwrap());
            slots.free();
            assert_eq!(grab_all(&slots), capacity);
        }
    }

    fn a_waiter_that_has_lost_no_race_keeps_no_slot_from_anyone<S>() {
        let slots = S::with_capacity(1);
        grab_all(&slots);
        let mut waiter = Task::new(slots.room());
        for _ in 0..3 {
            assert!(waiter.poll().is_none());
        }
        for _ in 0..3 {
            slots.free();
            assert!(slots.grab());
        }
    }

    fn a_dropped_claim_passes_its_slot_to_the_next_waiter<S>() {
        let slots = S::with_capacity(1);
        let first = loser(&slots);
        slots.free();
        let mut second = Task::new(slots.room());
        assert!(second.settle().is_none());
        first.cancel();
        assert!(second.settle().is_some());
        assert!(slots.grab());
    }

    fn waiters_and_those_who_never_wait_each_get_a_share<S>() {
        for (capacity, newest_first) in [(1, false), (1, true), (3, false), (3, true), (8, true)] {
            let slots = S::with_capacity(capacity);
            let mut waiters = [(); 8].map(|()| (Task::new(slots.room()), 0));
            let mut grabbed = 0;
            for _ in 0..300 {
                grabbed += grab_all(&slots);
                for (waiter, served) in &mut waiters {
                    while let Some(slot) = waiter.settle() {
                        slots.occupy(slot);
                        (*waiter, *served) = (Task::new(slots.room()), *served + 1);
                    }
                }
                if newest_first {
                    waiters.reverse();
                }
                slots.free();
            }
            let (total, served) = (300 * capacity, waiters.map(|(_, served)| served));
            assert!(served.iter().all(|&served| served >= total / 20), "{served:?} of {total}");
            assert!(grabbed >= total / 4, "{grabbed} of {total}");
        }
    }

    fn nobody_sleeps_beside_a_free_slot_whoever_has_a_claim<S>() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let capacity = random.usize(1..4);
            let slots = S::with_capacity(capacity);
            let mut waiters = Vec::new();
            for _ in 0..300 {
                let place = random.usize(..waiters.len().max(1));
                match random.u8(..12) {
                    0..=1 => waiters.push(Task::new(slots.room())),
                    2 if !waiters.is_empty() => waiters.swap_remove(place).cancel(),
                    3..=7 if !waiters.is_empty() => {
                        if let Some(slot) = waiters[place].poll() {
                            slots.occupy(slot);
                            waiters.swap_remove(place).cancel();
                        }
                    }
                    8..=9 => _ = slots.grab(),
                    _ => slots.free(),
                }
                let awake = waiters.iter().filter(|waiter| waiter.is_woken()).count();
                let free = capacity - slots.used();
                assert!(awake >= free.min(waiters.len()), "seed {seed}: a wake-up was lost");
            }
            waiters.into_iter().for_each(Task::cancel);
            slots.free();
            assert_eq!(grab_all(&slots), capacity, "seed {seed}: a claim was left behind");
        }
    }
}

#[test]
fn a_claim_holds_up_neither_idleness_nor_a_handlers_post_during_shutdown() -> Outcome {
    let slots = InMailbox::with_capacity(1);
    let (InMailbox(sim, inbox), _never_polled_again) = (&slots, loser(&slots));
    slots.free();
    assert_eq!(pin!(sim.idle()).poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(()));
    assert_eq!((slots.grab(), inbox.figures().peak), (false, 1));

    let next = inbox.address();
    sim.register(1, move |()| next.post(()).unwrap())?.post(())?;
    let report = sim.shutdown(LIMIT);
    assert!(report.is_clean() && report.totals.handled == 4, "{report}");
    Ok(())
}

#[test]
fn a_claim_ends_with_the_refusal_that_ends_its_wait() -> Outcome {
    let (sim, inbox): (_, Address<()>) = (Sim::new(), postlude::mailbox(1)?);
    let first = sim.register(inbox.clone(), |()| {})?;
    inbox.post(())?;
    let mut waiter = Task::new(inbox.room());
    assert!(waiter.settle().is_none());
    sim.run_until_idle();
    inbox.post(())?;
    assert!(waiter.settle().is_none());

    first.remove(Removal::Drain(Duration::MAX))?;
    assert_eq!(waiter.settle().and_then(Result::err), Some(Refusal::Removed));
    sim.run_until_idle();
    sim.register(inbox.clone(), |()| {})?.post(())?;
    Ok(())
}

#[test]
fn a_claim_that_outlived_a_handler_passes_its_slot_on_too() -> Outcome {
    let slots = InMailbox::with_capacity(1);
    let (InMailbox(sim, inbox), first) = (&slots, loser(&slots));
    inbox.remove(Removal::Discard)?;
    sim.run_until_idle();
    sim.register(inbox.address(), |()| {})?;
    let mut second = Task::new(slots.room());
    assert!(second.settle().is_none());
    first.cancel();
    assert!(second.settle().is_some());
    Ok(())
}

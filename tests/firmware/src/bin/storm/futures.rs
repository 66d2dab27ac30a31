//! Futures that sleep and then wait for a bell. Any actor may spawn one, ring its bell or cancel it.

use core::future::poll_fn;
use core::task::{Poll, Waker};
use core::time::Duration;

use portable_atomic::{AtomicBool, Ordering::SeqCst};
use postlude::{AsyncDelay, Done, Failure, Futures, Platform, Priority, Race, Spawned, Status};
use postlude_firmware_tests::{Total, println};

use crate::handover::Handover;
use crate::tally::{self, Tally};
use crate::timers::CLOCK;
use crate::work::{MAIN, Tracked};
use crate::{Actor, paths};

/// One for each bell, and one for a future that has let go of its bell and is being dropped.
const PLACES: usize = 3;
const BYTES: usize = 96;
pub type Spawner = postlude::Spawner<BYTES>;

static FUTURES: Futures<PLACES, BYTES> = Futures::new();
static SPAWNER: Handover<Spawner> = Handover::new();
static BELLS: [Bell; 2] = [const { Bell::new() }; 2];

static SPAWNED: Total = Total::new();
static CANCELS: Total = Total::new();
static FINISHED: Total = Total::new();
static CANCELLED: Total = Total::new();

/// It has one future at a time. Its waker and handle go stale, and are used all the same.
struct Bell {
    is_taken: AtomicBool,
    is_awaited: AtomicBool,
    has_rung: AtomicBool,
    waker: Handover<Waker>,
    spawned: Handover<Spawned>,
}

/// A future's hold on its bell.
struct Claim(&'static Bell, #[expect(dead_code, reason = "its destructor counts")] Tracked);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.is_awaited.store(false, SeqCst);
        self.0.has_rung.store(false, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

async fn sleep_and_listen(claim: Claim, delay: AsyncDelay, nanos: u32) {
    let earliest = CLOCK.now() + Duration::new(0, nanos);
    delay.sleep(Duration::new(0, nanos)).await;
    assert!(earliest <= CLOCK.now(), "a delay was early");
    claim.0.is_awaited.store(true, SeqCst);
    poll_fn(|cx| {
        claim.0.waker.swap(Some(cx.waker().clone()));
        if claim.0.has_rung.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

fn hear(done: Done<()>) -> Tally {
    assert!(matches!(done.result, Ok(()) | Err(Failure::Cancelled)));
    Tally(if done.result.is_ok() { &FINISHED } else { &CANCELLED }, 1)
}

impl Bell {
    const fn new() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            is_awaited: AtomicBool::new(false),
            has_rung: AtomicBool::new(false),
            waker: Handover::new(),
            spawned: Handover::new(),
        }
    }

    fn spawn(&'static self, actor: Actor) {
        let (claim, spawner) = (Claim(self, Tracked::new()), SPAWNER.peek(Clone::clone).unwrap());
        let Ok(completion) = tally::on_level().reserve(0, hear) else { return };
        let future = sleep_and_listen(claim, spawner.delay().unwrap(), actor.random() << 4);
        self.spawned.swap(Some(paths::spawn(&spawner, future, completion)));
        SPAWNED.bump();
    }

    fn ring(&self) {
        self.has_rung.store(true, SeqCst);
        self.waker.peek(Waker::clone).into_iter().for_each(paths::wake);
    }

    fn cancel(&self) {
        let spawned = self.spawned.peek(Spawned::clone);
        if spawned.is_some_and(|it| paths::cancel_future(&it) == Race::Won) {
            CANCELS.bump();
        }
    }
}

pub fn set_up() {
    let spawner = MAIN.runner().spawner(&FUTURES, Priority::Normal).unwrap();
    // A place is made when it is first used. No storm could interrupt all of that, so it is done here.
    for _ in 0..PLACES {
        spawner.spawn(async {}, tally::on_main().reserve(0, hear).unwrap()).unwrap();
        SPAWNED.bump();
    }
    while MAIN.poll() == Status::Busy {}
    SPAWNER.swap(Some(spawner));
}

pub fn act(actor: Actor) {
    let bell = &BELLS[actor.random() as usize % BELLS.len()];
    if actor.random().is_multiple_of(3) {
        bell.cancel()
    } else {
        bell.ring()
    }
    if !bell.is_taken.swap(true, SeqCst) {
        bell.spawn(actor);
    }
}

/// For when no actor is in the middle of a call. The next wake would hide one that was lost.
pub fn assert_no_wake_was_lost() {
    critical_section::with(|_| {
        let is_due = |it: &Bell| it.is_awaited.load(SeqCst) && it.has_rung.load(SeqCst);
        assert!(!BELLS.iter().any(is_due) || MAIN.has_work(), "a future slept through its bell");
    });
}

pub fn finish() {
    BELLS.iter().for_each(Bell::ring);
}

pub fn check_totals() {
    let [spawned, finished, cancelled] = [&SPAWNED, &FINISHED, &CANCELLED].map(Total::get);
    assert_eq!((spawned, CANCELS.get()), (finished + cancelled, cancelled));
    assert!(finished > 0 && cancelled > 0);
    println!("storm: {finished} futures finished, and {cancelled} were cancelled");
}

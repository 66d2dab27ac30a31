//! A static dispatcher and an alarm, as on a board, for the methods that a `Runtime` never calls.
//!
//! One thread plays a script twice, and the second time those methods panic. Nothing may differ.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc;
use std::time::Duration;

use fastrand::Rng;
use postlude::backend::AlarmClock;
use postlude::{Dispatcher, Instant, Mailbox, Platform, StaticTimer, Status, with_context};

use crate::faults::Site;
use crate::round::LONG;

const TICK: u8 = 0;
const STEPS: usize = 100;

#[derive(Default)]
struct Board {
    panics: bool,
    nanos: AtomicU64,
    rings_at: AtomicU64,
    is_woken: AtomicBool,
}

impl Board {
    fn stumble(&self, site: Site) {
        if self.panics {
            site.stumble(2);
        }
    }
}

impl Platform for Board {
    fn now(&self) -> Instant {
        Instant::from_nanos(self.nanos.load(Relaxed))
    }

    fn wake(&self) {
        self.is_woken.store(true, Relaxed);
    }

    fn contain(&self, user_code: &mut dyn FnMut()) -> bool {
        self.stumble(Site::Contain);
        user_code();
        self.stumble(Site::Contain);
        true
    }

    fn is_inside(&self) -> bool {
        self.stumble(Site::IsInside);
        true
    }
}

impl AlarmClock for Board {
    fn wake_by(&self, deadline: Instant) {
        self.stumble(Site::WakeBy);
        self.rings_at.fetch_min(deadline.as_nanos(), Relaxed);
    }
}

fn keep<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// Returns each message that was handled, and when.
pub fn play(seed: u64, panics: bool) -> Vec<(Instant, u8)> {
    let (mut rng, board) = (Rng::with_seed(seed), keep(Board { panics, ..Board::default() }));
    let (dispatcher, inbox) = (keep(Dispatcher::<0>::new()), keep(Mailbox::<u8, 4>::new()));
    let timer = keep(StaticTimer::with_alarm(board, inbox, |_| TICK));
    let (log, heard) = mpsc::channel();
    let log = keep(log);
    let count_down = with_context(move |number: u8, cx| {
        log.send((board.now(), number)).unwrap();
        if number > 1 {
            cx.post(number - 1).unwrap();
        }
    });
    dispatcher.attach(board).unwrap();
    dispatcher.register(inbox, count_down).unwrap();

    // It runs only when woken, and the alarm rings only when asked, so a lost call shows.
    let mut status = dispatcher.prepare_to_sleep();
    let mut run_if_woken = || {
        if board.is_woken.swap(false, Relaxed) {
            status = Status::Busy;
        }
        while status == Status::Busy {
            while dispatcher.poll() == Status::Busy {}
            status = dispatcher.prepare_to_sleep();
        }
    };
    for _ in 0..STEPS {
        let nanos = rng.u64(1..9);
        match rng.u8(..4) {
            0 => inbox.post(rng.u8(1..4)).unwrap(),
            1 => _ = timer.after(Duration::from_nanos(nanos)),
            _ => _ = board.nanos.fetch_add(nanos, Relaxed),
        }
        if board.rings_at.load(Relaxed) <= board.now().as_nanos() {
            board.rings_at.store(postlude::backend::expire(timer, board.now()).as_nanos(), Relaxed);
        }
        run_if_woken();
    }
    // Its handler posts on during shutdown, and the platform is then asked who that is.
    inbox.post(4).unwrap();
    dispatcher.request_shutdown(LONG);
    run_if_woken();
    assert_eq!((status, dispatcher.figures().panicked), (Status::Stopped, 0));
    heard.try_iter().collect()
}

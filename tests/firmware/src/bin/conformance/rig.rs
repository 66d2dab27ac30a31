//! The conformance suite, on the board's clock and the backend's idle step.
//!
//! It is too large for a micro:bit's flash, so each of two programs links and runs half.

use core::cell::Cell;
use core::mem::MaybeUninit;
use core::time::Duration;

use postlude::bare_metal::{Clock, Idle};
use postlude::{
    Address, ConcurrentHandler, Dispatcher, Handler, Instant, Options, Platform, Refused,
    Registration, Runner, Scheduler, SetupError, Status,
};
use postlude_boards::{Interrupt, Timer, enable, on_interrupt, wfi};
use postlude_conformance::{Case, Need, Rig, cases};
use postlude_firmware_tests::{pass, println};

const PATIENCE: Duration = Duration::from_secs(60);
/// A case may wait for a time that is no timer's deadline.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

static CLOCK: Clock<Timer> = Clock::new(Timer);

// The interrupt ends the sleep, and each pass looks at the clock by itself.
on_interrupt!(Alarm, || CLOCK.on_alarm(&[]));

/// Storage that each case uses afresh, since 16 KiB would not hold all their statics.
struct Arena {
    used: Cell<usize>,
}

static mut ROOM: MaybeUninit<[u64; 704]> = MaybeUninit::uninit();

impl Arena {
    /// # Safety
    ///
    /// Nothing that an earlier arena kept is used again.
    unsafe fn new() -> Self {
        Self { used: Cell::new(0) }
    }

    fn keep<T>(&self, value: T) -> &'static T {
        const { assert!(align_of::<T>() <= align_of::<u64>()) };
        let start = self.used.get().next_multiple_of(align_of::<T>());
        self.used.set(start + size_of::<T>());
        assert!(self.used.get() <= size_of::<[u64; 704]>(), "the arena is full");
        // SAFETY: the place is in bounds and aligned, and this arena gives it out once.
        unsafe {
            let place = (&raw mut ROOM).byte_add(start).cast::<T>();
            place.write(value);
            &*place
        }
    }
}

struct Firmware {
    arena: Arena,
    runner: Runner,
}

impl Rig for Firmware {
    fn scheduler(&self) -> &Scheduler {
        &self.runner
    }

    fn register_with<M, H: Handler<M> + Send + 'static>(
        &self,
        mailbox: Address<M>,
        options: Options,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>> {
        self.runner.register_with(mailbox, options, handler)
    }

    fn register_concurrent<M, H: ConcurrentHandler<M> + Send + 'static>(
        &self,
        mailbox: Address<M>,
        options: Options,
        handler: H,
    ) -> Result<Registration<M>, Refused<H, SetupError>> {
        self.runner.register_concurrent(mailbox, options, handler)
    }

    fn send_runner(&self) -> Option<&Runner> {
        Some(&self.runner)
    }

    fn run_until(&self, done: &mut dyn FnMut() -> bool) {
        let limit: Instant = CLOCK.now() + PATIENCE;
        let mut status = Status::Busy;
        while !done() {
            assert!(CLOCK.now() < limit, "the case waited in vain");
            if status != Status::Busy {
                CLOCK.wake_by(CLOCK.now() + LONGEST_SLEEP);
                CLOCK.idle(wfi).idle(&self.runner);
            }
            status = self.runner.poll();
        }
    }

    fn keep<T: Sync + 'static>(&self, value: T) -> &'static T {
        self.arena.keep(value)
    }
}

const CASES: &[Case<Firmware>] = cases();
const HALF: usize = CASES.len().div_ceil(2);

/// One half of the cases, less those that need unwinding: here a panic ends the program.
const fn half(which: usize) -> [Option<fn(&Firmware)>; HALF] {
    let (mut half, mut index) = ([None; HALF], 0);
    while index < CASES.len() {
        if index / HALF == which && !matches!(CASES[index].need, Some(Need::Unwinding)) {
            half[index % HALF] = Some(CASES[index].run);
        }
        index += 1;
    }
    half
}

fn run(case: fn(&Firmware)) {
    // SAFETY: the last case has returned, and its dispatcher has dropped every handler.
    let arena = unsafe { Arena::new() };
    let runner = arena.keep(Dispatcher::<{ Firmware::SOURCES }>::new()).runner();
    runner.attach(&CLOCK).unwrap();
    let rig = Firmware { arena, runner };
    case(&rig);
    rig.runner.request_shutdown(Duration::ZERO);
    rig.run_until(&mut || rig.runner.is_stopped());
}

pub fn run_half<const WHICH: usize>() -> ! {
    Timer::start();
    CLOCK.start();
    enable(Interrupt::Alarm);

    // Only a program's first case starts with none of the code for leaving or stopping linked.
    if WHICH == 1 {
        run(cases::a_drain_waits_for_the_second_mailbox_of_a_handler_that_hears_no_stop);
    }
    let mut passed = 0;
    for &case in const { &half(WHICH) }.iter().flatten() {
        run(case);
        passed += 1;
    }
    println!("conformance: {passed} cases passed, of {} in all", CASES.len());
    pass()
}

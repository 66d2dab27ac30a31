//! A dispatcher as a software task of RTIC, on a SysTick monotonic.
#![no_std]
#![no_main]
#![allow(missing_docs, reason = "RTIC's macros make public items")]

use postlude::{Instant, Platform};
use rtic_monotonics::systick::prelude::*;

systick_monotonic!(Mono, 1_000);

const NANOS_A_TICK: u32 = 1_000_000;

struct MonoClock;

impl Platform for MonoClock {
    fn now(&self) -> Instant {
        Instant::from_nanos(u64::from(Mono::now().ticks()) * u64::from(NANOS_A_TICK))
    }

    fn resolution_nanos(&self) -> u32 {
        NANOS_A_TICK
    }
}

#[rtic::app(device = postlude_boards, peripherals = false, dispatchers = [Software, Alarm])]
mod app {
    use postlude_executors::{DISPATCHER, ask, finish, on_sample};

    use super::*;

    #[shared]
    struct Shared {}

    #[local]
    struct Local {}

    #[init]
    fn init(cx: init::Context) -> (Shared, Local) {
        Mono::start(cx.core.SYST, 25_000_000);
        DISPATCHER.attach(&MonoClock).unwrap();
        dispatch::spawn().unwrap();
        asker::spawn().unwrap();
        (Shared {}, Local {})
    }

    #[task(binds = NoiseLow, priority = 3)]
    fn sample(_: sample::Context) {
        on_sample();
    }

    #[task(priority = 2)]
    async fn dispatch(_: dispatch::Context) {
        let sleep =
            |wait: core::time::Duration| Mono::delay((wait.as_micros() as u32).micros_at_least());
        DISPATCHER.runner().run(sleep).await;
        finish("RTIC");
    }

    #[task(priority = 1)]
    async fn asker(_: asker::Context) {
        ask().await;
    }
}

//! Panics that no platform contains, and that the caller of `poll` catches.

use std::time::Duration;

use postlude_core::backend::Local;
use postlude_core::*;

use super::{panic_silently, panics};
use crate::system::{Clock, dispatcher, keep, mailbox, pool, register, run};

const AGES: Duration = Duration::from_secs(1);

struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic_silently();
    }
}

/// Polls until nothing is left to do, and returns how many passes panicked.
fn panics_until_rest(runner: &Runner<Local>) -> usize {
    (0..100).take_while(|_| panics(|| _ = run(runner))).count()
}

#[cfg(feature = "async")]
fn waits_with_a_waker_that_panics(future: std::pin::Pin<&mut impl Future>) -> bool {
    use std::sync::Arc;
    use std::task::{self, Wake, Waker};

    struct Fragile;

    impl Wake for Fragile {
        fn wake(self: Arc<Self>) {
            panic_silently();
        }
    }

    future.poll(&mut task::Context::from_waker(&Waker::from(Arc::new(Fragile)))).is_pending()
}

fn fail_on_two(number: u8) {
    if number == 2 {
        panic_silently();
    }
}

#[test]
fn shutdown_finishes_after_a_handler_has_panicked_on_a_static_dispatcher() {
    let (dispatcher, inbox) = (keep(Dispatcher::<0>::new()), keep(Mailbox::<u8, 3>::new()));
    let inbox = dispatcher.register(inbox, fail_on_two).unwrap();
    (1..=3).for_each(|number| inbox.post(number).unwrap());
    assert!(panics(|| _ = dispatcher.poll()));
    dispatcher.request_shutdown(AGES);
    assert!((0..100).any(|_| dispatcher.poll() == Status::Stopped));
    let Figures { discarded, panicked, .. } = dispatcher.figures();
    assert_eq!((discarded, panicked, dispatcher.timed_out()), (1, 1, false));
}

#[test]
fn a_handler_that_has_panicked_is_retired_resumed_or_restarted_by_the_next_pass() {
    let runner = dispatcher::<0>(Clock::default());
    let inboxes = [(); 4].map(|()| mailbox::<u8, 3>());
    inboxes.iter().for_each(|inbox| (1..=3).for_each(|number| inbox.post(number).unwrap()));
    let [retired, resumed, restarted, concurrent] = inboxes;
    let fresh = pool::<_, 1>().take(restarting(1, AGES, || fail_on_two)).unwrap();
    let handlers = [
        runner.register(retired, fail_on_two).unwrap(),
        runner.register_with(resumed, Options::new().resume_after_panic(), fail_on_two).unwrap(),
        runner.register(restarted, fresh).unwrap(),
        runner.register_concurrent(concurrent, Options::new(), fail_on_two).unwrap(),
    ];
    assert_eq!(panics_until_rest(&runner), 4);
    let fates = handlers.each_ref().map(|it| (it.is_removed(), it.figures().discarded));
    assert_eq!(fates, [(true, 1), (false, 0), (false, 0), (false, 0)]);
    assert!(runner.is_idle() && handlers.iter().all(|it| it.figures().depth == 0));
    crate::system::shut_down(&runner);
}

#[test]
fn shutdown_finishes_though_the_stop_and_every_destructor_panic() {
    let runner = dispatcher::<0>(Clock::default());
    let (bomb, inbox) = (Bomb, mailbox::<Bomb, 3>());
    let held = register(&runner, inbox, Priority::Normal, move |_| _ = &bomb).unwrap();
    let stop = |event| if event == LifeEvent::Stop { 2 } else { 0 };
    runner.register(mailbox::<u8, 1>(), with_life(stop, fail_on_two)).unwrap();
    let _hold = held.hold().unwrap();
    (0..3).for_each(|_| held.post(Bomb).unwrap());
    held.remove(Removal::Discard).unwrap();
    runner.request_shutdown(AGES);
    assert_eq!(panics_until_rest(&runner), 5);
    assert!(runner.is_stopped() && !runner.timed_out());
    assert_eq!((runner.figures().discarded, runner.figures().panicked), (3, 5));
}

#[test]
#[cfg(feature = "sources")]
fn a_timers_constructor_that_panics_leaves_its_dispatcher_idle() {
    let runner = dispatcher::<1>(Clock::default());
    let inbox = register(&runner, mailbox::<(), 1>(), Priority::Normal, |()| {}).unwrap();
    inbox.after(Duration::ZERO, 0, |_| panic_silently()).unwrap();
    assert_eq!(panics_until_rest(&runner), 1);
    assert!(runner.is_idle() && inbox.is_removed());
    crate::system::shut_down(&runner);
}

#[test]
fn a_built_handler_that_panics_when_asked_about_life_events_leaves_its_mailbox_free() {
    struct Shy;

    impl Handler<u8> for Shy {
        fn handle(&mut self, _: u8, _: &Context<'_, u8>) {}

        fn life_events(&self) -> Option<fn(LifeEvent) -> u8> {
            panic_silently()
        }
    }

    let (runner, inbox) = (dispatcher::<0>(Clock::default()), mailbox::<u8, 1>());
    assert!(panics(|| _ = runner.register_from(&inbox, "", |_| Shy)));
    run(&runner);
    runner.register(inbox, drop).unwrap();
    crate::system::shut_down(&runner);
}

#[test]
#[cfg(all(feature = "sources", feature = "async"))]
fn a_waker_that_panics_as_a_second_mailboxs_message_is_taken_costs_no_outcome() {
    let runner = dispatcher::<1>(Clock::default());
    let (outcomes, jobs) = (mailbox::<Done<()>, 1>(), mailbox::<Completion<()>, 1>());
    let worker = runner.register(mailbox::<Completion<()>, 1>(), drop).unwrap();
    worker.add_mailbox(&jobs, |job| job).unwrap().post(outcomes.completion().unwrap()).unwrap();
    let mut room = Box::pin(jobs.room());
    assert!(waits_with_a_waker_that_panics(room.as_mut()));
    assert_eq!(panics_until_rest(&runner), usize::from(!super::CATCHES));
    assert_eq!((outcomes.figures().reserved, outcomes.figures().depth), (0, 1));
    crate::system::shut_down(&runner);
}

#[test]
#[cfg(feature = "async")]
fn a_waker_that_panics_as_a_pass_tells_of_idleness_leaves_its_dispatcher_idle() {
    let runner = dispatcher::<0>(Clock::default());
    runner.register(mailbox::<(), 1>(), drop).unwrap().post(()).unwrap();
    let mut idle = Box::pin(runner.idle());
    assert!(waits_with_a_waker_that_panics(idle.as_mut()));
    assert_eq!(panics_until_rest(&runner), usize::from(!super::CATCHES));
    assert!(runner.is_idle());
    crate::system::shut_down(&runner);
}

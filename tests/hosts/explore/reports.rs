//! What a failure says, and that its seed replays it.

use std::env;
use std::panic::catch_unwind;
use std::process::Command;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use postlude::sim::Explorer;
use postlude::*;

use super::{Log, Outcome, ms};

/// "write" must not come before "open", among 600 calls that have nothing to do with it.
fn buried(sim: &Sim) -> Outcome {
    for name in ["noise", "more noise"] {
        sim.register_with(1, name, |_: Tick| {})?.tick_every(ms(1))?;
    }
    let mut is_open = false;
    let use_file = move |opens: bool| {
        is_open |= opens;
        assert!(is_open, "the file is closed");
    };
    let file = sim.register_with(2, "file", use_file)?;
    for (name, opens) in [("open", true), ("write", false)] {
        let file = file.address();
        sim.register_with(1, name, move |_: Tick| file.post(opens).unwrap())?
            .tick_after(ms(300) + ms(1) / 2)?;
    }
    sim.advance(ms(400));
    Ok(())
}

#[test]
fn a_failure_is_cut_down_to_the_steps_that_matter() {
    let found = Explorer::new().find(buried).unwrap();
    let report = found.to_string();
    let lines: Vec<_> = report.lines().map(str::trim).collect();
    assert_eq!(lines[0], format!("seed {0} fails, and POSTLUDE_SEED={0} replays it", found.seed()));
    assert!(lines[1].contains("reports.rs:") && lines[1].ends_with(": the file is closed"));
    let steps = [
        "(600 other steps)",
        r#"*   300.5ms  "open" lets others go first, for 1 call"#,
        r#"300.5ms  call 1 of "write", for a timer: posts to "file""#,
        r#"300.5ms  call 1 of "open", for a timer: posts to "file""#,
        r#"300.5ms  call 1 of "file", from "write"; it panics"#,
    ];
    assert_eq!(lines[4..], steps, "{report}");
}

#[test]
fn a_seed_gives_the_same_schedule_every_time_and_another_seed_another() {
    let schedules = || {
        let log = Log::new();
        let all = log.clone();
        Explorer::new().seeds(0..50).run(move |sim| {
            let (pool, calls) = (sim.thread_pool(3)?, Log::new());
            let noted = calls.clone();
            let note = with_context(move |n: u8, cx| noted.push((n, cx.scheduler().now())));
            let sink = sim.register(32, note)?.address();
            let relay = pool.register_concurrent(32, "relay", move |n| sink.post(n).unwrap())?;
            let mut numbers = 0..32;
            sim.outside("source", move || relay.post(numbers.next()?).ok().map(|()| ms(1)));
            sim.advance(ms(1000));
            log.push(calls.take());
            Ok(())
        });
        all.take()
    };
    let mut first = schedules();
    assert_eq!(first, schedules());
    first.sort();
    first.dedup();
    assert!(first.len() > 40, "{}", first.len());
}

/// Run by the next test, in a process of its own.
#[test]
#[ignore = "it fails on purpose"]
fn fails() {
    Explorer::new().run(buried);
}

#[test]
fn the_variable_replays_one_seed_and_only_the_last_run_prints_its_panic() {
    let run = |seed: Option<&str>| {
        let mut test = Command::new(env::current_exe().unwrap());
        test.args(["--ignored", "--exact", "explore::reports::fails"]).env("RUST_BACKTRACE", "0");
        let output = test.envs(seed.map(|seed| ("POSTLUDE_SEED", seed))).output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    };
    let failing = Explorer::new().seeds(500..1000).find(buried).unwrap();
    let (passed, output) = run(Some(&failing.seed().to_string()));
    assert!(!passed && output.contains(&failing.to_string()), "{output}");
    assert_eq!(output.matches("panicked at").count(), 2, "{output}");

    let passes = |&seed: &u64| Explorer::new().seeds(seed..seed + 1).find(buried).is_none();
    assert!(run(Some(&(0..).find(passes).unwrap().to_string())).0);
    assert!(!run(None).0);
    assert!(run(Some("seven")).1.contains(r#"POSTLUDE_SEED must be a whole number, not "seven""#));
}

#[test]
fn an_error_fails_a_schedule_and_one_that_needs_no_departure_says_so() {
    let found = Explorer::new().seeds(7..9).find(|sim| {
        let inbox = sim.register_with(1, "line\nbreak", |()| {})?;
        Ok(inbox.post(()).and(inbox.post(()))?)
    });
    let report = found.unwrap().to_string();
    assert!(report.starts_with("seed 7 fails"), "{report}");
    assert!(report.contains("the test returned an error: every slot is in use"), "{report}");
    assert!(report.contains("in the plain order too"), "{report}");
    assert!(
        report.ends_with(r#"the test: posts to "line\nbreak", finds no room at "line\nbreak""#)
    );
}

#[test]
fn handlers_of_one_name_are_numbered_and_a_types_path_is_left_out() {
    struct Stage<T>(Option<Address<()>>, T);

    impl<T> Handler<()> for Stage<T> {
        fn handle(&mut self, (): (), _: &Context<()>) {
            self.0.as_ref().expect("nowhere to go").post(()).unwrap();
        }
    }

    let found = Explorer::new().find(|sim| {
        let last = sim.register(1, Stage(None, Vec::<fn() -> Tick>::new()))?;
        Ok(sim.register(1, Stage(Some(last.address()), Vec::<fn() -> Tick>::new()))?.post(())?)
    });
    let report = found.unwrap().to_string();
    assert!(report.ends_with(r#"call 1 of "Stage" #1, from "Stage" #2; it panics"#), "{report}");
}

#[test]
fn a_test_that_depends_on_earlier_runs_is_told_so() {
    let runs = AtomicU32::new(0);
    let found = Explorer::new().find(move |_| match runs.fetch_add(1, Relaxed) {
        3 => Err("unlucky".into()),
        _ => Ok(()),
    });
    let report = found.unwrap().to_string();
    assert!(
        report.starts_with("seed 3 fails") && report.contains("did not fail again"),
        "{report}"
    );
}

#[test]
fn run_panics_with_the_report() {
    let payload = catch_unwind(|| Explorer::new().run(|_| Err("no".into()))).unwrap_err();
    assert!(payload.downcast::<String>().unwrap().starts_with("seed 0 fails"));
}

#[test]
fn a_lock_that_is_held_across_a_post_is_named_as_the_cause_and_whole_calls_mend_it() {
    /// The second handler blocks, as on the lock, until `release` is dropped.
    fn locking(blocks: impl Fn() + Send + Sync + 'static) -> impl FnMut(&Sim) -> Outcome + Send {
        let blocks = Arc::new(blocks);
        move |sim| {
            let (pool, lock, blocks) =
                (sim.thread_pool(2)?, Arc::new(Mutex::new(())), blocks.clone());
            let wanted = lock.clone();
            let second = move |()| wanted.try_lock().map_or_else(|_| blocks(), drop);
            let second = pool.register_with(1, "second", second)?;
            let first = move |()| lock.lock().map(|_held| second.post(()).unwrap()).unwrap();
            Ok(pool.register_with(1, "first", first)?.post(())?)
        }
    }

    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let blocks = move || _ = released.lock().unwrap().recv();
    let report =
        Explorer::new().real_time_limit(ms(1000)).find(locking(blocks)).unwrap().to_string();
    drop(release);
    assert!(report.contains(r#""second" took the last step"#), "{report}");
    assert!(report.contains(r#""first" is paused at a post"#) && report.contains("whole_calls"));
    Explorer::new().whole_calls().run(locking(|| panic!("the lock is held")));
}

#[test]
fn a_call_says_where_its_message_is_from() {
    let found = Explorer::new().find(|sim| {
        let handler = sim.register_with(1, "all", with_life(drop, |()| {}))?;
        sim.run_until_idle();
        handler.add_mailbox(mailbox::<()>(1)?, drop)?.post(())?;
        handler.flags(3, drop)?.raise(1)?;
        handler.after(ms(50), 4, drop)?;
        sim.advance(ms(100));
        sim.shutdown(ms(100));
        Err("on purpose".into())
    });
    let report = found.unwrap().to_string();
    let origins: Vec<_> =
        report.lines().filter_map(|it| Some(it.split_once(r#""all", "#)?.1)).collect();
    let (flags, timer) = ("for a watch or flags of key 3", "for a timer of key 4");
    assert_eq!(origins, ["for its start", "from the test", flags, timer, "for its stop"]);
}

#[test]
fn a_handler_that_takes_anothers_place_is_not_taken_for_it() {
    let found = Explorer::new().find(|sim| {
        let first = sim.register_with(1, "conn", |()| {})?;
        first.post(())?;
        first.remove(Removal::Drain(Duration::MAX))?;
        sim.run_until_idle();
        Ok(sim.register_with(first.address(), "conn", |()| panic!("on purpose"))?.post(())?)
    });
    let report = found.unwrap().to_string();
    assert!(report.ends_with(r#"call 1 of "conn" #2, from the test; it panics"#), "{report}");
}

#[test]
fn a_schedule_that_never_ends_fails_with_its_seed() {
    let found = Explorer::new().seeds(5..6).real_time_limit(ms(200)).find(|sim| {
        let _leaked = sim.register(1, |_: Done<()>| {})?.completion::<()>()?;
        sim.outside("ticker", || Some(ms(1)));
        sim.shutdown(Duration::MAX);
        Ok(())
    });
    let report = found.unwrap().to_string();
    assert!(report.starts_with("seed 5 fails") && report.contains("has not ended"), "{report}");
}

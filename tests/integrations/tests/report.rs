//! The snapshot's table, and the names in a shutdown's report.

use std::sync::mpsc;
use std::time::Duration;

use postlude::{Options, Sim, ThreadPool};

use crate::{LIMIT, Outcome};

#[test]
fn a_snapshot_prints_each_handlers_depth_peak_refusals_wait_and_slowest_call() -> Outcome {
    let sim = Sim::new();
    let clock = sim.clock();
    let options = Options::new().name("parser").time_every_call();
    let parser = sim.register_with(3, options, move |ms| clock.jump(Duration::from_millis(ms)))?;
    sim.register_with(16, "idle", |()| {})?;
    assert_eq!([7, 2, 1, 1].map(|ms| parser.post(ms).is_ok()), [true, true, true, false]);
    sim.clock().jump(Duration::from_millis(40));
    sim.step();

    let table = "\
handler  depth  peak  handled  refused    wait  oldest  slowest
parser     2/3     3        1        1  40.0ms   0.0ns    7.0ms
idle      0/16     0        0        0   0.0ns   0.0ns    0.0ns
(all)     2/19     3        1        1  40.0ms   0.0ns    7.0ms";
    assert_eq!(sim.snapshot().to_string(), table);
    Ok(())
}

#[test]
fn a_name_cannot_break_the_table_or_steer_the_terminal() -> Outcome {
    let sim = Sim::new();
    sim.register_with(1, "a\nb\x1b[2J\u{202e}é", |()| {})?;
    let table = sim.snapshot().to_string();
    assert!(table.contains(r"a\nb\u{1b}[2J\u{202e}é"), "{table}");
    let widths: Vec<_> = table.lines().map(|line| line.chars().count()).collect();
    assert_eq!(widths, [widths[0]; 3]);
    Ok(())
}

#[test]
fn a_late_shutdown_names_the_stuck_handlers_and_no_others() -> Outcome {
    // With two workers none is left to drop the bystander.
    for workers in [2, 3] {
        let pool = ThreadPool::builder().workers(workers).build()?;
        let bystander = pool.register_with(1, "bystander", |()| {})?;
        let mut releases = Vec::new();
        for name in ["reader", "wri\nter"] {
            let (release, released) = mpsc::channel::<()>();
            let (enter, entered) = mpsc::channel();
            let block = move |()| {
                enter.send(()).unwrap();
                released.iter().for_each(drop);
            };
            pool.register_with(1, name, block)?.post(())?;
            entered.recv_timeout(LIMIT)?;
            releases.push(release);
        }
        bystander.post(())?;

        let report = pool.shutdown(Duration::from_millis(10));
        assert_eq!(report.stuck, ["reader", "wri\nter"]);
        assert!(!report.is_clean());
        let ending = r#"; the deadline passed; stuck: "reader", "wri\nter""#;
        assert!(report.to_string().ends_with(ending), "{report}");
    }
    Ok(())
}

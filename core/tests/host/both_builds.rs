//! The small build against the multicore one, on the scripts of `tests/script`.

use crate::programs::cargo;

/// Lines of a transcript to show before the first that differs.
const CONTEXT: usize = 60;

/// The transcripts, one for each seed.
fn play(build: &str, features: &str) -> Vec<String> {
    let output = cargo("test", features).args(["--test", "script"]).output().unwrap();
    assert!(output.status.success(), "{build}: {}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    let mut parts = printed.split("\nseed ").map(String::from);
    assert_eq!(parts.next().unwrap(), build);
    parts.collect()
}

#[test]
fn both_builds_deliver_the_same_for_the_same_script() {
    let (small, multicore) = (play("small", "sources,figures,async"), play("multicore", "host"));
    assert_eq!(small.len(), multicore.len());
    for (seed, (small, multicore)) in small.iter().zip(&multicore).enumerate() {
        let pairs = || small.lines().zip(multicore.lines());
        if let Some((at, (left, right))) = pairs().enumerate().find(|(_, (a, b))| a != b) {
            let before: Vec<_> = small.lines().take(at).skip(at.saturating_sub(CONTEXT)).collect();
            panic!("seed {seed}:\n{}\n    small: {left}\nmulticore: {right}", before.join("\n"));
        }
        assert_eq!(small.lines().count(), multicore.lines().count(), "seed {seed}");
    }

    let outcomes = "Posted( Finished( Tick( Raised( Abandoned Err(Full) Err(Removed) TableFull \
        Err(ShuttingDown) Occupied Stale Won TooLate Overlapped Cancelled ZeroPeriod quit InTime \
        Overdue Delivered TimedOut Joined( Published( Second( Room( Output( Timer(TableFull) \
        Mailbox(Full)";
    let phrases = ["missed: 2", "timed out: true", "timed out: false", "wanted: false"];
    for outcome in outcomes.split(' ').chain(phrases) {
        assert!(small.iter().any(|script| script.contains(outcome)), "no script reaches {outcome}");
    }
    let mut lines = small.iter().flat_map(|script| script.lines());
    assert!(lines.any(|line| line.starts_with("static after") && line.contains("Err(Closed(")));
}

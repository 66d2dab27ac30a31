//! `ship --metrics`.

use std::os::unix::fs::symlink;

use super::*;

const HANDLED: &str =
    r#"postlude_messages_handled_total{runtime="ship",handler="sender",mailbox="second"}"#;
const IN_USE: &str = r#"postlude_pool_depth{runtime="ship",pool="lines"}"#;

fn figure(path: &Path, series: &str) -> Option<u32> {
    let text = fs::read_to_string(path).ok()?;
    assert!(text.starts_with("# HELP") && text.ends_with('\n'), "half a file: {text}");
    text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
}

/// `.ci/promtool` checks the file.
#[test]
fn the_file_is_rewritten_while_it_runs_and_once_more_at_the_end() {
    let (server, folder) = (Server::new(), tempfile::tempdir().unwrap());
    let path = folder.path().join("ship é.prom");
    let mut ship = Ship::start(&server, &["--metrics", path.to_str().unwrap()], Stdio::piped());
    let mut client = server.open();
    ship.write("one\ntwo\nthree\n");
    client.read(3);
    until(|| figure(&path, IN_USE) == Some(3));
    client.acknowledge(2..=4);
    until(|| figure(&path, IN_USE) == Some(0));
    assert_eq!(figure(&path, HANDLED), Some(3));

    ship.write("four\n");
    ship.process.stdin = None;
    assert_eq!(client.finish(), ["four"]);
    ship.succeeds();
    assert_eq!(figure(&path, HANDLED), Some(4));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "a draft is left");
    if let Some(copy) = std::env::var_os("POSTLUDE_METRICS_FILE") {
        fs::copy(&path, copy).unwrap();
    }

    let ship = Ship::of(&server, &["--metrics", path.to_str().unwrap()], "again\n");
    server.open().finish();
    ship.succeeds();
    assert_eq!(figure(&path, HANDLED), Some(1));
}

#[test]
fn a_file_that_it_cannot_or_must_not_replace_is_named_and_left_alone() {
    let (server, folder, log) = (Server::new(), tempfile::tempdir().unwrap(), file_of("a line\n"));
    let (link, empty) = (folder.path().join("link"), file_of(""));
    symlink(&empty, &link).unwrap();
    let cases = [
        (folder.path().join("no/such/folder"), "No such file or directory (os error 2)\n"),
        (folder.path().into(), "it is not a regular file\n"),
        (link, "it is not a regular file\n"),
        (log.path().into(), "holds something other than metrics\n"),
    ];
    for (path, why) in cases {
        let (status, errors) = Ship::of(&server, &["--metrics", path.to_str().unwrap()], "").wait();
        assert!(status.code() == Some(1) && errors.ends_with(why), "{errors}");
        assert!(errors.contains(path.to_str().unwrap()), "{errors}");
    }
    assert_eq!(fs::read_to_string(log).unwrap(), "a line\n");

    let path = empty.path().to_str().unwrap();
    Ship::start(&server, &["--metrics", path, path], Stdio::null()).fails_with("is the input\n");
    Ship::start(&server, &["--metrics", path], empty.reopen().unwrap())
        .fails_with("is the input\n");
}

#[test]
fn a_folder_that_goes_is_reported_once_and_holds_up_no_line() {
    let (server, folder) = (Server::new(), tempfile::tempdir().unwrap());
    let [inner, moved] = ["inner", "moved"].map(|name| folder.path().join(name));
    fs::create_dir(&inner).unwrap();
    let path = inner.join("ship.prom");
    let mut ship = Ship::start(&server, &["--metrics", path.to_str().unwrap()], Stdio::piped());
    let client = server.open();
    fs::rename(inner, moved).unwrap();
    ship.says("cannot write");
    ship.write("one\n");
    ship.process.stdin = None;
    assert_eq!(client.finish(), ["one"]);
    ship.succeeds();
}

//! The `ship` example, run as its users run it, against a server of our own on loopback.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, Write};
use std::net::Ipv6Addr;
use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::os::unix::{net::UnixStream, process::ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty;
use tempfile::NamedTempFile;

mod example;
#[path = "ship/metrics.rs"]
mod metrics;
#[allow(dead_code)]
#[path = "../examples/ship/relp.rs"]
mod relp;
#[path = "ship/server.rs"]
mod server;

use server::{Client, Server, answer};

const LIMIT: Duration = Duration::from_secs(60);
const WINDOW: usize = 256;
const LONGEST: usize = 8096;
/// For a test that waits for the timeout. Any other has one that is longer than `LIMIT`.
const IMPATIENT: [&str; 2] = ["--timeout", "0.5"];

static EXECUTABLE: LazyLock<PathBuf> = LazyLock::new(|| example::build("ship", "epoll,metrics"));

struct Ship {
    process: Child,
    errors: BufReader<UnixStream>,
}

impl Ship {
    fn start(server: &Server, options: &[&str], stdin: impl Into<Stdio>) -> Self {
        let (errors, stderr) = UnixStream::pair().unwrap();
        errors.set_read_timeout(Some(LIMIT)).unwrap();
        let mut command = Command::new(&*EXECUTABLE);
        command.args(["--to", &server.address().to_string(), "--timeout", "1e9"]).args(options);
        let process = command.stdin(stdin).stderr(OwnedFd::from(stderr)).spawn().unwrap();
        Self { process, errors: BufReader::new(errors) }
    }

    /// Its standard input is a regular file of these bytes.
    fn of(server: &Server, options: &[&str], bytes: impl AsRef<[u8]>) -> Self {
        Self::start(server, options, file_of(bytes).reopen().unwrap())
    }

    fn following(server: &Server, path: &Path) -> Self {
        Self::start(server, &["--follow", path.to_str().unwrap()], Stdio::null())
    }

    fn write(&mut self, text: &str) {
        self.process.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    fn says(&mut self, words: &str) {
        let mut line = String::new();
        self.errors.read_line(&mut line).unwrap();
        assert!(line.starts_with("ship: ") && line.contains(words), "{line:?}");
    }

    /// Returns when the process has taken it, so that the next is not merged with it.
    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
        until(|| {
            let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
            status.contains("ShdPnd:\t0000000000000000") || status.contains("(zombie)")
        });
    }

    fn wait(&mut self) -> (ExitStatus, String) {
        let errors = io::read_to_string(&mut self.errors).unwrap();
        (self.process.wait().unwrap(), errors)
    }

    #[track_caller]
    fn succeeds(mut self) {
        let (status, errors) = self.wait();
        assert_eq!((status.code(), &*errors), (Some(0), ""));
    }

    #[track_caller]
    fn fails_with(mut self, last_words: &str) {
        let (status, errors) = self.wait();
        assert!(status.code() == Some(1) && errors.ends_with(last_words), "{status}: {errors}");
    }
}

impl Drop for Ship {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < LIMIT, "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}

fn file_of(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    append(file.path(), bytes);
    file
}

fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    file.write_all(bytes.as_ref()).unwrap();
}

fn numbered(numbers: RangeInclusive<usize>) -> Vec<String> {
    numbers.map(|number| format!("line {number:0100}")).collect()
}

fn text_of(lines: &[String]) -> String {
    lines.join("\n") + "\n"
}

fn run(options: &[&str]) -> (i32, String, String) {
    let output = Command::new(&*EXECUTABLE).args(options).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().unwrap(), out, err)
}

#[test]
fn the_example_has_at_most_450_lines_beside_its_optional_exporter() {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/ship")).unwrap();
    let files = files.filter(|it| it.as_ref().unwrap().file_name() != "metrics.rs");
    let code: String = files.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    assert!(code.lines().count() <= 450, "it has {}", code.lines().count());
    for evasion in ["rustfmt::skip", "#[path", "include!", "unsafe"] {
        assert!(!code.contains(evasion), "{evasion}");
    }
}

#[test]
fn help_states_the_longest_line() {
    let (status, help, _) = run(&["--help"]);
    assert!(status == 0 && help.starts_with("Usage: ship") && help.contains(&LONGEST.to_string()));
}

#[test]
fn bad_arguments_and_inputs_are_named() {
    let (server, folder) = (Server::down(), tempfile::tempdir().unwrap());
    let (to, folder) = (server.address().to_string(), folder.path().to_str().unwrap());
    let missing = format!("{folder}/missing");
    assert!(matches!(run(&[]), (2, _, error) if error.contains("--to HOST:PORT is needed")));
    for (options, status, words) in [
        (["--to", "127.0.0.1"], 2, "\"127.0.0.1\": invalid socket address"),
        (["--to", "127.0.0.1:65536"], 2, "invalid port"),
        (["--to", "127.0.0.1:0"], 2, "a port other than 0"),
        (["--timeout", "0"], 2, "--timeout must be from"),
        (["--timeout", "-1"], 2, "--timeout must be from"),
        (["--timeout", "1e300"], 2, "--timeout must be from"),
        (["--timeout", "NaN"], 2, "--timeout must be from"),
        (["--timeout", "5s"], 2, "\"5s\""),
        (["-", "--timeout"], 2, "missing argument for option '--timeout'"),
        (["-", "--fast"], 2, "'--fast'"),
        (["one", "two"], 2, "unexpected argument \"two\""),
        (["--", &missing], 1, "/missing: No such file"),
        (["--", folder], 1, ": is a directory"),
    ] {
        let (code, _, error) = run(&[["--to", &to], options].concat());
        assert!(code == status && error.contains(words), "{options:?}: {code}, {error}");
    }
}

#[test]
fn a_line_is_sent_as_it_is_less_its_ending() {
    let server = Server::new();
    let input = b"\xef\xbb\xbfbom\r\n\n\r\nlone\rcr\r\r\n\0\xff\xfe\n 3 close 0 \t\nlast\r";
    let ship = Ship::of(&server, &[], input);
    let lines: [&[u8]; 7] =
        [b"\xef\xbb\xbfbom", b"", b"", b"lone\rcr\r", b"\0\xff\xfe", b" 3 close 0 \t", b"last\r"];
    assert_eq!(server.open().finish_with_bytes(), lines);
    ship.succeeds();
}

#[test]
fn a_named_file_a_pipe_and_a_terminal_are_read() {
    let (server, file) = (Server::new(), file_of("file\n"));
    let ship = Ship::start(&server, &[file.path().to_str().unwrap()], Stdio::piped());
    assert_eq!(server.open().finish(), ["file"]);
    ship.succeeds();

    // A pipe that has been closed cannot grow.
    let mut ship = Ship::start(&server, &["--follow", "-"], Stdio::piped());
    let mut client = server.open();
    ship.write("first\nsec");
    assert_eq!(client.take(), "first");
    ship.write("ond");
    ship.process.stdin = None;
    assert_eq!(client.finish(), ["second"]);
    ship.succeeds();

    let flags = pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC;
    let mut keyboard = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&keyboard).unwrap();
    let ship = Ship::start(&server, &[], pty::ioctl_tiocgptpeer(&keyboard, flags).unwrap());
    keyboard.write_all(b"typed\r\x04").unwrap();
    assert_eq!(server.open().finish(), ["typed"]);
    ship.succeeds();
}

#[test]
fn an_empty_input_needs_no_server() {
    assert!(Ship::start(&Server::down(), &[], Stdio::null()).wait().0.success());
}

#[test]
fn the_server_may_have_a_name_or_an_ipv6_address() {
    let reaches = |host: &str, server: &Server| {
        let to = format!("{host}:{}", server.address().port());
        let mut ship = Ship::of(server, &["--to", &to], "one\n");
        assert_eq!(server.open().finish(), ["one"]);
        assert!(ship.wait().0.success());
    };
    // The name may lead to the second, which refuses, before it leads to the first.
    let four = Server::new();
    let six = Server::down_at((Ipv6Addr::LOCALHOST, four.address().port()).into());
    reaches("localhost", &four);
    // Some containers have no IPv6.
    if let Ok(six) = six {
        six.listen();
        reaches("[::1]", &six);
    }
}

#[test]
fn a_line_over_the_limit_is_reported_and_the_rest_are_sent() {
    let server = Server::new();
    let [most, over, far_over] = [LONGEST, LONGEST + 1, 1 << 20].map(|length| "x".repeat(length));
    let input = format!("{most}\r\n{over}\n{over}\r\n{most}\rx\n{far_over}\n{most}\nend\n{over}");
    let mut ship = Ship::of(&server, &[], input);
    assert_eq!(server.open().finish(), [&most, &most, "end"]);
    for number in [2, 3, 4, 5, 8] {
        ship.says(&format!("line {number} is not sent: over {LONGEST} bytes"));
    }
    ship.fails_with("lines acknowledged: 3 of 8\n");
}

#[test]
fn reading_stops_while_the_window_is_full() {
    let (server, lines) = (Server::new(), numbered(1..=2000));
    let mut file = file_of(text_of(&lines)).reopen().unwrap();
    let mut ship = Ship::start(&server, &[], file.try_clone().unwrap());
    let mut client = server.open();
    assert_eq!(client.read(WINDOW), lines[..WINDOW]);
    client.acknowledge([2]);
    assert_eq!(client.read(1), lines[WINDOW..=WINDOW]);
    client.write("0 serverclose 0\n");
    assert_eq!(client.rest(), b"");
    ship.says("the server is closing");

    let client = server.open();
    // Beside the window there are the second mailbox, and the reader's buffer.
    assert!(file.stream_position().unwrap() < 64 << 10);
    assert_eq!(client.finish(), lines[1..]);
    ship.succeeds();
}

#[test]
fn lines_that_wait_behind_the_window_at_the_end_of_the_input_are_sent() {
    let (server, lines) = (Server::new(), numbered(1..=WINDOW + 9));
    let ship = Ship::of(&server, &[], text_of(&lines));
    let mut client = server.accept();
    let threads = || fs::read_dir(format!("/proc/{}/task", ship.process.id())).unwrap().count();
    until(|| threads() == 1);
    client.acknowledge([1]);
    assert_eq!(client.read(WINDOW), lines[..WINDOW]);
    client.acknowledge(2..=client.last);
    assert_eq!(client.finish(), lines[WINDOW..]);
    ship.succeeds();
}

#[test]
fn answers_may_be_split_or_batched_or_out_of_order() {
    let (server, lines) = (Server::new(), numbered(1..=8));
    let mut ship = Ship::of(&server, &[], text_of(&lines));
    let mut client = server.open();
    assert_eq!(client.read(8), lines);
    client.acknowledge([9, 3, 6]);
    (answer(2, "200") + &answer(7, "200 fine\nthanks")).bytes().for_each(|it| client.write([it]));
    client.write("4 rsp 6 200 O");
    drop(client);
    ship.says("the server hung up");
    assert_eq!(server.open().finish(), [2, 3, 6].map(|index| &*lines[index]));
    ship.succeeds();
}

#[test]
fn an_answer_counts_only_once_it_is_whole() {
    let answers = "2 rsp 10 500 no\nway\n1 rsp 6 200 OK\n3 rsp 0\n";
    for step in 1..=answers.len() {
        let (mut session, mut heard) = (relp::Session::default(), Vec::new());
        (0..3).for_each(|_| session.send("syslog", b"line"));
        for piece in answers.as_bytes().chunks(step) {
            session.input.extend(piece);
            heard.extend(std::iter::from_fn(|| session.answer().unwrap()));
        }
        assert_eq!(heard, [(1, Some("500 no\\nway".into())), (0, None), (0, Some("".into()))]);
    }
}

#[test]
fn transaction_numbers_wrap_round_to_one() {
    let mut session = relp::Session { last_number: 999_999_998, ..Default::default() };
    session.send("syslog", b"a");
    session.send("syslog", b"b");
    assert_eq!(session.output, b"999999999 syslog 1 a\n1 syslog 1 b\n");
    session.input.extend((answer(1, "200 OK") + &answer(999_999_999, "200 OK")).bytes());
    assert_eq!([session.answer(), session.answer()], [Ok(Some((1, None))), Ok(Some((0, None)))]);
}

#[test]
fn garbage_acknowledges_nothing() {
    let endless = "x".repeat(1000);
    let garbage = [
        "HTTP/1.1 400 Bad Request\r\n\r\n",
        "3 rsp 6 200 OK\n",
        "2 syslog 6 200 OK\n",
        "2 rsp 5 200 OK\n",
        "2 rsp -6 200 OK\n",
        "2 rsp 999999999 200 OK\n",
        &endless,
    ];
    let runs = garbage.map(|garbage| {
        let server = Server::new();
        let mut ship = Ship::of(&server, &[], "line\n");
        let mut client = server.open();
        assert_eq!(client.read(1), ["line"]);
        client.write(garbage);
        ship.says("is not RELP");
        (server, ship)
    });
    for (server, ship) in runs {
        assert_eq!(server.open().finish(), ["line"]);
        ship.succeeds();
    }
}

#[test]
fn it_backs_off_until_the_server_is_up_and_willing() {
    LazyLock::force(&EXECUTABLE);
    let (server, start) = (Server::down(), Instant::now());
    let mut ship = Ship::of(&server, &[], "one\n");
    ship.says("Connection refused");
    ship.says("Connection refused");
    server.listen();
    let mut client = server.accept();
    client.write(answer(1, "500 go away"));
    assert_eq!(client.rest(), b"");
    assert_eq!(server.open().finish(), ["one"]);
    assert!(start.elapsed() >= Duration::from_millis(100 + 200 + 400));
    let (status, errors) = ship.wait();
    assert!(status.success() && errors.contains("`open` was refused: 500 go away"), "{errors}");
}

#[test]
fn a_refused_line_is_tried_five_times_and_then_reported() {
    let server = Server::new();
    let mut ship = Ship::of(&server, &[], "bad\nunlucky\n");
    let refuse = |client: &mut Client| {
        assert_eq!(client.read(2), ["bad", "unlucky"]);
        client.write(answer(2, "500 no"));
    };
    for _ in 1..5 {
        refuse(&mut server.open());
        ship.says("line 1 was refused: 500 no");
    }
    let mut client = server.open();
    refuse(&mut client);
    ship.says("line 1 is given up: 500 no");
    client.write(answer(3, "500 busy"));
    ship.says("line 2 was refused: 500 busy");
    assert_eq!(server.open().finish(), ["unlucky"]);
    ship.fails_with("lines acknowledged: 1 of 2\n");
}

#[test]
fn silence_ends_a_connection_at_any_stage() {
    let server = Server::new();
    let mut ship = Ship::of(&server, &IMPATIENT, "one\ntwo\n");
    assert_eq!(server.accept().rest(), b"");
    ship.says("the server is silent");

    let mut client = server.open();
    assert_eq!(client.read(2), ["one", "two"]);
    client.acknowledge([2]);
    assert_eq!(client.rest(), b"");
    ship.says("the server is silent");

    let mut client = server.open();
    assert_eq!(client.take_until_close(), [b"two"]);
    ship.succeeds();
}

#[test]
fn a_connection_with_nothing_to_answer_is_not_silent() {
    let server = Server::new();
    let mut ship = Ship::start(&server, &IMPATIENT, Stdio::piped());
    let client = server.open();
    // A second client times out meanwhile, as a clock.
    let other = Server::new();
    let mut clock = Ship::of(&other, &["--timeout", "0.7"], "tick\n");
    clock.says("the server is silent");
    ship.write("late\n");
    ship.process.stdin = None;
    assert_eq!(client.finish(), ["late"]);
    ship.succeeds();
}

#[test]
fn a_server_that_stops_reading_gets_whole_frames_on_the_next_connection() {
    let server = Server::down();
    server.shrink_segments();
    server.listen();
    let lines: Vec<_> = (0..64).map(|number| format!("{number:-<LONGEST$}")).collect();
    let mut ship = Ship::of(&server, &IMPATIENT, text_of(&lines));
    let _deaf = server.open();
    ship.says("the server is silent");
    assert!(server.open().finish() == lines);
    ship.succeeds();
}

#[test]
fn a_followed_line_waits_for_its_ending() {
    let (server, file) = (Server::new(), file_of("one\ntw"));
    let ship = Ship::following(&server, file.path());
    let mut client = server.open();
    assert_eq!(client.take(), "one");
    append(file.path(), "o\nthree\r");
    assert_eq!(client.take(), "two");
    append(file.path(), "\nfour\n");
    ship.signal(Signal::TERM);
    assert_eq!(client.finish(), ["three", "four"]);
    ship.succeeds();
}

#[test]
fn a_followed_file_may_be_truncated_and_rotated() {
    let (server, folder) = (Server::new(), tempfile::tempdir().unwrap());
    let [log, old] = ["log", "log.1"].map(|name| folder.path().join(name));
    append(&log, "a first line\n");
    let mut ship = Ship::following(&server, &log);
    let mut client = server.open();
    assert_eq!(client.take(), "a first line");
    fs::write(&log, "short\n").unwrap();
    assert_eq!(client.take(), "short");
    ship.says("log was truncated or replaced");

    fs::rename(&log, &old).unwrap();
    append(&old, "with no new file\n");
    assert_eq!(client.take(), "with no new file");
    append(&log, "");
    append(&old, "with an empty one\n");
    assert_eq!(client.take(), "with an empty one");
    append(&old, "unfinished");
    append(&log, "new\n");
    assert_eq!([client.take(), client.take()], ["unfinished", "new"]);
    ship.says("log was truncated or replaced");
    ship.signal(Signal::INT);
    assert!(client.finish().is_empty());
    ship.succeeds();
}

#[test]
fn a_signal_drains_the_window_the_queue_and_an_open_pipe_across_a_hang_up() {
    let (server, lines) = (Server::new(), numbered(1..=600));
    let mut ship = Ship::start(&server, &[], Stdio::piped());
    ship.write(&text_of(&lines));
    let mut client = server.open();
    assert_eq!(client.read(WINDOW), lines[..WINDOW]);
    ship.signal(Signal::TERM);
    // As from `timeout`, which signals the process and then its group.
    ship.signal(Signal::TERM);
    drop(client);
    ship.says("the server hung up");
    assert_eq!(server.open().finish(), lines);
    ship.succeeds();
}

#[test]
fn a_signal_does_not_send_half_a_line() {
    let server = Server::new();
    let mut ship = Ship::start(&server, &[], Stdio::piped());
    ship.write("whole\nhal");
    let client = server.open();
    ship.signal(Signal::TERM);
    assert_eq!(client.finish(), ["whole"]);
    ship.says("stopped at an unfinished line");
    ship.fails_with("lines acknowledged: 1, but not the rest\n");
}

#[test]
fn a_file_that_a_signal_leaves_unread_is_a_failure() {
    let (server, lines) = (Server::new(), numbered(1..=20_000));
    let mut ship = Ship::of(&server, &[], text_of(&lines));
    let client = server.open();
    ship.signal(Signal::TERM);
    let shipped = client.finish();
    assert!(shipped.len() < lines.len() && lines.starts_with(&shipped));
    ship.says("stopped before the end");
    ship.fails_with(&format!("lines acknowledged: {}, but not the rest\n", shipped.len()));
}

#[test]
fn a_drain_ends_at_the_timeout_if_the_server_is_down() {
    let server = Server::down();
    let ships = [3, 1000].map(|count| {
        let mut ship = Ship::of(&server, &IMPATIENT, text_of(&numbered(1..=count)));
        ship.says("Connection refused");
        ship.signal(Signal::TERM);
        ship
    });
    let [read_to_its_end, held_back] = ships;
    read_to_its_end.fails_with("lines acknowledged: 0 of 3\n");
    held_back.fails_with("lines acknowledged: 0, but not the rest\n");
}

#[test]
fn a_signal_cuts_short_a_pause_that_would_outlast_the_drain() {
    let server = Server::down();
    let mut ship = Ship::of(&server, &["--timeout", "1"], "one\n");
    // The fifth pause is of 1.6 s.
    (0..5).for_each(|_| ship.says("Connection refused"));
    server.listen();
    ship.signal(Signal::TERM);
    assert_eq!(server.open().finish(), ["one"]);
    ship.succeeds();
}

#[test]
fn a_second_ctrl_c_ends_the_drain() {
    let server = Server::new();
    let mut ship = Ship::of(&server, &[], "one\n");
    let _silent = server.accept();
    ship.signal(Signal::INT);
    ship.signal(Signal::INT);
    assert_eq!(ship.wait().0.signal(), Some(Signal::INT.as_raw()));
}

#[test]
fn it_carries_on_with_standard_error_closed() {
    let server = Server::new();
    let mut ship = Ship::of(&server, &[], "one\n");
    ship.errors.get_ref().shutdown(std::net::Shutdown::Both).unwrap();
    drop(server.accept());
    assert_eq!(server.open().finish(), ["one"]);
    assert!(ship.wait().0.success());
}

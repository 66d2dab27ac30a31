//! The `scan` example, run as its users run it, and the entropy handlers driven by hand.
#![cfg(unix)]

#[allow(dead_code, reason = "the tests use only a part of it")]
#[path = "../examples/scan/backend.rs"]
mod backend;
#[path = "../examples/shared/entropy.rs"]
mod entropy;
mod example;
#[allow(dead_code, reason = "the tests use only a part of it")]
#[path = "../examples/scan/pipeline.rs"]
mod pipeline;
#[allow(dead_code, reason = "it is here for its own tests")]
#[path = "../examples/scan/walk.rs"]
mod walk;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Barrier, LazyLock, mpsc};
use std::time::Duration;

use postlude::stream::{HostKernel, StreamError};
use postlude::{Failure, Pending, Refusal, ThreadPool};
use tempfile::{TempDir, tempdir};

use entropy::{Accumulator, Input, Job, Packet, Summary, Tally};

const LIMIT: Duration = Duration::from_secs(60);

static EXECUTABLE: LazyLock<PathBuf> = LazyLock::new(|| example::build("scan", "threads"));

fn command(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(&*EXECUTABLE);
    command.current_dir(directory).args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The exit status, standard output and standard error.
fn run(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn scan(directory: &TempDir, arguments: &[&str]) -> (i32, String, String) {
    run(&mut command(directory.path(), arguments))
}

fn directory_of(files: &[(&str, &str)]) -> TempDir {
    let directory = tempdir().unwrap();
    for (name, content) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    directory
}

/// The row for `bytes`, worked out in floating point.
fn row(bytes: &[u8], name: &str) -> String {
    let mut counts = [0.0_f64; 256];
    bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1.0);
    let total = bytes.len() as f64;
    let terms = counts.iter().filter(|&&n| n > 0.0).map(|n| n / total * (total / n).log2());
    format!("{:.6}\t{}\t{name}\n", terms.sum::<f64>().abs(), bytes.len())
}

#[test]
fn known_inputs_give_known_rows_in_argument_order() {
    let files = directory_of(&[("empty", ""), ("same", "aaaa"), ("two", "abab"), ("odd", "aab")]);
    let (status, rows, summary) = scan(&files, &["two", "empty", "odd", "same", "two"]);
    let expected = "1.000000\t4\ttwo\n0.000000\t0\tempty\n0.918296\t3\todd\n\
                    0.000000\t4\tsame\n1.000000\t4\ttwo\n";
    assert_eq!((status, &*rows), (0, expected));
    assert!(summary.contains("5 files, 15 bytes") && summary.contains("accumulate"), "{summary}");
    assert!(!summary.contains('\r'), "a progress bar, and no terminal");
}

#[test]
fn many_files_of_awkward_sizes_agree_with_floating_point_on_any_number_of_workers() {
    let files = tempdir().unwrap();
    let mut expected = String::new();
    let mut state = 1_u32;
    let large = [65_535, 65_536, 65_537, 131_072, 4_500_000];
    for (index, size) in large.into_iter().chain((0..200).map(|n| n * n / 7)).enumerate() {
        let next = |_| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            ((state >> 16) % (index as u32 * 37 % 256 + 3)) as u8
        };
        let (name, bytes) = (format!("./{index:03}"), (0..size).map(next).collect::<Vec<_>>());
        fs::write(files.path().join(&name), &bytes).unwrap();
        expected += &row(&bytes, &name);
    }
    for workers in ["1", "2", "9"] {
        assert_eq!(scan(&files, &["--workers", workers, "."]).1, expected, "{workers} workers");
    }
}

#[test]
fn directories_are_walked_in_sorted_order_and_link_loops_are_not_followed() {
    let files = directory_of(&[("d/b", ""), ("d/a/z", ""), ("d/c/y", ""), ("d/B", "")]);
    symlink("..", files.path().join("d/a/up")).unwrap();
    symlink("self", files.path().join("d/self")).unwrap();
    let (status, rows, summary) = scan(&files, &["d"]);
    assert_eq!(rows, ["d/B", "d/a/z", "d/b", "d/c/y"].map(|name| row(b"", name)).concat());
    assert!(status == 0 && summary.contains("2 links or special files skipped"), "{summary}");
}

#[test]
fn an_unreadable_path_is_named_with_its_cause_and_the_rest_are_scanned() {
    let files = directory_of(&[("a", "ab"), ("b", "abc")]);
    symlink("loop", files.path().join("loop")).unwrap();
    let (status, rows, errors) = scan(&files, &["a", "missing", "loop", "b"]);
    assert_eq!((status, rows), (1, row(b"ab", "a") + &row(b"abc", "b")));
    assert!(errors.contains("scan: missing: No such file"), "{errors}");
    assert!(errors.contains("scan: loop: Too many levels"), "{errors}");
}

#[test]
fn an_input_that_fails_once_it_is_open_gets_no_row() {
    let files = directory_of(&[("a", "ab")]);
    let unreadable = File::open(files.path()).unwrap();
    let (status, rows, errors) = run(command(files.path(), &["-", "a"]).stdin(unreadable));
    assert_eq!((status, rows), (1, row(b"ab", "a")));
    assert!(errors.contains("scan: -: Is a directory"), "{errors}");
}

#[test]
#[cfg(target_os = "linux")]
fn odd_names_keep_to_their_line_and_column() {
    let names: [(&[u8], &str); 7] = [
        (b"\x1b[2J", r"\x1b[2J"),
        (b"--workers", "--workers"),
        (b"a\tb\nc\r", r"a\tb\nc\r"),
        (b"back\\n", r"back\\n"),
        ("naïve 名 %s".as_bytes(), "naïve 名 %s"),
        ("\u{202e}txt".as_bytes(), r"\xe2\x80\xaetxt"),
        (b"\xff\xfe", r"\xff\xfe"),
    ];
    let files = tempdir().unwrap();
    let mut scan = command(files.path(), &["--"]);
    for (name, _) in names {
        fs::write(files.path().join(OsStr::from_bytes(name)), "").unwrap();
        scan.arg(OsStr::from_bytes(name));
    }
    assert_eq!(run(&mut scan).1, names.map(|(_, shown)| row(b"", shown)).concat());
}

#[test]
#[cfg(target_os = "linux")]
fn standard_input_holds_back_no_earlier_row_and_takes_bounded_memory() {
    let files = directory_of(&[("a", "ab")]);
    let mut child = command(files.path(), &["a", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut rows = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(rows.next().unwrap(), "1.000000\t2\ta");

    let mut input = child.stdin.take().unwrap();
    io::copy(&mut io::repeat(0).take(24 << 20).chain(io::repeat(1).take(24 << 20)), &mut input)
        .unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let peak = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1).unwrap();
    drop(input);
    assert_eq!(rows.next().unwrap(), "1.000000\t50331648\t-");
    assert!(child.wait().unwrap().success());
    assert!(peak.parse::<u64>().unwrap() < 32 << 10, "{peak} KiB");
}

#[test]
fn a_closed_output_pipe_ends_the_scan_quietly() {
    let files = directory_of(&[("a", "ab")]);
    let (reader, mut closed) = io::pipe().unwrap();
    drop(reader);
    // A child that another test is starting may hold the reading end for a moment.
    while closed.write(b"?").is_ok() {}
    let (status, _, errors) = run(command(files.path(), &["a", "/dev/zero"]).stdout(closed));
    assert_eq!((status, &*errors), (0, ""));
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error() {
    let files = directory_of(&[("a", "ab")]);
    let full = File::options().write(true).open("/dev/full").unwrap();
    let (status, _, errors) = run(command(files.path(), &["a"]).stdout(full));
    assert!(status == 1 && errors.contains("standard output: No space"), "{errors}");
}

#[test]
fn a_bad_option_is_explained() {
    let files = tempdir().unwrap();
    for arguments in [
        &["--workers", "0"][..],
        &["--workers", "x"],
        &["--backend", "x"],
        &["--workers"],
        &["--what"],
    ] {
        let (status, rows, errors) = scan(&files, arguments);
        assert!(status == 2 && rows.is_empty() && errors.contains(arguments[0]), "{errors}");
    }
}

#[test]
fn with_no_path_it_scans_its_own_sources() {
    let (status, rows, _) = scan(&tempdir().unwrap(), &[]);
    let own = row(include_bytes!("../examples/scan/main.rs"), "./examples/scan/main.rs");
    assert!(status == 0 && rows.contains(&own) && !rows.contains("./target/"));
}

#[test]
fn a_fault_is_named_and_the_packets_that_it_frees_are_not_used_again() {
    let pool = ThreadPool::builder().workers(2).build().unwrap();
    let mut backend = backend::threads(&pool).unwrap();
    backend.counters.truncate(1);
    let gate = Arc::new(Barrier::new(2));
    let kernels_gate = gate.clone();
    let break_down = move |_: &[&[u8]], _: &mut [u8]| {
        kernels_gate.wait();
        panic!("a planted fault");
    };
    backend.kernel = HostKernel::new(|_| Some(pipeline::TABLE_BYTES), break_down);

    let mut scan = pipeline::Pipeline::new(&pool, backend).unwrap();
    let mut input = pipeline::Input { key: 0, packets: 0 };
    for _ in 0..pipeline::PACKETS {
        let packet = scan.packet().unwrap();
        scan.send(&mut input, packet).unwrap();
    }
    let summary = scan.end(input).unwrap();
    gate.wait();
    assert_eq!(pool.wait(summary, LIMIT), Ok(Err(Failure::Panicked)));

    let mut next = pipeline::Input { key: 1, packets: 0 };
    let error = match scan.packet() {
        Ok(packet) => panic!("it gave a packet, and then {:?}", scan.send(&mut next, packet)),
        Err(error) => error.downcast::<StreamError>().unwrap(),
    };
    assert_eq!(error, StreamError::Faulted(Failure::Panicked));
}

/// An accumulator with one key, whose counting jobs come to the test.
struct Rig {
    pool: ThreadPool,
    counter: postlude::Registration<Job<4>>,
    input: Input<4>,
    jobs: mpsc::Receiver<Job<4>>,
}

impl Rig {
    fn new(key: usize) -> Self {
        let pool = ThreadPool::builder().workers(1).build().unwrap();
        let (sender, jobs) = mpsc::channel();
        let counter = pool.register(2, move |job| sender.send(job).unwrap()).unwrap();
        let accumulator = pool.register(8, Accumulator([Tally::new()])).unwrap();
        let input = Input::new(key, counter.address(), accumulator.address());
        Self { pool, counter, input, jobs }
    }

    fn send(&mut self, bytes: [u8; 4]) -> Result<(), Refusal> {
        let packet = postlude::pool(1).unwrap().take(Packet { bytes, len: 4, ..Packet::new() });
        self.input.send(packet.unwrap()).map_err(|refused| refused.reason)
    }

    fn job(&self) -> Job<4> {
        self.jobs.recv_timeout(LIMIT).unwrap()
    }

    fn end(&mut self) -> Pending<Summary> {
        let (done, summary) = postlude::pool(1).unwrap().vacancy().unwrap().reply();
        self.input.end(done).unwrap();
        summary
    }

    fn outcome(&self, summary: Pending<Summary>) -> Result<Summary, Failure> {
        self.pool.wait(summary, LIMIT).unwrap()
    }
}

#[test]
fn the_end_of_an_input_may_overtake_its_packets() {
    let mut rig = Rig::new(0);
    rig.send(*b"aaaa").and(rig.send(*b"bbbb")).unwrap();
    let (summary, first, second) = (rig.end(), rig.job(), rig.job());
    [second, first].into_iter().for_each(entropy::count);
    assert_eq!(rig.outcome(summary), Ok(Summary { microbits: 1_000_000, bytes: 8 }));
}

#[test]
fn a_packet_that_is_never_counted_fails_its_input_and_not_the_next() {
    let mut rig = Rig::new(0);
    rig.send(*b"aaaa").and(rig.send(*b"bbbb")).unwrap();
    drop(rig.job());
    entropy::count(rig.job());
    let spoilt = rig.end();
    assert_eq!(rig.outcome(spoilt), Err(Failure::Abandoned));

    rig.send(*b"abcd").unwrap();
    entropy::count(rig.job());
    let next = rig.end();
    assert_eq!(rig.outcome(next), Ok(Summary { microbits: 2_000_000, bytes: 4 }));
}

#[test]
fn a_refused_packet_is_no_part_of_its_input() {
    let mut rig = Rig::new(0);
    let hold = rig.counter.hold().unwrap();
    rig.send(*b"aaaa").and(rig.send(*b"bbbb")).unwrap();
    assert_eq!(rig.send(*b"cccc"), Err(Refusal::Full));
    drop(hold);
    [rig.job(), rig.job()].into_iter().for_each(entropy::count);
    let summary = rig.end();
    assert_eq!(rig.outcome(summary), Ok(Summary { microbits: 1_000_000, bytes: 8 }));
}

#[test]
fn an_input_with_an_unknown_key_fails() {
    let mut rig = Rig::new(1);
    let summary = rig.end();
    assert!(matches!(rig.outcome(summary), Err(Failure::Code(_))));
}

//! The `agent` example, run as its users run it, with clients on loopback.
#![cfg(target_os = "linux")]

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::net::{SendFlags, send};
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, setrlimit};

mod example;

const LIMIT: Duration = Duration::from_secs(60);

static EXECUTABLE: LazyLock<PathBuf> = LazyLock::new(|| example::build("agent", "epoll"));

type Counters = HashMap<String, u64>;

struct Agent {
    process: Child,
    output: BufReader<UnixStream>,
    /// A copy of its standard output, for a test to fill.
    stdout: UnixStream,
    address: SocketAddr,
}

impl Agent {
    fn start(options: &[&str]) -> Self {
        Self::start_with(Command::new(&*EXECUTABLE).args(options))
    }

    fn start_with(command: &mut Command) -> Self {
        let (output, stdout) = UnixStream::pair().unwrap();
        output.set_read_timeout(Some(LIMIT)).unwrap();
        command
            .args(["--listen", "127.0.0.1:0"])
            .stdout(OwnedFd::from(stdout.try_clone().unwrap()));
        let process = command.spawn().unwrap();
        let (mut output, mut line) = (BufReader::new(output), String::new());
        output.read_line(&mut line).unwrap();
        let address = line.strip_prefix("listening on ").unwrap().trim_end().parse().unwrap();
        Self { process, output, stdout, address }
    }

    fn connect(&self) -> TcpStream {
        let client = TcpStream::connect(self.address).unwrap();
        client.set_read_timeout(Some(LIMIT)).unwrap();
        client.set_write_timeout(Some(LIMIT)).unwrap();
        client
    }

    /// Whatever a new client hears, though the agent may close on it at any point.
    fn try_to_ask(&self, bytes: &[u8]) -> String {
        let (mut client, mut answer) = (self.connect(), String::new());
        let _ = client.write_all(bytes).and_then(|()| client.shutdown(Shutdown::Write));
        let _ = client.read_to_string(&mut answer);
        answer
    }

    fn stats(&self) -> Counters {
        let (status, counters, _) = run(&["--stats", &self.process.id().to_string()]);
        assert_eq!(status, 0);
        parse(&counters)
    }

    fn await_count(&self, name: &str, count: u64) {
        until(|| self.stats()[name] >= count);
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Sends the first signal, and waits until the listener has closed. No client may end meanwhile.
    fn begin_to_stop(&self, signal: Signal) {
        let descriptors = || fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap();
        let with_listener = descriptors().count();
        self.signal(signal);
        until(|| descriptors().count() < with_listener);
    }

    fn exit(&mut self) -> ExitStatus {
        until(|| self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }

    /// The totals that it prints as it exits.
    fn totals(mut self) -> Counters {
        assert_eq!(self.exit().code(), Some(0));
        self.stdout.shutdown(Shutdown::Write).unwrap();
        let totals = parse(&std::io::read_to_string(&mut self.output).unwrap());
        let ends = ["answered", "failed", "timed-out", "cut-off"];
        assert_eq!(totals["accepted"], ends.iter().map(|&end| totals[end]).sum(), "{totals:?}");
        totals
    }

    fn stop(self) -> Counters {
        self.signal(Signal::TERM);
        self.totals()
    }

    fn status(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn run(options: &[&str]) -> (i32, String, String) {
    let output = Command::new(&*EXECUTABLE).args(options).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().unwrap(), out, err)
}

fn parse(counters: &str) -> Counters {
    let pairs = counters.lines().map(|line| line.split_once('\t').unwrap());
    pairs.map(|(name, count)| (name.into(), count.parse().unwrap())).collect()
}

fn until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < LIMIT, "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}

fn reply(client: &TcpStream) -> String {
    std::io::read_to_string(client).unwrap()
}

fn finish(mut client: &TcpStream, rest: &[u8]) -> String {
    client.write_all(rest).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    reply(client)
}

/// Sends a byte at a time until the agent has something to say, and returns that.
fn drip(mut client: &TcpStream) -> String {
    client.set_nonblocking(true).unwrap();
    until(|| client.write_all(b"a").is_err() || client.peek(&mut [0]).is_ok());
    // A byte that was never read makes the close a reset, which may follow the line.
    let mut line = String::new();
    client.set_nonblocking(false).unwrap();
    BufReader::new(client).read_line(&mut line).unwrap();
    line
}

/// Bytes whose length and entropy depend on `seed`.
fn input(seed: usize, length: usize) -> Vec<u8> {
    (0..length + seed).map(|index| (index * index % (2 + seed % 250)) as u8).collect()
}

fn assert_right(answer: &str, input: &[u8]) {
    let mut counts = [0_u32; 256];
    input.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    let shares = counts.iter().filter(|&&n| n > 0).map(|&n| f64::from(n) / input.len() as f64);
    let entropy: f64 = shares.map(|share| -share * share.log2()).sum();

    let (said, bytes) = answer.split_once('\t').unwrap_or_else(|| panic!("{answer:?}"));
    assert_eq!(bytes, format!("{}\n", input.len()));
    assert!((said.parse::<f64>().unwrap() - entropy).abs() < 1e-6, "{said} for {entropy}");
}

#[test]
fn a_client_reads_the_entropy_and_length_of_what_it_sent() {
    let agent = Agent::start(&[]);
    assert_eq!(finish(&agent.connect(), b"abcd"), "2.000000\t4\n");
    assert_eq!(finish(&agent.connect(), b""), "0.000000\t0\n");
    agent.await_count("answered", 2);
    let live = agent.stats();
    assert_eq!((live["accepted"], live["bytes"]), (2, 4));
    assert_eq!(agent.stop(), live);
}

#[test]
fn a_thousand_clients_some_slow_and_some_resetting_get_right_answers_in_32_mib() {
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors).unwrap();
    let agent = Agent::start(&["--idle-timeout", "600"]);
    let clients: Vec<_> = (0..1000).map(|seed| (seed, agent.connect())).collect();
    agent.await_count("accepted", 1000);

    let (mut slow, mut quick) = (Vec::new(), Vec::new());
    for (seed, mut client) in clients {
        let bytes = input(seed, 40_000);
        client.write_all(&bytes[..bytes.len() - 3]).unwrap();
        match seed % 10 {
            0 => rustix::net::sockopt::set_socket_linger(&client, Some(Duration::ZERO)).unwrap(),
            1 => slow.push((client, bytes)),
            _ => quick.push((client, bytes)),
        }
    }
    // The slow ones send a byte at a time, and stay open while all the others finish.
    let trickle = |left: usize| {
        for (client, bytes) in &slow {
            (&*client).write_all(&bytes[bytes.len() - left..][..1]).unwrap();
        }
    };
    trickle(3);
    for (client, bytes) in &quick {
        assert_right(&finish(client, &bytes[bytes.len() - 3..]), bytes);
    }
    trickle(2);
    for (client, bytes) in &slow {
        assert_right(&finish(client, &bytes[bytes.len() - 1..]), bytes);
    }

    let peak_kib = agent.status("VmHWM");
    println!("peak memory: {peak_kib} KiB");
    assert!(peak_kib < 32 << 10, "{peak_kib} KiB");
    let totals = agent.stop();
    assert_eq!((totals["answered"], totals["failed"]), (900, 100));
}

#[test]
fn with_no_packet_free_reading_stops_and_nothing_is_lost() {
    let agent = Agent::start(&["--packets", "1", "--idle-timeout", "600"]);
    let clients: Vec<_> = (0..20).map(|seed| (agent.connect(), input(seed, 300_000))).collect();
    thread::scope(|scope| {
        for (client, bytes) in &clients {
            scope.spawn(move || assert_right(&finish(client, bytes), bytes));
        }
    });
    assert!(agent.stop()["pauses"] > 0);
}

#[test]
fn a_client_beyond_the_limit_is_told_so_and_a_freed_place_starts_clean() {
    let agent = Agent::start(&["--max-connections", "1", "--idle-timeout", "600"]);
    let mut first = agent.connect();
    first.write_all(b"left over").unwrap();
    agent.await_count("bytes", 9);
    assert_eq!(reply(&agent.connect()), "error: too many connections\n");

    rustix::net::sockopt::set_socket_linger(&first, Some(Duration::ZERO)).unwrap();
    drop(first);
    // The place is free a moment after the reset, once its counts have been cleared.
    let mut answer = String::new();
    until(|| {
        answer = agent.try_to_ask(b"ab");
        answer != "error: too many connections\n"
    });
    assert_eq!(answer, "1.000000\t2\n");
    assert!(agent.stop()["refused"] >= 1);
}

#[test]
fn a_silent_client_is_told_so_and_dropped() {
    let agent = Agent::start(&["--idle-timeout", "0.02"]);
    assert_eq!(reply(&agent.connect()), "error: idle for too long\n");
    assert_eq!(agent.stop()["timed-out"], 1);
}

#[test]
fn dripping_clients_cannot_keep_every_slot() {
    let agent = Agent::start(&["--max-connections=3", "--total-timeout=0.2", "--idle-timeout=600"]);
    let clients = [(); 3].map(|()| agent.connect());
    thread::scope(|scope| {
        for client in &clients {
            scope.spawn(|| assert_eq!(drip(client), "error: connected for too long\n"));
        }
        until(|| agent.try_to_ask(b"ab") == "1.000000\t2\n");
    });
    assert!(agent.stop()["timed-out"] >= 3);
}

#[test]
fn a_deadline_that_passes_while_a_client_waits_for_a_packet_spoils_no_other_answer() {
    let agent = Agent::start(&["--packets=1", "--total-timeout=0.005", "--idle-timeout=600"]);
    thread::scope(|scope| {
        for seed in 0..16 {
            let (agent, bytes) = (&agent, input(seed, seed % 2 * 300_000));
            scope.spawn(move || {
                for answer in (0..30).map(|_| agent.try_to_ask(&bytes)) {
                    if answer != "error: connected for too long\n" {
                        assert_right(&answer, &bytes);
                    }
                }
            });
        }
    });
    let totals = agent.stop();
    assert_eq!(totals["answered"] + totals["timed-out"], 16 * 30);
}

#[test]
fn out_of_descriptors_it_rests_and_then_serves_everyone() {
    let script = r#"ulimit -n 32 && exec "$0" --idle-timeout 600 "$@""#;
    let start = Instant::now();
    let agent = Agent::start_with(Command::new("sh").args(["-c", script]).arg(&*EXECUTABLE));
    let clients: Vec<_> = (0..60).map(|_| agent.connect()).collect();
    agent.await_count("accept-errors", 2);
    for client in &clients {
        assert_eq!(finish(client, b"ab"), "1.000000\t2\n");
    }
    let tries = agent.stop()["accept-errors"];
    assert!(u128::from(tries) <= 1 + start.elapsed().as_millis() / 50, "it spun");
}

#[test]
fn sigterm_and_sigint_finish_accepted_work() {
    for signal in [Signal::TERM, Signal::INT] {
        let agent = Agent::start(&["--drain-timeout", "600", "--idle-timeout", "600"]);
        let mut client = agent.connect();
        client.write_all(b"ab").unwrap();
        agent.await_count("accepted", 1);
        agent.begin_to_stop(signal);
        assert_eq!(finish(&client, b"cd"), "2.000000\t4\n");
        assert_eq!(agent.totals()["answered"], 1);
    }
}

#[test]
fn a_client_that_never_finishes_is_cut_off_at_the_deadline_or_a_second_signal() {
    for (limit, second) in [("0.02", None), ("600", Some(Signal::INT))] {
        let agent = Agent::start(&["--drain-timeout", limit, "--idle-timeout", "600"]);
        let client = agent.connect();
        agent.await_count("accepted", 1);
        [Signal::TERM].into_iter().chain(second).for_each(|signal| agent.signal(signal));
        assert_eq!(reply(&client), "error: stopping\n");
        assert_eq!(agent.totals()["cut-off"], 1);
    }
}

#[test]
fn a_request_in_flight_at_sigterm_is_answered() {
    // With one packet, each read waits for the pool to give it back during the shutdown.
    let agent = Agent::start(&["--packets=1", "--drain-timeout=600", "--idle-timeout=600"]);
    let clients: Vec<_> = (0..8).map(|seed| (agent.connect(), input(seed, 300_000))).collect();
    for (client, bytes) in &clients {
        (&*client).write_all(&bytes[..1000]).unwrap();
    }
    agent.await_count("bytes", 8000);
    agent.begin_to_stop(Signal::TERM);
    thread::scope(|scope| {
        for (client, bytes) in &clients {
            scope.spawn(move || assert_right(&finish(client, &bytes[1000..]), bytes));
        }
    });
    assert_eq!(agent.totals()["answered"], 8);
}

#[test]
fn idle_and_slow_clients_do_not_hold_a_shutdown_beyond_its_limit() {
    let agent = Agent::start(&["--drain-timeout=0.1", "--idle-timeout=600"]);
    let (idle, slow) = (agent.connect(), agent.connect());
    agent.await_count("accepted", 2);
    agent.signal(Signal::TERM);
    assert_eq!(drip(&slow), "error: stopping\n");
    assert_eq!(reply(&idle), "error: stopping\n");
    assert_eq!(agent.totals()["cut-off"], 2);
}

#[test]
fn a_second_signal_ends_a_slow_shutdown() {
    for signal in [Signal::TERM, Signal::INT] {
        let agent = Agent::start(&["--drain-timeout=600", "--idle-timeout=600"]);
        let client = agent.connect();
        agent.await_count("accepted", 1);
        agent.begin_to_stop(signal);
        agent.signal(signal);
        assert_eq!(reply(&client), "error: stopping\n");
        assert_eq!(agent.totals()["cut-off"], 1);
    }
}

#[test]
fn a_third_signal_kills_an_agent_that_is_stuck() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut agent = Agent::start(&["--drain-timeout=600", "--idle-timeout=600"]);
        // With its output full, it blocks as it prints the counters.
        while send(&agent.stdout, &[0; 4096], SendFlags::DONTWAIT).is_ok() {}
        let client = agent.connect();
        agent.await_count("accepted", 1);
        agent.begin_to_stop(signal);
        agent.signal(signal);
        assert_eq!(reply(&client), "error: stopping\n");
        agent.signal(signal);
        assert_eq!(agent.exit().signal(), Some(signal.as_raw()));
    }
}

#[test]
fn bad_options_a_taken_port_and_another_process_get_clear_errors() {
    let bad = ["--listen=x", "--max-connections=0", "--idle-timeout=-1", "--stats=me", "extra"];
    let times =
        ["--total-timeout=0", "--total-timeout=-1", "--total-timeout=inf", "--total-timeout"];
    for bad in bad.into_iter().chain(times) {
        let (status, _, complaint) = run(&[bad]);
        assert_eq!(status, 2);
        assert!(complaint.ends_with("see --help\n"), "{complaint}");
    }
    let agent = Agent::start(&[]);
    let (status, _, complaint) = run(&["--listen", &agent.address.to_string()]);
    assert!(status == 1 && complaint.contains("cannot listen on 127.0.0.1:"), "{complaint}");
    let (status, _, complaint) = run(&["--stats", &std::process::id().to_string()]);
    assert!(status == 1 && complaint.contains("no such region"), "{complaint}");
}

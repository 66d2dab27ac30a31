//! The benchmark and its publishing tool, run as commands. No test looks at a speed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::thread;

fn bench(arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_postlude-bench"));
    command.args(arguments.split(' ')).output().unwrap()
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

/// The scenario and contender of each row, whose figures are checked to be in order.
fn rows(arguments: &str) -> Vec<String> {
    let output = bench(arguments);
    assert!(output.status.success(), "{}", text(&output.stderr));
    let name = |line: &str| {
        let fields: Vec<_> = line.split('\t').collect();
        let [scenario, contender, median, min, max] = fields.try_into().unwrap();
        let figures = [min, median, max].map(|figure| figure.parse::<f64>().unwrap());
        assert!(figures.is_sorted(), "{line}");
        format!("{scenario} {contender}")
    };
    text(&output.stdout).lines().map(name).collect()
}

#[test]
fn every_case_passes_its_checksum() {
    let rows = rows("--tsv --samples 1 --operations 19");
    for expected in ["same-thread kanal", "8-to-4 postlude", "wake-p99 tokio", "mesh-2 stakker"] {
        assert!(rows.iter().any(|row| row == expected), "no {expected}");
    }
    assert_eq!(rows.iter().any(|row| row == "mesh-2 actix"), cfg!(feature = "actix"));
}

#[test]
fn filters_choose_the_rows() {
    let rows = rows("--tsv --quick --scenario same-thread --contender std,kanal");
    assert_eq!(rows, ["same-thread kanal", "same-thread std"]);
}

#[test]
fn scaling_runs_from_one_worker_to_one_a_cpu() {
    let cpus = thread::available_parallelism().unwrap();
    let rows = rows("--scaling --tsv --samples 1 --operations 200");
    for series in ["mesh-1us-N postlude", "mesh-1us-N tokio", "mesh-N postlude", "mesh-N tokio"] {
        for workers in ["1", &cpus.to_string()] {
            assert!(rows.contains(&series.replace('N', workers)), "no {series} for {workers}");
        }
    }
}

#[test]
fn scaling_shows_the_speed_up_of_hundreds_of_workers() {
    let output = bench("--scaling=260 --scenario mesh --samples 1 --operations 200");
    assert!(output.status.success(), "{}", text(&output.stderr));
    let lines = text(&output.stdout).lines().skip(1);
    let lines: Vec<Vec<_>> = lines.map(|line| line.split_whitespace().collect()).collect();
    let workers: Vec<_> = lines.iter().map(|line| line[1]).collect();
    assert_eq!(workers, ["1", "2", "4", "8", "16", "32", "64", "128", "256", "260"]);
    let number = |field: &str| field.trim_end_matches('x').parse::<f64>().unwrap();
    for line in &lines {
        for time in [2, 4] {
            let speed_up = number(lines[0][time]) / number(line[time]);
            assert!(
                (number(line[time + 1]) - speed_up).abs() <= 0.01 * (1.0 + speed_up),
                "{line:?}"
            );
        }
    }
}

#[test]
fn bad_options_are_named() {
    for (arguments, complaint) in [
        ("--scenario 3-to-3", "no scenario \"3-to-3\""),
        ("--contender nobody", "no contender \"nobody\""),
        ("--scenario packets --contender rayon", "takes part"),
        ("--samples 0", "\"0\""),
        ("--scaling=0", "\"0\""),
        ("--scaling --scenario ring", "there are mesh, mesh-1us"),
        ("--fast", "--fast"),
    ] {
        let output = bench(arguments);
        assert!(!output.status.success(), "{arguments}");
        assert!(text(&output.stderr).contains(complaint), "{arguments}");
    }
}

const PAGE: &str = "before\n<!-- results -->\nstale\n<!-- /results -->\nafter\n";

fn publish(name: &str, tsv: &str) -> (Output, PathBuf) {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join("performance.tsv"), tsv).unwrap();
    fs::write(directory.join("performance.md"), PAGE).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_publish"));
    (command.arg(&directory).output().unwrap(), directory)
}

#[test]
fn publishing_shows_lost_rows_as_plainly_as_won_ones() {
    let tsv = "won\tpostlude\t10\t9\t11\nwon\tstd\t25\t20\t30\n\
               lost\tpostlude\t2469000\t1\t3000000\nlost\tstd\t1234500\t1\t2000000\n";
    let (output, directory) = publish("publish", tsv);
    assert!(output.status.success(), "{}", text(&output.stderr));
    let table = "| scenario | postlude | std | lead |\n|---|--:|--:|--:|\n\
                 | `won` | **10.0** | 25.0 | 2.50x |\n\
                 | `lost` | 2,469,000 | **1,234,500** | 0.50x |\n";
    let page = fs::read_to_string(directory.join("performance.md")).unwrap();
    assert_eq!(page, PAGE.replace("stale\n", table));
    let chart = fs::read_to_string(directory.join("performance.svg")).unwrap();
    assert_eq!(chart.matches("<rect class=").count(), 4);
    assert!(chart.contains("class='ours' x='70' y='20' width='56.0'"));
}

#[test]
fn a_table_has_only_contenders_that_meet_in_one_row() {
    let results = [
        "a postlude",
        "a std",
        "a tokio",
        "floor rtrb",
        "b postlude",
        "b tokio",
        "c postlude",
        "c tokio",
        "c actix",
        "d postlude",
        "d tokio",
        "e std",
    ];
    let tsv = results.map(|row| row.replace(' ', "\t") + "\t100\t100\t100\n").concat();
    let (output, directory) = publish("publish-split", &tsv);
    assert!(output.status.success(), "{}", text(&output.stderr));
    let tables = "| scenario | postlude | std | tokio | lead |\n|---|--:|--:|--:|--:|\n\
                  | `a` | **100** | **100** | **100** | 1.00x |\n\
                  | `b` | **100** | | **100** | 1.00x |\n\
                  | `e` | | 100 | | |\n\n\
                  | scenario | rtrb |\n|---|--:|\n\
                  | `floor` | 100 |\n\n\
                  | scenario | postlude | tokio | actix | lead |\n|---|--:|--:|--:|--:|\n\
                  | `c` | **100** | **100** | **100** | 1.00x |\n\
                  | `d` | **100** | **100** | | 1.00x |\n";
    let page = fs::read_to_string(directory.join("performance.md")).unwrap();
    assert_eq!(page, PAGE.replace("stale\n", tables));
}

#[test]
fn bad_results_leave_the_page_alone() {
    for tsv in
        ["", "a\tb\t1\t1\n", "<a>\tb\t1\t1\t1\n", "a\tb\tNaN\t1\t1\n", &"a\tb\t1\t1\t1\n".repeat(2)]
    {
        let (output, directory) = publish("publish-bad", tsv);
        assert_eq!(output.status.code(), Some(1), "{tsv:?}");
        let page = fs::read_to_string(directory.join("performance.md")).unwrap();
        assert_eq!(page, PAGE);
    }
}

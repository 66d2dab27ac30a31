//! The `scan` example on its two backends.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

static EXECUTABLE: LazyLock<PathBuf> = LazyLock::new(|| crate::example::build("scan", "cuda"));

/// Scans many small files, an empty one, and one of more packets than there are.
fn scan(backend: &str, driver: &Path) -> Output {
    let large =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{:?}", std::thread::current().id()));
    let bytes = (0..2_500_000_u64).map(|index| (index * index % 251) as u8);
    std::fs::write(&large, bytes.collect::<Vec<_>>()).unwrap();
    let mut scan = Command::new(&*EXECUTABLE);
    scan.args(["--backend", backend, "core/src", "/dev/null"]).arg(large);
    scan.current_dir(ROOT).env("LD_PRELOAD", driver).output().unwrap()
}

#[test]
fn both_backends_print_the_same_lines() {
    let [threads, cuda] = ["threads", "cuda"].map(|name| scan(name, &cuda_double::library_path()));
    assert!(threads.status.success() && cuda.status.success(), "{threads:?} {cuda:?}");
    let rows = String::from_utf8(cuda.stdout).unwrap();
    assert!(rows.contains("\t2500000\t") && rows.lines().count() > 20);
    assert_eq!(rows, String::from_utf8(threads.stdout).unwrap());
}

#[test]
fn with_no_driver_it_says_so_in_one_line() {
    let output = scan("cuda", Path::new(""));
    // A machine that has a driver has nothing to say here.
    if !Path::new("/proc/driver/nvidia").exists() {
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), &[][..]));
        let said = String::from_utf8(output.stderr).unwrap();
        let expected =
            ["scan: no CUDA driver is installed\n", "scan: the CUDA driver sees no GPU\n"];
        assert!(expected.contains(&&*said), "{said}");
    }
}

//! Building other programs against the core.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, thread};

const PRELUDE: &str = "#![allow(unused)]
    use std::{cell::Cell, rc::Rc, sync::Arc};
    use postlude_core::{backend::*, *};
    fn any<T>() -> T { loop {} }
    fn send<T: Send>() {}
    fn sync<T: Sync>() {}
    #[derive(Clone, Copy)] #[repr(align(16))] struct Aligned(u8);";

/// The features that these tests were built with.
const FEATURES: [(&str, bool); 9] = [
    ("platform", cfg!(feature = "platform")),
    ("statics", cfg!(feature = "statics")),
    ("sources", cfg!(feature = "sources")),
    ("lifecycle", cfg!(feature = "lifecycle")),
    ("async", cfg!(feature = "async")),
    ("figures", cfg!(feature = "figures")),
    ("stream", cfg!(feature = "stream")),
    ("trace", cfg!(feature = "trace")),
    ("host", cfg!(feature = "host")),
];

fn target_dir() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs")
}

/// A Cargo command for the core alone, so that no other package adds to `features`.
pub fn cargo(command: &str, features: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([command, "--quiet", "--offline", "--features", features, "--target-dir"]);
    cargo.arg(target_dir()).env("CARGO_PROFILE_DEV_DEBUG", "false").env_remove("RUSTFLAGS");
    cargo
}

/// Where the core is built, with the features of these tests.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let features: Vec<_> = FEATURES.iter().filter_map(|&(name, on)| on.then_some(name)).collect();
    assert!(cargo("build", &features.join(",")).status().unwrap().success());
    target_dir().join("debug")
});

/// The errors, if it does not build. It is a real build, since a check does not evaluate generic
/// constants.
pub fn build(definition: &str, body: &str) -> Result<(), String> {
    let name = thread::current().name().unwrap_or("case").replace(':', "_");
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .current_dir(&*LIBRARY)
        .args(["-", "--edition=2024", "--emit=obj", "-Ldependency=deps"])
        .args(["--extern=postlude_core=libpostlude_core.rlib", "--crate-name", &name])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    write!(rustc.stdin.take().unwrap(), "{PRELUDE} {definition} fn main() {body}").unwrap();
    let output = rustc.wait_with_output().unwrap();
    output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into())
}

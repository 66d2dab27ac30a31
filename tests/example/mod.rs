//! Building an example for a test. Cargo does not do that for a test that is run alone, nor say
//! where an example is.

use std::path::PathBuf;
use std::process::{Command, Stdio};

pub fn build(name: &str, features: &str) -> PathBuf {
    let build = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--example", name, "--features", features])
        .args(["--package", "postlude", "--message-format", "json"])
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(build.status.success());
    let messages = String::from_utf8(build.stdout).unwrap();
    let (_, path) = messages.rsplit_once(r#""executable":""#).unwrap();
    path.split('"').next().unwrap().into()
}

//! The whole program, on the pool's streams and on the double of the CUDA driver.
#![cfg(target_os = "linux")]

use std::process::Command;

#[test]
fn both_backends_agree_with_a_plain_loop() {
    for backend in ["threads", "cuda"] {
        let mut infer = Command::new(env!("CARGO_BIN_EXE_infer"));
        let output =
            infer.arg(backend).env("LD_PRELOAD", cuda_double::library_path()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(
            said.starts_with("1000 answers agree with a plain loop, and 0 timed out\n"),
            "{said}"
        );
        assert!(said.ends_with("0 panicked, 0 leaked\n"), "{said}");
    }
}

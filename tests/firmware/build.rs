//! Links each program with the board's script.

fn main() {
    println!("cargo::rustc-link-arg-bins=-Tboard.x");
    println!("cargo::rerun-if-changed=build.rs");
}

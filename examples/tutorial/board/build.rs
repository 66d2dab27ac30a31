//! Lets the linker find the board's `memory.x`, which is the firmware example's.

fn main() {
    println!("cargo::rustc-link-search={}/../../firmware", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=../../firmware/memory.x");
}

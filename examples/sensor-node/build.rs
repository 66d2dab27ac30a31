//! Hands the linker the memory map and the script of `cortex-m-rt`.

fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("none") {
        println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
        println!("cargo::rustc-link-arg-bins=-Tlink.x");
        // Functions whose code is the same share one copy.
        println!("cargo::rustc-link-arg-bins=--icf=all");
    }
    println!("cargo::rerun-if-changed=memory.x");
}

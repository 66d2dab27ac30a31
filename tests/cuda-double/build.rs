//! Gives the library the driver's soname, so that once it is loaded it answers for the driver.
//!
//! Its file keeps another name: Cargo puts the build folder on the library path, where a
//! `libcuda.so` would shadow a real driver for every `cargo run`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so");
    }
}

//! Chooses the board by the target, and hands the linker its memory map.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let board = match env::var("TARGET")?.as_str() {
        "thumbv6m-none-eabi" => "microbit",
        "thumbv7m-none-eabi" | "thumbv7m-nuttx-eabi" => "mps2",
        "riscv32imac-unknown-none-elf" => "virt",
        other => return Err(format!("there is no board for {other}").into()),
    };
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::copy(format!("memory/{board}.x"), out.join("memory.x"))?;
    fs::copy("memory/device.x", out.join("device.x"))?;
    // cortex-m-rt includes the two files by itself, and riscv-rt does not.
    let script = match board {
        "virt" => "INCLUDE memory.x\nINCLUDE device.x\nINCLUDE link.x\n",
        _ => "INCLUDE link.x\n",
    };
    fs::write(out.join("board.x"), script)?;

    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rustc-check-cfg=cfg(board, values(\"microbit\", \"mps2\", \"virt\"))");
    println!("cargo::rustc-cfg=board=\"{board}\"");
    println!("cargo::rerun-if-changed=memory");
    Ok(())
}

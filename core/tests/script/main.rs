//! Plays seeded scripts on whichever build of the core it is linked with, and prints all that a
//! user would see. The `both_builds` test runs it on each, and compares the two transcripts.

mod handler;
mod patterns;
mod player;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../host/system/mod.rs"]
mod system;
mod world;

const SEEDS: u64 = 400;
const OPERATIONS: usize = 250;

fn main() {
    println!("{}", if cfg!(feature = "host") { "multicore" } else { "small" });
    for seed in 0..SEEDS {
        print!("seed {seed}\n{}", player::play(seed, OPERATIONS));
    }
}

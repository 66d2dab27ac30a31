//! Posts work to a handler on a thread pool, and hears back.

use std::time::Duration;

use postlude::{Completion, Done, ThreadPool};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = ThreadPool::builder().workers(2).build()?;

    // Each handler has a mailbox of fixed capacity. After this, nothing is allocated.
    let counter = pool.register(16, |(text, done): (&str, Completion<usize>)| {
        done.complete(text.split_whitespace().count());
    })?;
    let printer = pool.register(16, |done: Done<usize>| match done.result {
        Ok(words) => println!("line {} has {words} words", done.key),
        Err(failure) => println!("line {} failed: {failure}", done.key),
    })?;

    for (line, text) in (1..).zip(["post work from anywhere", "and hear back exactly once"]) {
        // The answer's slot is reserved first, so it cannot be lost.
        counter.post((text, printer.reserve(line, |done| done)?))?;
    }

    println!("{}", pool.shutdown(Duration::from_secs(5)));
    Ok(())
}

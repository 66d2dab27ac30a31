//! Supervision: a handler that panics is replaced by a fresh one, at the same address and with the
//! same backlog. When that happens too often it is retired, and a supervisor hears of it.
//!
//! The two panics are meant. Rust prints them on standard error as usual.

use std::time::Duration;

use postlude::{Context, Gone, Handler, ThreadPool, restarting, with_context};

const MINUTE: Duration = Duration::from_secs(60);

/// Adds numbers up, and trusts its input too much.
struct Adder {
    total: u32,
}

impl Adder {
    fn new() -> Self {
        println!("a fresh adder starts from 0");
        Self { total: 0 }
    }
}

impl Handler<&'static str> for Adder {
    fn handle(&mut self, text: &'static str, _: &Context<&'static str>) {
        self.total += text.parse::<u32>().expect("a number");
        println!("{text} makes {}", self.total);
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = ThreadPool::builder().build()?;

    // Posts wait in a mailbox that has no handler yet.
    let texts = postlude::mailbox(8)?;
    for text in ["1", "2", "three", "4", "five", "6"] {
        texts.post(text)?;
    }

    // One restart a minute is allowed, so "three" costs only the total, and "five" is the end.
    let adder = pool.register(&texts, restarting(1, MINUTE, Adder::new))?;

    // This supervisor stops the program. Another might register a new handler at `texts`.
    let supervise = with_context(|gone: Gone, cx| {
        println!("the adder has gone: {}", gone.reason);
        cx.scheduler().request_shutdown(MINUTE);
    });
    let supervisor = pool.register(1, supervise)?;
    // It tells even of a handler that has gone already. To drop it would end it.
    let _monitor = supervisor.monitor(&adder, 0, |gone| gone)?;

    // The report counts both panics, and the "6" that was left in the mailbox.
    pool.wait(pool.stopped(), MINUTE)?;
    println!("{}", pool.shutdown(MINUTE));
    Ok(())
}

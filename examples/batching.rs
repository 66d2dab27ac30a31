//! Batching: a logger writes its lines together, when the batch is full, when one of them has
//! waited as long as it may, and at shutdown, so that the last lines are not lost.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use postlude::{Context, Handler, LifeEvent, ThreadPool, Timer};

const BATCH: usize = 3;
const SOON: Duration = Duration::from_millis(10);
const WHENEVER: Duration = Duration::from_secs(600);

enum Event {
    /// A line, and how long it may wait.
    Line(&'static str, Duration),
    Due,
    Life(LifeEvent),
}

struct Logger {
    lines: Vec<&'static str>,
    timers: Vec<Timer>,
    /// It stands for a file.
    disk: Sender<String>,
}

impl Logger {
    fn flush(&mut self, why: &str) {
        // A timer that is cancelled is never heard, even if it is due already.
        for timer in self.timers.drain(..) {
            timer.cancel();
        }
        self.disk.send(format!("{why}: {:?}", self.lines)).expect("the disk outlives the logger");
        self.lines.clear();
    }
}

impl Handler<Event> for Logger {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
        Some(Event::Life)
    }

    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        match event {
            Event::Line(line, _) if self.lines.len() + 1 == BATCH => {
                self.lines.push(line);
                self.flush("full");
            }
            Event::Line(line, patience) => {
                self.lines.push(line);
                match cx.after(patience, 0, |_| Event::Due) {
                    Ok(timer) => self.timers.push(timer),
                    Err(_) => self.flush("cannot wait"), // as for a line that comes after `Stop`
                }
            }
            Event::Due => self.flush("due"),
            // It comes after every line that was posted before the shutdown began.
            Event::Life(LifeEvent::Stop) if !self.lines.is_empty() => self.flush("stopping"),
            Event::Life(_) => {}
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = ThreadPool::builder().build()?;
    let (disk, writes) = mpsc::channel();
    let logger = pool.register(16, Logger { lines: Vec::new(), timers: Vec::new(), disk })?;

    for line in ["one", "two", "three", "four"] {
        logger.post(Event::Line(line, WHENEVER))?;
    }
    logger.post(Event::Line("an error", SOON))?;
    writes.iter().take(2).for_each(|write| println!("{write}"));

    logger.post(Event::Line("last words", WHENEVER))?;
    let report = pool.shutdown(Duration::from_secs(60));
    println!("{}\n{report}", writes.recv()?);
    Ok(())
}

//! Timeout and retry: a client asks a server that never answers its first two questions.
//!
//! Each try is a request, which has exactly one outcome: the answer, or a failure such as
//! `TimedOut`. A late answer is dropped, so the client cannot take it for that of a newer try.

use std::time::Duration;

use postlude::{Address, Completion, Context, Done, Failure, Handler, ThreadPool};

/// How long each try waits. The client backs off, so as not to swamp a server that is only slow.
const LIMITS: [Duration; 3] =
    [Duration::from_millis(10), Duration::from_millis(100), Duration::from_secs(60)];

enum Event {
    Ask,
    /// The key is the index of the try.
    Answered(Done<u32>),
}

struct Client {
    server: Address<Completion<u32>>,
}

impl Client {
    fn ask(&self, attempt: u64, cx: &Context<Event>) {
        let Some(&limit) = LIMITS.get(attempt as usize) else {
            return println!("gave up after {attempt} tries");
        };
        println!("asking, with a limit of {limit:?}");
        match cx.request(limit, attempt, Event::Answered) {
            Ok((question, _request)) => {
                // A question that is refused comes back, and that becomes its outcome.
                if let Err(refused) = self.server.post(question) {
                    refused.payload.fail(refused.reason.into());
                }
            }
            Err(error) => println!("cannot ask: {error}"),
        }
    }
}

impl Handler<Event> for Client {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        match event {
            Event::Ask => self.ask(0, cx),
            Event::Answered(done) => match done.result {
                Ok(answer) => println!("the answer is {answer}"),
                Err(Failure::TimedOut) => {
                    println!("no answer in time");
                    self.ask(done.key + 1, cx);
                }
                Err(failure) => println!("not worth another try: {failure}"),
            },
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = ThreadPool::builder().build()?;

    // To drop a question would report it as abandoned, so a silent server has to keep it.
    let mut ignored = Vec::new();
    let server = pool.register(4, move |question: Completion<u32>| match ignored.len() {
        0 | 1 => ignored.push(question),
        _ => question.complete(42),
    })?;
    let client = pool.register(4, Client { server: server.address() })?;
    client.post(Event::Ask)?;

    // A request that is out counts as work, so this waits for the last outcome.
    println!("{}", pool.shutdown(Duration::from_secs(120)));
    Ok(())
}

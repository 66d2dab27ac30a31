//! Back-pressure: when the last stage of a pipeline stalls, the first waits, and nothing is lost.
//!
//! A thread blocks for room. A handler may not, so it asks to hear of room, and meanwhile holds
//! the mailbox that its data comes by. That fills in turn, and stops whoever posts to it.

use std::error::Error;
use std::time::Duration;

use postlude::{Address, AddressExt, Context, Done, Handler, Hold, Permit};
use postlude::{Registration, Spawner, ThreadPool};

const LIMIT: Duration = Duration::from_secs(60);

enum Event {
    Number(u32),
    Room(Done<Permit<u32>>),
}

struct Squarer {
    /// A second mailbox, so that a hold on it does not keep `Event::Room` out too.
    input: Registration<u32>,
    output: Address<u32>,
    spawner: Spawner,
    waiting: Option<(u32, Hold)>,
}

impl Handler<Event> for Squarer {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        match event {
            Event::Number(number) => {
                // It is `post` for a caller that will wait: being full is not counted as a refusal.
                let Err(refused) = self.output.offer(number * number) else { return };
                let room = cx.reserve(0, Event::Room).expect("there is one wait at a time");
                self.spawner.when_room(self.output.clone(), room).expect("it has a place for that");
                self.waiting = Some((refused.payload, self.input.hold().expect("it is our own")));
            }
            Event::Room(room) => {
                // The hold ends with this call.
                let (square, _hold) = self.waiting.take().expect("a square waits for this room");
                match room.result {
                    Ok(permit) => permit.post(square),
                    Err(failure) => eprintln!("{square} is lost: {failure}"),
                }
            }
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let pool = ThreadPool::builder().build()?;
    let printer = pool.register(2, |square: u32| println!("printed {square}"))?;
    let (numbers, spawner) = (postlude::mailbox(2)?, pool.spawner(1, "waits")?);
    pool.try_register_from(1, "squarer", |me| {
        let input = me.add_mailbox(&numbers, Event::Number)?;
        Ok::<_, Box<dyn Error>>(Squarer {
            input,
            output: printer.address(),
            spawner,
            waiting: None,
        })
    })?;

    // The printer stalls. Two numbers fit in each mailbox, and the squarer keeps one.
    let stall = printer.hold()?;
    for number in 1..=5 {
        numbers.post_timeout(number, LIMIT)?;
    }
    if let Err(refused) = numbers.post(6) {
        println!("5 numbers are on their way, and {} comes back: {refused}", refused.payload);
    }

    drop(stall);
    for number in 6..=8 {
        numbers.post_timeout(number, LIMIT)?;
    }
    let report = pool.shutdown(LIMIT);
    if report.is_clean() { Ok(()) } else { Err(report.to_string().into()) }
}

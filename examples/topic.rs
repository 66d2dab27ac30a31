//! A topic: a thermometer publishes readings, and does not know who hears them.
//!
//! Each subscriber has its own message type, and its own rule for when it is full. A display would
//! sooner miss a reading than hold the others up. A recorder must have every one.

use std::time::Duration;

use postlude::{LifeEvent, Published, ThreadPool, Topic, WhenFull, with_life};

const LIMIT: Duration = Duration::from_secs(60);

static TEMPERATURES: Topic<i16, 4> = Topic::new();

enum Record {
    Temperature(Published<i16>),
    Life(LifeEvent),
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pool = ThreadPool::builder().build()?;

    let display = pool.register(1, |reading: Published<i16>| {
        println!("the display shows {}, and has missed {}", reading.value, reading.missed);
    })?;
    TEMPERATURES.subscribe(display.address(), WhenFull::Miss)?;

    let mut history = Vec::new();
    let record = move |event| match event {
        Record::Temperature(reading) => history.push(reading.value),
        Record::Life(LifeEvent::Start) => {}
        Record::Life(LifeEvent::Stop) => println!("the recorder has {history:?}"),
    };
    let recorder = pool.register(3, with_life(Record::Life, record))?;
    TEMPERATURES.subscribe(recorder.adapt(Record::Temperature), WhenFull::Refuse)?;

    // Both stall. The display has room for one reading, and the recorder for three.
    let stalls = (display.hold()?, recorder.hold()?);
    for degrees in 20..=23 {
        match TEMPERATURES.publish(degrees) {
            Ok(sent) => println!("{degrees} reached {}, missed {}", sent.reached, sent.missed),
            Err(refused) => println!("{} went to nobody: {refused}", refused.payload),
        }
    }

    // Once they have caught up, the reading that came back is published again. A publisher that
    // waits only for those who would refuse it awaits `TEMPERATURES.ready()`.
    drop(stalls);
    pool.wait_idle(LIMIT)?;
    TEMPERATURES.publish(23)?;
    pool.wait_idle(LIMIT)?;

    println!("{}", pool.shutdown(LIMIT));
    Ok(())
}

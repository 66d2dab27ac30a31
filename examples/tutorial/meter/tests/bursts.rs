use meter::{Event, Meter};
use std::{error::Error, sync::mpsc, time::Duration};

#[test]
fn a_second_of_silence_ends_a_burst() -> Result<(), Box<dyn Error>> {
    let (sim, (record, bursts)) = (postlude::Sim::new(), mpsc::channel());
    let recorder = sim.register(4, move |bytes| record.send(bytes).unwrap())?;
    let meter = sim.register(4, Meter::new(recorder.address()))?;
    for (bytes, silence) in [(2, 999), (3, 1000), (4, 1000)] {
        meter.post(Event::Bytes(bytes))?;
        sim.advance(Duration::from_millis(silence));
    }
    assert_eq!(Vec::from_iter(bursts.try_iter()), [5, 4]);
    Ok(())
}

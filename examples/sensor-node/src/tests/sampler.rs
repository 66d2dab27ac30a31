use std::cell::Cell;
use std::rc::Rc;

use crate::sampler::{Reading, Readings, sample};
use crate::watchdog::{self, Ping};
use embedded_hal_async::i2c::{ErrorKind, ErrorType, I2c, Operation};
use postlude::{PoolHandle, Priority, Published, Shared, Sim, WhenFull};

use super::{Log, leak, ms, recorder};

#[derive(Clone, Copy, Default)]
pub enum Condition {
    #[default]
    Sound,
    Garbled,
    Absent,
    Stuck,
}

pub struct Sht4x(pub Rc<Cell<Condition>>);

impl ErrorType for Sht4x {
    type Error = ErrorKind;
}

impl I2c for Sht4x {
    async fn transaction(&mut self, _: u8, steps: &mut [Operation<'_>]) -> Result<(), ErrorKind> {
        let crc = match self.0.get() {
            Condition::Sound => 0x92,
            Condition::Garbled => 0,
            Condition::Absent => return Err(ErrorKind::Other),
            Condition::Stuck => std::future::pending().await,
        };
        if let [Operation::Read(bytes)] = steps {
            bytes.copy_from_slice(&[0xBE, 0xEF, crc, 0x66, 0x66, 0x93]);
        }
        Ok(())
    }
}

struct Bench {
    sim: Sim,
    sensor: Rc<Cell<Condition>>,
    pool: PoolHandle<Reading>,
    /// Each reading's place, sequence and temperature, once for each subscriber.
    seen: Log<(u16, u16, u16)>,
    at_watchdog: Log<watchdog::Event>,
}

impl Bench {
    fn new() -> Self {
        let (sim, topic, seen) = (Sim::new(), leak(Readings::new()), Log::default());
        for _ in 0..3 {
            let seen = seen.clone();
            let note = move |Published { value, .. }: Published<Shared<Reading>>| {
                seen.borrow_mut().push((value.place(), value.sequence, value.temperature));
            };
            topic.subscribe(sim.register(2, note).unwrap().address(), WhenFull::Miss).unwrap();
        }
        let (sensor, pool) = (Rc::default(), postlude::pool(2).unwrap());
        let (watchdog, at_watchdog) = recorder(&sim);
        let spawner = sim.spawner::<1024>(1, Priority::Normal).unwrap();
        let (bus, delay) = (Sht4x(Rc::clone(&sensor)), spawner.delay().unwrap());
        let sampler = sample(bus, delay, leak(sim.clock()), pool.clone(), topic, Ping(watchdog));
        spawner.spawn(sampler, recorder(&sim).0.reserve(0, |_| ()).unwrap()).unwrap();
        Self { sim, sensor, pool, seen, at_watchdog }
    }
}

#[test]
fn the_async_driver_feeds_three_subscribers_with_no_copy_every_period() {
    let bench = Bench::new();
    // The driver waits 9 ms for a measurement.
    bench.sim.advance(ms(9));
    for sequence in 1..=3 {
        bench.sim.advance(ms(49));
        assert!(bench.seen.borrow().is_empty());
        bench.sim.advance(ms(1));
        let seen = bench.seen.take();
        assert_eq!(seen, [(seen[0].0, sequence, 0xBEEF); 3]);
        assert_eq!(bench.pool.figures().depth, 0);
    }
}

#[test]
fn a_measurement_that_fails_is_left_out_and_the_watchdog_is_still_told() {
    for condition in [Condition::Garbled, Condition::Absent] {
        let bench = Bench::new();
        bench.sensor.set(condition);
        bench.sim.advance(ms(120));
        assert_eq!((bench.seen.borrow().len(), bench.at_watchdog.borrow().len()), (0, 3));
        bench.sensor.set(Condition::Sound);
        bench.sim.advance(ms(50));
        assert_eq!(bench.seen.borrow().len(), 3);
    }
}

#[test]
fn a_stuck_bus_silences_the_sampler() {
    let bench = Bench::new();
    bench.sim.advance(ms(60));
    assert_eq!(bench.at_watchdog.take().len(), 2);
    bench.sensor.set(Condition::Stuck);
    bench.sim.advance(ms(1000));
    assert!(bench.at_watchdog.borrow().is_empty());
}

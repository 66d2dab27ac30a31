//! Reads an SHT4x through its async driver, and publishes each reading with no copy.

use core::convert::Infallible;

use embedded_hal_async::{delay::DelayNs, i2c::I2c};
use postlude::{AsyncDelay, Platform, PoolHandle, Shared, Topic};
use sht4x::{Precision, SensorData, Sht4xAsync};

use crate::watchdog::{Name, Ping};

const PERIOD_NANOS: u32 = 50_000_000;

/// In the sensor's own units.
pub struct Reading {
    pub sequence: u16,
    pub temperature: u16,
    pub humidity: u16,
}

impl Reading {
    /// The low half of its address, which shows that subscribers share one copy.
    pub fn place(&self) -> u16 {
        core::ptr::from_ref(self).addr() as u16
    }
}

pub type Readings = Topic<Shared<Reading>, 3>;

/// Measures every 50 ms, for ever. A measurement that fails is left out, and one that never ends is
/// the watchdog's to notice.
pub async fn sample(
    bus: impl I2c,
    mut delay: AsyncDelay,
    clock: &'static impl Platform,
    pool: PoolHandle<Reading>,
    topic: &'static Readings,
    watchdog: Ping,
) -> Infallible {
    let (mut sensor, mut sequence) = (Sht4xAsync::new(bus), 0_u16);
    let mut wait = PERIOD_NANOS;
    loop {
        watchdog.answer(Name::Sampler);
        delay.delay_ns(wait).await;
        let began = clock.now().as_nanos() as u32;
        if let Ok(SensorData { temperature, humidity }) =
            sensor.measure_raw(Precision::High, &mut delay).await
        {
            // A reading that finds no room leaves a gap in the sequence.
            sequence = sequence.wrapping_add(1);
            if let Ok(reading) = pool.take(Reading { sequence, temperature, humidity }) {
                let _ = topic.publish(reading.share());
            }
        }
        wait = PERIOD_NANOS.saturating_sub((clock.now().as_nanos() as u32).wrapping_sub(began));
    }
}

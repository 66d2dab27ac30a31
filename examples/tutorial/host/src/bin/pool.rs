use meter::{Event, Meter};
use postlude::{AddressExt, ThreadPool};
use std::{error::Error, io::Read, io::stdin, time::Duration};

fn main() -> Result<(), Box<dyn Error>> {
    let pool = ThreadPool::builder().build()?;
    let printer = pool.register(4, |bytes| println!("a burst of {bytes} bytes"))?;
    let meter = pool.register(64, Meter::new(printer.address()))?;
    while let count @ 1.. = stdin().read(&mut [0; 512])? {
        meter.post_timeout(Event::Bytes(count), Duration::from_secs(60))?;
    }
    eprintln!("{}", pool.shutdown(Duration::from_secs(60)));
    Ok(())
}

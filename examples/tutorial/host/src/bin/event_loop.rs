use meter::{Event, Meter};
use postlude::{EventLoop, epoll::Interest, with_context};
use std::{error::Error, fs::File, io::Read, io::stdin, os::fd::AsFd, time::Duration};

fn main() -> Result<(), Box<dyn Error>> {
    let event_loop = EventLoop::builder().build()?;
    let printer = event_loop.register(4, |bytes| println!("a burst of {bytes} bytes"))?;
    let meter = event_loop.register(64, Meter::new(printer.address()))?;
    let mut input = File::from(stdin().as_fd().try_clone_to_owned()?); // `stdin` would read ahead
    let read = with_context(move |(), cx| {
        let Ok(room) = meter.permit() else { return }; // the bytes wait, and this runs again
        match input.read(&mut [0; 512]).expect("standard input is readable") {
            0 => cx.scheduler().request_shutdown(Duration::from_secs(60)),
            count => room.post(Event::Bytes(count)),
        }
    });
    let reader = event_loop.register(1, read)?;
    let _watch = event_loop.watcher().watch(&reader, stdin(), Interest::READ, 0, |_| ())?;
    eprintln!("{}", event_loop.run()?);
    Ok(())
}

//! The event loop nested in calloop, which sees it as one descriptor.

use std::cell::RefCell;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use calloop::generic::Generic;
use calloop::{Mode, PostAction};
use postlude::epoll::Interest;
use postlude::{EventLoop, Status, with_context};

use crate::{LIMIT, Outcome};

#[test]
fn nested_in_calloop_it_serves_sockets_timers_and_posts_and_shuts_down() -> Outcome {
    let inner = EventLoop::builder().build()?;
    let heard = Rc::new(RefCell::new(Vec::new()));

    // Each event causes the next, so each must wake calloop by itself.
    let log = heard.clone();
    let relay = with_context(move |event: &'static str, cx| {
        log.borrow_mut().push(event);
        match event {
            "socket" => drop(cx.after(Duration::from_micros(500), 0, |_| "timer").unwrap()),
            "timer" => {
                let address = cx.address();
                thread::spawn(move || address.post("post"));
            }
            _ => cx.scheduler().request_shutdown(LIMIT),
        }
    });
    let relay = inner.register(1, relay)?;
    let (socket, mut peer) = UnixStream::pair()?;
    let _watch = inner.watcher().watch(&relay, socket, Interest::READ.once(), 0, |_| "socket")?;

    let mut outer = calloop::EventLoop::<bool>::try_new()?;
    let nested = Generic::new(&inner, calloop::Interest::READ, Mode::Level);
    let inserted = outer.handle().insert_source(nested, |_, inner, stopped| {
        *stopped = inner.dispatch()? == Status::Stopped;
        Ok(if *stopped { PostAction::Remove } else { PostAction::Continue })
    });
    inserted.map_err(|refused| refused.error)?;
    outer.handle().insert_idle(|_| peer.write_all(b"go").unwrap());

    let (start, mut stopped) = (Instant::now(), false);
    outer.dispatch(Duration::ZERO, &mut stopped)?;
    while !stopped {
        outer.dispatch(LIMIT, &mut stopped)?;
        assert!(start.elapsed() < LIMIT, "calloop was not woken");
    }
    assert_eq!(*heard.borrow(), ["socket", "timer", "post"]);
    assert!(inner.report().is_clean());
    Ok(())
}

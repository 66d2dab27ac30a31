//! Watches and signals of a handler that is kept alive through a shutdown.

use std::io::Read;

use postlude::epoll::SIGUSR1;
use postlude::{LifeEvent, Removal, with_context, with_life};

use super::unix::raise;
use super::*;

#[test]
fn a_handler_hears_an_acknowledgement_on_the_socket_that_it_flushed_to_at_its_stop() {
    for drains in [false, true] {
        let (event_loop, (ours, mut theirs)) = (new_loop(), pair());
        let (watcher, acknowledged) = (event_loop.watcher().clone(), Rc::new(RefCell::new(0)));
        let (heard, mut ours, mut watch, mut guard) =
            (acknowledged.clone(), Some(ours), None, None);
        let shipper = with_context(move |event, cx| match event {
            Some(LifeEvent::Start) => {
                let socket = ours.take().unwrap();
                watch = Some(watcher.watch(cx, socket, Interest::READ, 0, |_| None).unwrap());
            }
            Some(LifeEvent::Stop) => {
                guard = Some(cx.keep_alive());
                send(watch.as_ref().unwrap());
            }
            None => {
                *heard.borrow_mut() += (&*watch.take().unwrap()).read(&mut [0]).unwrap();
                drop(guard.take());
            }
        });
        let shipper = event_loop.register(1, with_life(Some, shipper)).unwrap();
        let server = std::thread::spawn(move || {
            theirs.read_exact(&mut [0]).unwrap();
            send(&theirs);
        });
        if drains {
            shipper.remove(Removal::Drain(PATIENCE)).unwrap();
            event_loop.wait(shipper.removed(), PATIENCE).unwrap();
        }
        assert!(event_loop.shutdown(PATIENCE).is_clean());
        assert_eq!(acknowledged.take(), 1);
        server.join().unwrap();
    }
}

#[test]
fn what_became_ready_while_a_handler_was_silent_is_heard_once_it_takes_a_guard() {
    crate::process::alone(|| {
        const WAKE: u64 = 9;

        let (event_loop, keys) = (new_loop(), Rc::new(RefCell::new(vec![])));
        let (heard, mut guard) = (keys.clone(), None);
        let handler = with_context(move |key: u64, cx| {
            let mut heard = heard.borrow_mut();
            if !heard.contains(&key) {
                heard.push(key);
            }
            drop(std::mem::replace(&mut guard, (heard.len() < 5).then(|| cx.keep_alive())));
        });
        let handler = event_loop.register(1, handler).unwrap();
        let watcher = event_loop.watcher();
        let modes = [Interest::READ, Interest::READ.edge(), Interest::READ.once()];
        let watches = [0, 1, 2].map(|key| {
            let (ours, theirs) = pair();
            (watcher.watch(&handler, ours, modes[key], key as u64, |it| it.key).unwrap(), theirs)
        });
        let _signal = watcher.signal(&handler, SIGUSR1, 3, |caught| caught.key).unwrap();
        let late = handler.reserve::<()>(WAKE, |done| done.key).unwrap();

        event_loop.request_shutdown(PATIENCE);
        watches.iter().for_each(|(_, theirs)| send(theirs));
        raise(SIGUSR1);
        settle(&event_loop);
        assert_eq!(*keys.borrow(), []);
        late.complete(());
        assert!(event_loop.run().unwrap().is_clean());
        keys.borrow_mut().sort_unstable();
        assert_eq!(keys.take(), [0, 1, 2, 3, WAKE]);
    });
}

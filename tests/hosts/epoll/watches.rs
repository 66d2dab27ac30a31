use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::time::Duration;

use postlude::epoll::WatchError;
use postlude::{Race, Removal, SourceError, Timer, with_context};
use rustix::event::{EventfdFlags, eventfd};
use rustix::process::{Resource, getrlimit, setrlimit};

use super::*;

#[test]
fn a_level_watch_fires_with_its_key_until_it_is_drained() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let watch = listener.watch(socket, Interest::READ, u64::MAX);
    assert_eq!(listener.when_settled(), []);
    send(&peer);
    for _ in 0..3 {
        let [ready] = listener.after_a_pass()[..] else { panic!("not one event") };
        assert_eq!(ready.key, u64::MAX);
        assert!(ready.is_readable() && !ready.is_writable() && !ready.is_read_closed());
    }
    (&*watch).read_exact(&mut [0]).unwrap();
    assert_eq!(listener.when_settled(), []);
}

#[test]
fn an_edge_watch_fires_once_for_each_change() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let _watch = listener.watch(socket, Interest::READ.edge(), 1);
    for _ in 0..3 {
        send(&peer);
        assert_eq!(keys(listener.when_settled()), [1]);
    }
}

#[test]
fn a_one_shot_watch_is_silent_until_its_interest_is_set_again() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let watch = listener.watch(socket, Interest::READ.once(), 1);
    send(&peer);
    assert_eq!(keys(listener.when_settled()), [1]);
    send(&peer);
    assert_eq!(listener.when_settled(), []);
    watch.set_interest(Interest::READ.once()).unwrap();
    assert_eq!(keys(listener.when_settled()), [1]);
}

#[test]
fn a_paused_watch_that_hangs_up_is_silent_and_causes_no_spinning() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let watch = listener.watch(socket, Interest::READ | Interest::WRITE, 1);
    watch.set_interest(Interest::NONE).unwrap();
    peer.shutdown(Shutdown::Both).unwrap();
    assert_eq!(listener.when_settled(), []);
    watch.set_interest(Interest::READ).unwrap();
    assert!(listener.next().is_hung_up());
}

#[test]
fn a_half_close_and_an_error_are_reported() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let watch = listener.watch(socket, Interest::READ, 1);
    peer.shutdown(Shutdown::Write).unwrap();
    let ready = listener.next();
    assert!(ready.is_read_closed() && !ready.is_hung_up() && !ready.is_error());
    drop(watch);

    let (reader, writer) = std::io::pipe().unwrap();
    let _watch = listener.watch(writer, Interest::READ, 2);
    drop(reader);
    assert!(listener.next().is_error());
}

#[test]
fn a_watch_removed_inside_a_batch_never_fires_even_when_its_number_is_reused() {
    let event_loop = new_loop();
    let watches = Rc::new(RefCell::new(Vec::<Watch<OwnedFd>>::new()));
    let (quiet, _writer) = std::io::pipe().unwrap();
    let (shared, watcher) = (watches.clone(), event_loop.watcher().clone());
    let replace_the_other = with_context(move |ready: Ready, cx| {
        let mut other = shared.take().swap_remove(1 - ready.key as usize).remove();
        rustix::io::dup3(&quiet, &mut other, rustix::io::DupFlags::CLOEXEC).unwrap();
        let watch = watcher.watch(cx, other, Interest::READ, 0, |ready| ready).unwrap();
        shared.borrow_mut().push(watch);
    });
    let handler = event_loop.register(1, replace_the_other).unwrap();
    let _peers = [0, 1].map(|key| {
        let (socket, peer) = pair();
        let watch = event_loop.watcher().watch(&handler, socket.into(), Interest::READ, key, |r| r);
        watches.borrow_mut().push(watch.unwrap());
        send(&peer);
        peer
    });
    settle(&event_loop);
    assert_eq!((handler.figures().handled, handler.figures().panicked), (1, 0));
}

#[test]
fn a_removed_watch_is_silent_though_its_descriptor_has_a_duplicate() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let _duplicate = socket.try_clone().unwrap();
    drop(listener.watch(socket, Interest::READ, 1));
    send(&peer);
    assert_eq!(listener.when_settled(), []);
}

#[test]
fn a_second_watch_or_a_regular_file_is_refused_by_name_and_harms_nothing() {
    let (event_loop, (socket, peer)) = (EventLoop::builder().sources(2).build().unwrap(), pair());
    let (listener, socket) = (Listener::new(&event_loop), Rc::new(socket));
    let _first = listener.watch(socket.clone(), Interest::READ, 1);

    let (watcher, handler) = (event_loop.watcher(), &listener.handler);
    let twice = watcher.watch(handler, socket.clone(), Interest::WRITE, 2, |r| r).unwrap_err();
    assert!(matches!(twice.reason, WatchError::AlreadyWatched));
    assert!(Rc::ptr_eq(&twice.payload, &socket));
    let file = File::open(std::env::current_exe().unwrap()).unwrap();
    let file = watcher.watch(handler, file, Interest::READ, 3, |r| r).unwrap_err();
    assert!(matches!(file.reason, WatchError::NotPollable));

    send(&peer);
    assert_eq!(keys(listener.after_a_pass()), [1]);
    let _in_the_place_that_they_left = listener.watch(peer, Interest::READ, 4);
    let full = watcher.watch(handler, pair().0, Interest::READ, 5, |r| r).unwrap_err();
    assert!(matches!(full.reason, WatchError::Source(SourceError::TableFull)));
}

#[test]
fn a_handler_that_is_missing_or_on_another_dispatcher_is_refused() {
    let (event_loop, other) = (new_loop(), new_loop());
    let refusal = |address: &postlude::Address<Ready>| {
        event_loop.watcher().watch(address, pair().0, Interest::READ, 0, |r| r).unwrap_err().reason
    };
    assert!(matches!(refusal(&Listener::new(&other).handler), WatchError::OtherDispatcher));
    let unregistered = refusal(&postlude::mailbox(1).unwrap());
    assert!(matches!(unregistered, WatchError::Source(SourceError::Unregistered)));
}

#[test]
fn a_watch_that_outlives_its_handler_neither_spins_nor_reaches_its_places_next_owner() {
    let event_loop = EventLoop::builder().sources(1).build().unwrap();
    let ((old_socket, _old_peer), (socket, peer)) = (pair(), pair());
    let gone = Listener::new(&event_loop);
    let old = gone.watch(old_socket, Interest::WRITE, 1);
    gone.handler.remove(Removal::Discard).unwrap();
    assert_eq!(gone.when_settled(), []);

    let listener = Listener::new(&event_loop);
    let _new = listener.watch(socket, Interest::READ, 2);
    assert!(matches!(old.set_interest(Interest::NONE), Err(WatchError::Source(_))));
    assert_eq!(listener.when_settled(), []);
    drop(old);
    send(&peer);
    assert_eq!(keys(listener.after_a_pass()), [2]);
}

#[test]
fn shutdown_silences_a_ready_descriptor_without_spinning() {
    let (event_loop, (socket, _peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let _watch = listener.watch(socket, Interest::WRITE, 1);
    let unfinished = listener.handler.reserve::<()>(0, |_| unreachable!()).unwrap();
    event_loop.request_shutdown(PATIENCE);
    assert_eq!(listener.when_settled(), []);
    unfinished.cancel();
    assert!(event_loop.run().unwrap().is_clean());
}

#[test]
fn watches_of_every_mode_rest_while_their_handler_drains_and_leave_their_places_free() {
    const MODES: [Interest; 3] = [Interest::READ, Interest::READ.edge(), Interest::READ.once()];
    let event_loop = EventLoop::builder().sources(MODES.len() + 1).build().unwrap();
    let (listeners, held) =
        ([(); 3].map(|()| Listener::new(&event_loop)), Listener::new(&event_loop));
    let ((socket, _peer), hold) = (pair(), held.handler.hold().unwrap());
    let _parked_throughout = held.watch(socket, Interest::WRITE, 9);
    for listener in listeners {
        let (watches, peers): (Vec<_>, Vec<_>) = MODES
            .map(|interest| (interest, pair()))
            .map(|(interest, (socket, peer))| (listener.watch(socket, interest, 1), peer))
            .into_iter()
            .unzip();
        let unfinished = listener.handler.reserve::<()>(0, |_| unreachable!()).unwrap();
        listener.handler.remove(Removal::Drain(PATIENCE)).unwrap();
        let allocations = allocation_counter::measure(|| {
            peers.iter().for_each(send);
            settle(&event_loop);
            drop(peers);
            settle(&event_loop);
            unfinished.cancel();
            settle(&event_loop);
        });
        assert_eq!((allocations.count_total, listener.heard.take()), (0, vec![]));
        assert!(listener.handler.is_removed());
        drop(watches);
    }
    hold.resume();
    for _still_level_triggered in 0..2 {
        assert_eq!(held.next().key, 9);
    }
}

#[test]
fn one_handler_serves_thousands_of_descriptors_and_timeouts_with_no_allocation() {
    const CONNECTIONS: usize = 2000;
    type Connection = (Watch<OwnedFd>, Timer);

    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
    let event_loop = EventLoop::builder().sources(2 * CONNECTIONS).build().unwrap();
    let open: Rc<[Cell<Option<Connection>>]> = (0..CONNECTIONS).map(|_| Cell::new(None)).collect();
    let table = open.clone();
    // Even keys are ready and time out never; odd ones are quiet and time out soon.
    let close = move |(key, timed_out): (u64, bool)| {
        let (_watch, timer) = table[key as usize].take().unwrap();
        assert_eq!((key % 2 == 1, timer.cancel() == Race::TooLate), (timed_out, timed_out));
    };
    let handler = event_loop.register(1, close).unwrap();

    let allocations = allocation_counter::measure(|| {
        for (key, place) in (0..).zip(&*open) {
            let fd = eventfd(u32::from(key % 2 == 0), EventfdFlags::CLOEXEC).unwrap();
            let watch =
                event_loop.watcher().watch(&handler, fd, Interest::READ, key, |r| (r.key, false));
            let delay = if key % 2 == 0 { Duration::MAX } else { Duration::from_micros(key) };
            let timer = handler.after(delay, key, |tick| (tick.key, true));
            place.set(Some((watch.unwrap(), timer.unwrap())));
        }
        until(&event_loop, || handler.figures().handled == CONNECTIONS as u64);
    });
    assert_eq!((allocations.count_total, handler.figures().panicked), (0, 0));
    assert!(open.iter().all(|place| place.take().is_none()));
}

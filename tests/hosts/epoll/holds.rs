use std::io::Read;
use std::net::Shutdown;

use postlude::Removal;

use super::*;

#[test]
fn a_held_handler_lets_the_loop_sleep_and_then_hears_what_it_missed_once() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let watch = listener.watch(socket, Interest::READ, 1);
    let hold = listener.handler.hold().unwrap();
    for _ in 0..3 {
        send(&peer);
        assert_eq!(listener.when_settled(), []);
    }
    (&*watch).read_exact(&mut [0; 3]).unwrap();
    hold.resume();
    assert_eq!(keys(listener.when_settled()), [1]);

    send(&peer);
    for _still_level_triggered in 0..2 {
        assert_eq!(keys(listener.after_a_pass()), [1]);
    }
}

#[test]
fn readiness_missed_in_a_hold_is_masked_by_the_current_interest() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let hold = listener.handler.hold().unwrap();
    let watch = listener.watch(socket, Interest::WRITE, 1);
    assert_eq!(listener.when_settled(), []);
    watch.set_interest(Interest::READ).unwrap();
    hold.resume();
    assert_eq!(listener.when_settled(), []);

    send(&peer);
    let ready = listener.next();
    assert!(ready.is_readable() && !ready.is_writable());
}

#[test]
fn an_edge_or_a_one_shot_event_survives_a_hold() {
    for interest in [Interest::READ.edge(), Interest::READ.once()] {
        let (event_loop, (socket, peer)) = (new_loop(), pair());
        let listener = Listener::new(&event_loop);
        let _watch = listener.watch(socket, interest, 1);
        let hold = listener.handler.hold().unwrap();
        for _ in 0..2 {
            send(&peer);
            assert_eq!(listener.when_settled(), []);
        }
        hold.resume();
        assert_eq!(keys(listener.when_settled()), [1]);
    }
}

#[test]
fn a_hang_up_during_a_hold_causes_no_spinning_and_is_heard_after_it() {
    let (event_loop, (socket, peer)) = (new_loop(), pair());
    let listener = Listener::new(&event_loop);
    let _watch = listener.watch(socket, Interest::WRITE, 1);
    let hold = listener.handler.hold().unwrap();
    assert_eq!(listener.when_settled(), []);
    peer.shutdown(Shutdown::Both).unwrap();
    assert_eq!(listener.when_settled(), []);
    hold.resume();
    assert!(listener.next().is_hung_up());
}

#[test]
fn of_several_held_handlers_only_the_resumed_one_gets_its_watches_back() {
    let event_loop = new_loop();
    let listeners = [(); 3].map(|()| Listener::new(&event_loop));
    let [first, second, _third] = listeners.each_ref().map(|one| one.handler.hold().unwrap());
    let mut watches: Vec<_> = (0..9)
        .map(|key| {
            let (socket, peer) = pair();
            (listeners[key % 3].watch(socket, Interest::WRITE, key as u64), peer)
        })
        .collect();
    settle(&event_loop);
    drop(watches.remove(1));
    listeners[0].handler.remove(Removal::Discard).unwrap();
    drop(first);
    settle(&event_loop);

    second.resume();
    for _ in 0..3 {
        let mut heard = keys(listeners[1].after_a_pass());
        heard.sort();
        assert_eq!(heard, [4, 7]);
    }
    assert!(listeners[0].heard.borrow().is_empty() && listeners[2].heard.borrow().is_empty());
}

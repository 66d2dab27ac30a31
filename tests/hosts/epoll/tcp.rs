//! What a watch learns when a TCP peer closes.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use super::*;

fn connection() -> (TcpStream, TcpStream) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = TcpStream::connect(server.local_addr().unwrap()).unwrap();
    (server.accept().unwrap().0, peer)
}

#[test]
fn a_tcp_peers_close_ends_the_input_and_is_a_hang_up_only_once_a_write_is_refused() {
    let (event_loop, (socket, peer)) = (new_loop(), connection());
    let listener = Listener::new(&event_loop);
    let watch = listener.watch(socket, Interest::READ.edge(), 1);
    drop(peer);
    let ready = listener.next();
    assert!(ready.is_read_closed() && !ready.is_hung_up());
    (&*watch).write_all(b"x").unwrap();
    while !listener.next().is_hung_up() {}
}

#[test]
fn a_watch_that_is_not_reading_hears_a_tcp_peers_close_and_not_its_data() {
    let (event_loop, (socket, mut peer)) = (new_loop(), connection());
    let listener = Listener::new(&event_loop);
    let watch = listener.watch(socket, Interest::READ_CLOSED, 1);
    peer.write_all(b"unread").unwrap();
    watch.peek(&mut [0]).unwrap();
    assert_eq!(listener.when_settled(), []);
    drop(peer);
    let ready = listener.next();
    assert!(ready.is_read_closed() && !ready.is_readable());
    assert_eq!((&*watch).read_to_end(&mut Vec::new()).unwrap(), 6);
}

#[test]
fn a_writer_hears_a_tcp_peers_close_only_if_it_asks() {
    let (event_loop, (socket, peer)) = (new_loop(), connection());
    let listener = Listener::new(&event_loop);
    drop(peer);
    assert_eq!(socket.peek(&mut [0]).unwrap(), 0);
    let watch = listener.watch(socket, Interest::WRITE.once(), 1);
    assert!(!listener.next().is_read_closed());
    watch.set_interest((Interest::WRITE | Interest::READ_CLOSED).once()).unwrap();
    let ready = listener.next();
    assert!(ready.is_writable() && ready.is_read_closed());
}

//! Handlers that watch descriptors and catch signals, in virtual time.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use postlude::epoll::*;
use postlude::sim::Explorer;
use postlude::*;

use super::{Outcome, logging, ms, orders, outcomes};

fn pair() -> Outcome<(UnixStream, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    theirs.set_nonblocking(true)?;
    Ok((ours, theirs))
}

/// Echoes, and hangs up after a minute of silence. It is written for an event loop.
fn serve_echo(runtime: &Runtime<backend::Local>, watcher: &Watcher, socket: UnixStream) -> Outcome {
    runtime.try_register_from(1, "echo", |me| {
        let idle = me.after(ms(60_000), 0, |_| false)?;
        let mut watch = Some(watcher.watch(me, socket, Interest::READ, 0, |_| true)?);
        Outcome::Ok(move |is_readable: bool| {
            watch.take_if(|_| !is_readable);
            if let Some(mut socket) = watch.as_deref() {
                let mut buffer = [0; 64];
                let count = socket.read(&mut buffer).unwrap_or(0);
                socket.write_all(&buffer[..count]).unwrap();
                idle.reset(ms(60_000));
            }
        })
    })?;
    Ok(())
}

fn echoes_and_times_out(sim: &Sim) -> Outcome {
    let (ours, mut client) = pair()?;
    serve_echo(sim, sim.watcher()?, ours)?;
    let mut buffer = [0; 64];
    for word in [&b"one"[..], b"two"] {
        client.write_all(word)?;
        sim.advance(ms(59_000));
        assert_eq!(client.read(&mut buffer).map(|count| &buffer[..count])?, word);
    }
    assert!(client.read(&mut buffer).is_err());
    sim.advance(ms(1100));
    assert_eq!(client.read(&mut buffer)?, 0);
    Ok(())
}

#[test]
fn a_handler_of_an_event_loop_runs_unchanged_in_virtual_time() -> Outcome {
    let (event_loop, (ours, mut client)) = (EventLoop::builder().build()?, pair()?);
    serve_echo(&event_loop, event_loop.watcher(), ours)?;
    client.write_all(b"real")?;
    event_loop.dispatch()?;
    assert_eq!(client.read(&mut [0; 64])?, 4);

    echoes_and_times_out(&Sim::new())?;
    Explorer::new().seeds(0..300).run(echoes_and_times_out);
    Ok(())
}

#[test]
fn readiness_is_noticed_before_a_later_message_or_after_it() {
    let seen = orders(Explorer::new(), |sim, log| {
        let ((ours, mut theirs), reader) = (pair()?, sim.register(1, logging(&log))?);
        let watch = sim.watcher()?.watch(&reader, ours, Interest::READ.once(), 0, |_| 'r')?;
        let write = move |()| {
            let _ = (&watch, theirs.write_all(b"x"));
            reader.post('m').unwrap();
        };
        Ok(sim.register(1, write)?.post(())?)
    });
    assert_eq!(seen, ["mr", "rm"]);
}

#[test]
fn a_descriptor_that_was_ready_in_time_beats_its_timeout_and_a_high_one_waits_for_one_call() {
    let seen = orders(Explorer::new(), |sim, log| {
        let (ours, mut theirs) = pair()?;
        let reader = sim.register_with(1, Priority::High, logging(&log))?;
        let watch = sim.watcher()?.watch(&reader, ours, Interest::READ.once(), 0, |_| 'R')?;
        let write = move |letter| {
            log.push(letter);
            if letter == 'a' {
                let _ = (&watch, theirs.write_all(b"x"));
            } else if letter == 'b' {
                let _ =
                    (watch.set_interest(Interest::READ.once()), reader.after(ms(0), 0, |_| 'T'));
            }
        };
        let low = sim.register_with(3, Priority::Low, write)?;
        Ok("abc".chars().try_for_each(|letter| low.post(letter))?)
    });
    assert_eq!(seen, ["aRbRTc"]);
}

#[test]
fn a_held_handlers_descriptor_lets_time_go_on_and_is_heard_afterwards() {
    Explorer::new().seeds(0..100).run(|sim| {
        let (ours, mut theirs) = pair()?;
        let ours = Rc::new(ours);
        let socket = ours.clone();
        let reader = sim.register(1, move |_: Ready| drop((&*socket).read(&mut [0; 8])))?;
        let _watch = sim.watcher()?.watch(&reader, ours, Interest::READ, 0, |ready| ready)?;
        let hold = reader.hold()?;
        theirs.write_all(b"x")?;
        sim.advance(ms(1000));
        assert_eq!(reader.figures().handled, 0);
        hold.resume();
        assert_eq!((sim.run_until_idle(), reader.figures().handled), (Status::Idle, 1));
        Ok(())
    });
}

#[test]
fn two_signals_from_outside_are_heard_apart_or_as_one() {
    let seen = outcomes(Explorer::new(), |sim| {
        let handler = sim.register(1, |_: Caught| {})?;
        let _caught = sim.watcher()?.signal(&handler, SIGUSR1, 0, |caught| caught)?;
        let (signals, mut two) = (sim.signal_sender()?, 0..2);
        sim.outside("kill", move || two.next().filter(|_| signals.send(SIGUSR1)).map(|_| ms(1)));
        sim.advance(ms(100));
        Ok(handler.figures().handled)
    });
    assert_eq!(seen, [1, 2].into());
}

#[test]
fn a_simulated_signal_does_what_a_real_one_would_and_only_to_its_own_simulator() -> Outcome {
    let catching = |handler: fn(Caught)| -> Outcome<_> {
        let sim = Sim::new();
        sim.allow_panics();
        let handler = sim.register(1, handler)?;
        let signal = sim.watcher()?.signal(&handler, SIGTERM, 0, |caught| caught)?;
        Ok((sim.signal_sender()?, sim, signal))
    };
    let ((signals, sim, signal), (_, other, _kept)) = (catching(drop)?, catching(drop)?);
    assert!(signals.send(SIGTERM) && signals.send(SIGCHLD));
    assert_eq!([&sim, &other].map(Sim::step), [true, false]);
    drop(signal);
    assert!(signals.send(SIGTERM), "it is ignored once its handler has let it go");
    assert!(!signals.send(SIGHUP), "nothing ever caught this one");

    let (signals, sim, _signal) = catching(|_| panic!("on purpose"))?;
    assert!(signals.send(SIGTERM));
    sim.run_until_idle();
    assert!(!signals.send(SIGTERM), "a panic gives it its default action back");

    let (signals, sim, _signal) = catching(drop)?;
    let handler = sim.register(1, |_: Caught| {})?;
    let kill = sim.watcher()?.signal(&handler, libc::SIGKILL, 0, |caught| caught);
    assert!(matches!(kill, Err(WatchError::BadSignal(_))));
    assert!(signals.send(-1) && !signals.send(libc::SIGKILL) && !signals.send(SIGTERM));
    assert!(!sim.step());
    Ok(())
}

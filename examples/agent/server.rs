//! The one handler on the event loop.
//!
//! A connection's key is its index here and in the accumulator. The key is free again only when
//! its summary has come back, so a connection that fails asks for one too.
//!
//! A signal only asks for the shutdown. Told to stop, the server closes its listener and keeps
//! itself alive until every key is free, which the drain timeout or a second signal hastens.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::TcpStream;
use std::rc::Rc;
use std::time::Duration;

use postlude::backend::Local;
use postlude::epoll::{Interest, SIGINT, SIGTERM, Signal, Watch, Watcher};
use postlude::{Context, Done, Handler, KeepAlive, LifeEvent, Monitor, Owned, Runtime};

use crate::connection::{Connection, last_words};
use crate::counters::{Counter, Counters};
use crate::entropy::Summary;
use crate::listener::{self, Listener};
use crate::options::Options;
use crate::pipeline::{Input, Packet, Pipeline};
use crate::{Result, die, print};

/// How long the listener rests after `accept` has failed, as it does with no descriptor to spare.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// The listener, two signals, the flags for freed packets, the monitor, and two timers.
const OWN_SOURCES: usize = 7;

/// How many the event loop needs. Each connection has a watch and two timers.
pub fn sources(options: &Options) -> usize {
    3 * options.connections + OWN_SOURCES
}

/// Registers the server on `event_loop`, and its pipeline on `pool`. The result must be kept: it
/// tells the server if the accumulator has gone.
pub fn register(
    event_loop: &Runtime<Local>,
    watcher: &Watcher,
    pool: &Runtime,
    options: &Options,
    counters: &Counters,
) -> Result<Monitor> {
    let pipeline = Pipeline::new(pool, options)?;
    let server = Server::new(options, watcher, pipeline.clone(), counters.clone());
    // Each connection may reserve one slot for its summary.
    let server = event_loop.register_with(options.connections + 1, "server", server)?;
    let accumulator = pipeline.start(pool, options, server.flags(0, |_| Event::PacketFreed)?)?;
    Ok(server.monitor(&accumulator, 0, |_| Event::AccumulatorGone)?)
}

pub enum Event {
    Life(LifeEvent),
    Signal,
    DrainTimeout,
    Incoming,
    AcceptAgain,
    Readable(usize),
    Silent(usize),
    TooSlow(usize),
    PacketFreed,
    AccumulatorGone,
    Summed(Done<Summary>),
}

struct Slot {
    input: Input,
    connection: Option<Connection>,
    /// Its summary has been asked for.
    summing: bool,
}

struct Server {
    options: Options,
    watcher: Watcher,
    pipeline: Pipeline,
    counters: Counters,
    signals: Vec<Signal>,
    listener: Option<Watch<Listener>>,
    slots: Vec<Slot>,
    free: Vec<usize>,
    /// Connections that are paused until there is a packet, oldest first.
    starved: VecDeque<usize>,
    draining: Option<KeepAlive>,
}

impl Handler<Event> for Server {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
        Some(Event::Life)
    }

    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        // A client's failure is dealt with where it happens. Any other leaves the server unsure of
        // its state, and a supervisor does better with a new one. But a call that outlasts the limit
        // of a shutdown is refused everything, and the report will say what that cost.
        if let Err(error) = self.react(event, cx)
            && cx.scheduler().now() < cx.scheduler().shutdown_deadline()
        {
            die(&*error);
        }
        if self.free.len() == self.slots.len() {
            self.draining = None;
        }
    }
}

impl Server {
    fn new(options: &Options, watcher: &Watcher, pipeline: Pipeline, counters: Counters) -> Self {
        let slot = |key| Slot { input: pipeline.input(key), connection: None, summing: false };
        Self {
            slots: (0..options.connections).map(slot).collect(),
            free: (0..options.connections).rev().collect(),
            starved: VecDeque::with_capacity(options.connections),
            options: *options,
            watcher: watcher.clone(),
            signals: Vec::new(),
            listener: None,
            draining: None,
            pipeline,
            counters,
        }
    }

    fn react(&mut self, event: Event, cx: &Context<Event>) -> Result<()> {
        match event {
            Event::Life(LifeEvent::Start) => self.start(cx)?,
            Event::Life(LifeEvent::Stop) => self.stop(cx)?,
            Event::Signal if !cx.scheduler().is_shutting_down() => {
                cx.scheduler().request_shutdown(self.options.shutdown_limit());
            }
            Event::Signal | Event::DrainTimeout => self.cut_off(cx)?,
            Event::Incoming => self.accept(cx)?,
            Event::AcceptAgain => self.listen_for(Interest::READ)?,
            Event::Readable(key) => self.read_or_queue(key, cx)?,
            Event::Silent(key) => self.give_up(key, Counter::TimedOut, "idle for too long", cx)?,
            Event::TooSlow(key) => {
                // The key's next connection must not inherit its place in the queue.
                self.starved.retain(|&other| other != key);
                self.give_up(key, Counter::TimedOut, "connected for too long", cx)?;
            }
            Event::PacketFreed => self.feed_the_starved(cx)?,
            // Those that wait for a packet would never be told of one.
            Event::AccumulatorGone => return Err("the accumulator has gone".into()),
            Event::Summed(done) => self.answer(done),
        }
        Ok(())
    }

    fn start(&mut self, cx: &Context<Event>) -> Result<()> {
        for number in [SIGTERM, SIGINT] {
            self.signals.push(self.watcher.signal(cx, number, 0, |_| Event::Signal)?);
        }
        let socket = listener::bind(self.options.listen)
            .map_err(|cause| format!("cannot listen on {}: {cause}", self.options.listen))?;
        let socket = self.watcher.watch(cx, socket, Interest::READ, 0, |_| Event::Incoming)?;
        // Last, because whoever reads this may connect or send a signal at once.
        print(format_args!("listening on {}\n", self.listener.insert(socket).local_addr()?))
    }

    fn stop(&mut self, cx: &Context<Event>) -> Result<()> {
        // The count starts here, so the next signal still lets clients be told why they are cut
        // off. The one after it ends the process, wherever that is stuck.
        self.signals = self.signals.drain(..).map(Signal::second_is_fatal).collect();
        self.listener = None;
        self.draining = Some(cx.keep_alive());
        cx.after(self.options.drain_timeout, 0, |_| Event::DrainTimeout)?;
        Ok(())
    }

    fn listen_for(&self, interest: Interest) -> Result<()> {
        Ok(self.listener.iter().try_for_each(|listener| listener.set_interest(interest))?)
    }

    fn accept(&mut self, cx: &Context<Event>) -> Result<()> {
        let Some(listener) = &self.listener else { return Ok(()) };
        match listener.accept().map_err(|error| error.kind()) {
            Ok((socket, _)) => self.admit(socket, cx),
            Err(ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) => Ok(()),
            // The client stays in the queue, and would be reported without end.
            Err(_) => {
                self.counters.add(Counter::AcceptErrors, 1);
                cx.after(ACCEPT_RETRY, 0, |_| Event::AcceptAgain)?;
                self.listen_for(Interest::NONE)
            }
        }
    }

    fn admit(&mut self, socket: TcpStream, cx: &Context<Event>) -> Result<()> {
        let Some(key) = self.free.pop() else {
            self.counters.add(Counter::Refused, 1);
            let _ = last_words(&socket, "error: too many connections");
            return Ok(());
        };
        self.counters.add(Counter::Accepted, 1);
        let (socket, total) = (Rc::new(socket), self.options.total_timeout());
        match Connection::new(socket.clone(), key, total, &self.watcher, cx) {
            Ok(connection) => {
                self.slots[key].connection.insert(connection).expect_more(self.options.idle_timeout)
            }
            // The kernel has no room for another watch.
            Err(_) => {
                self.counters.add(Counter::Failed, 1);
                let _ = last_words(&socket, "error: out of resources");
                self.free.push(key);
                Ok(())
            }
        }
    }

    fn read_or_queue(&mut self, key: usize, cx: &Context<Event>) -> Result<()> {
        if self.starved.is_empty()
            && let Some(packet) = self.pipeline.packet()
        {
            return self.read(key, packet, cx);
        }
        self.counters.add(Counter::Pauses, 1);
        self.starved.push_back(key);
        self.slots[key].connection.iter().try_for_each(Connection::pause)
    }

    fn feed_the_starved(&mut self, cx: &Context<Event>) -> Result<()> {
        while let Some(&key) = self.starved.front()
            && let Some(packet) = self.pipeline.packet()
        {
            self.starved.pop_front();
            self.read(key, packet, cx)?;
        }
        Ok(())
    }

    fn read(&mut self, key: usize, mut packet: Owned<Packet>, cx: &Context<Event>) -> Result<()> {
        let Slot { input, connection: Some(connection), .. } = &mut self.slots[key] else {
            return Ok(());
        };
        match connection.read(&mut packet) {
            Ok(0) => {
                connection.pause()?;
                self.sum_up(key, cx)
            }
            Ok(bytes) => {
                self.counters.add(Counter::Bytes, bytes as u64);
                self.pipeline.send(input, packet)?;
                connection.expect_more(self.options.idle_timeout)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                connection.expect_more(self.options.idle_timeout)
            }
            Err(_) => self.give_up(key, Counter::Failed, "cannot read", cx),
        }
    }

    fn sum_up(&mut self, key: usize, cx: &Context<Event>) -> Result<()> {
        let slot = &mut self.slots[key];
        slot.summing = true;
        Ok(slot.input.end(cx.reserve(key as u64, Event::Summed)?)?)
    }

    fn answer(&mut self, Done { key, result, .. }: Done<Summary>) {
        let slot = &mut self.slots[key as usize];
        slot.summing = false;
        self.free.push(key as usize);
        let Some(connection) = slot.connection.take() else { return };
        let sent = match result {
            Ok(summary) => connection.close_with(summary),
            Err(failure) => connection.close_with(format_args!("error: {failure}")),
        };
        let answered = result.is_ok() && sent.is_ok();
        self.counters.add(if answered { Counter::Answered } else { Counter::Failed }, 1);
    }

    /// Closes a connection that is still sending.
    fn give_up(&mut self, key: usize, end: Counter, why: &str, cx: &Context<Event>) -> Result<()> {
        let slot = &mut self.slots[key];
        let Some(connection) = slot.connection.take_if(|_| !slot.summing) else { return Ok(()) };
        self.counters.add(end, 1);
        let _ = connection.close_with(format_args!("error: {why}"));
        self.sum_up(key, cx)
    }

    fn cut_off(&mut self, cx: &Context<Event>) -> Result<()> {
        // A second signal can overtake the stop.
        self.listener = None;
        self.starved.clear();
        (0..self.slots.len()).try_for_each(|key| self.give_up(key, Counter::CutOff, "stopping", cx))
    }
}

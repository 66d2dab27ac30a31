//! The handler that keeps each line until it is acknowledged. While its window is full it holds its
//! second mailbox, so the reader waits, but the socket, timers and signals are still heard.

use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::{collections::VecDeque, io, os::fd::OwnedFd, time::Duration};

use postlude::{epoll::Interest, epoll::Watch, epoll::Watcher, *};
use rustix::{buffer::spare_capacity, io::Errno};

use crate::{Progress, Result, reader::Line, relp::OFFERS, relp::Session, warn};

pub const WINDOW: usize = 256;
const BUFFER: usize = 64 << 10;

pub enum Event {
    Life(LifeEvent),
    Line(Owned<Line>),
    InputEnded,
    Ready,
    Timer,
    Signal,
    GiveUp,
}

pub struct Sender {
    pub dial: Box<dyn FnMut() -> io::Result<OwnedFd>>,
    pub watcher: Watcher,
    pub timeout: Duration,
    /// It ends a pause if there is no connection, and otherwise a silence.
    pub timer: Timer,
    pub lines: Registration<Owned<Line>>,
    pub progress: Arc<Progress>,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    connection: Option<(Watch<OwnedFd>, Session)>,
    /// Oldest first. Those at the front are the session's unanswered commands.
    window: VecDeque<Owned<Line>>,
    failures: u32,
    while_full: Option<Hold>,
    draining: Option<KeepAlive>,
}

impl Handler<Event> for Sender {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
        Some(Event::Life)
    }

    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        if let Err(error) = self.react(event, cx).and_then(|()| self.prepare_to_write()) {
            if !self.is_done() {
                warn(format_args!("{error}; reconnecting"));
            }
            self.timer.reset(Duration::from_millis(100 << self.state.failures));
            (self.state.connection, self.state.failures) = (None, 5.min(self.state.failures + 1));
        }
        if self.is_done() && self.state.connection.is_none() {
            self.state.draining = None; // That lets the shutdown finish.
        }
        let is_full = self.state.window.len() == WINDOW;
        self.state.while_full = is_full.then(|| self.lines.hold().ok()).flatten();
    }
}

impl Sender {
    fn react(&mut self, event: Event, cx: &Context<Event>) -> Result<()> {
        let State { connection, window, failures, draining, .. } = &mut self.state;
        match event {
            Event::Life(LifeEvent::Start) => self.connect(cx)?,
            Event::Timer => match connection {
                None => self.connect(cx)?,
                Some((_, session)) if session.unanswered.is_empty() => {}
                Some(_) => return Err("the server is silent".into()),
            },
            Event::Line(line) => window.push_back(line),
            Event::Ready => self.exchange()?,
            Event::InputEnded => cx.scheduler().request_shutdown(Duration::MAX),
            Event::Life(LifeEvent::Stop) => *draining = Some(cx.keep_alive()),
            Event::Signal if self.progress.is_signalled.swap(true, Relaxed) => {}
            Event::Signal => {
                cx.after(self.timeout, 0, |_| Event::GiveUp)?;
                // A pause could outlast the drain, so it is cut short.
                *failures = 0;
                connection.is_none().then(|| self.timer.reset(Duration::ZERO));
            }
            Event::GiveUp => cx.scheduler().request_shutdown(Duration::ZERO),
        }
        Ok(())
    }

    /// `Stop` can overtake lines that are held.
    fn is_done(&self) -> bool {
        let State { draining, window, .. } = &self.state;
        draining.is_some() && window.is_empty() && self.lines.figures().depth == 0
    }

    fn connect(&mut self, cx: &Context<Event>) -> Result<()> {
        let socket = self.watcher.watch(cx, (self.dial)()?, Interest::READ, 0, |_| Event::Ready)?;
        let [input, output] = [BUFFER, 2 * BUFFER].map(Vec::with_capacity);
        self.state.connection = Some((socket, Session { input, output, ..Session::default() }));
        Ok(())
    }

    /// The write itself waits to be told of room, so that many lines share it.
    fn prepare_to_write(&mut self) -> Result<()> {
        let is_done = self.is_done();
        let Some((socket, session)) = &mut self.state.connection else { return Ok(()) };
        while session.output.len() < BUFFER {
            let is_idle = session.unanswered.is_empty();
            match self.state.window.get(session.unanswered.len()) {
                Some(line) if session.is_open => session.send("syslog", &line.text),
                _ if is_idle && !session.is_open => session.send("open", OFFERS),
                _ if is_idle && is_done => session.send("close", b""),
                _ => break,
            }
            if is_idle {
                self.timer.reset(self.timeout);
            }
        }
        let write = if session.output.is_empty() { Interest::NONE } else { Interest::WRITE };
        Ok(socket.set_interest(Interest::READ | write)?)
    }

    fn exchange(&mut self) -> Result<()> {
        let State { connection, window, failures, .. } = &mut self.state;
        let Some((socket, session)) = connection else { return Ok(()) };
        let read = rustix::io::read(&**socket, spare_capacity(&mut session.input));
        if read != Err(Errno::AGAIN) && read? == 0 {
            return Err("the server hung up".into());
        }
        while let Some((place, refusal)) = session.answer()? {
            match (session.is_open, window.get_mut(place), refusal) {
                (false, _, None) => session.is_open = true,
                (false, _, Some(why)) => return Err(format!("`open` was refused: {why}").into()),
                (true, None, _) => return Err("`close` was answered".into()),
                (true, Some(line), Some(why)) if line.refusals < 4 => {
                    line.refusals += 1;
                    return Err(format!("line {} was refused: {why}", line.number).into());
                }
                (true, Some(line), refusal) => {
                    match refusal {
                        Some(why) => warn(format_args!("line {} is given up: {why}", line.number)),
                        None => _ = self.progress.acknowledged.fetch_add(1, Relaxed),
                    }
                    window.remove(place);
                    *failures = 0;
                }
            }
            if place == 0 {
                self.timer.reset(self.timeout);
            }
        }
        let written = rustix::io::write(&**socket, &session.output);
        session.output.drain(..if written == Err(Errno::AGAIN) { 0 } else { written? });
        Ok(())
    }
}

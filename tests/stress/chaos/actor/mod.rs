//! Everything that a thread or a handler may do, chosen at random.

mod bombs;
mod cases;

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;
use std::time::Duration;
use std::{mem, thread};

use fastrand::Rng;
use postlude::*;

use crate::books::{self, Column, Mint, Sheet, Token, lock};
use crate::faults::{Site, maybe_unwinding};
use crate::message::Message;
use crate::news::SEATS;
use crate::round::{LONG, THREADS, promptly};
use crate::sights::Sight;
use crate::wakers::{poll_fragilely, wait_fragilely};
use crate::world::{Probe, STATIONS, Station, World};

/// Each station's handler, each thread, and the test's own.
pub const SENDERS: usize = STATIONS + THREADS + 1;

pub struct Actor {
    pub rng: Rng,
    pub sheet: Sheet,
    mint: Mint,
    world: Arc<World>,
    sender: usize,
    /// It runs beside the handlers, and so can wait for them.
    may_block: bool,
    timer: Option<(Timer, Option<u64>)>,
    flags: Option<Flags>,
    monitor: Option<Monitor>,
    recall: Option<cases::Recall>,
    subscription: Option<Subscription>,
    /// A wait that it leaves pending, so that whoever ends it meets a waker that may panic.
    waiting: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

/// A hold, which its handler's probe knows of if it has settled.
pub struct Held {
    settled: Option<Arc<Probe>>,
    _hold: Hold,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.settled.iter().for_each(|probe| _ = probe.settled_holds.fetch_sub(1, SeqCst));
    }
}

impl Actor {
    pub fn new(world: Arc<World>, sender: usize, may_block: bool, rng: Rng) -> Self {
        let (sheet, mint) = (Sheet::default(), Mint::new());
        Self {
            rng,
            sheet,
            mint,
            world,
            sender,
            may_block,
            timer: None,
            flags: None,
            monitor: None,
            recall: None,
            subscription: None,
            waiting: None,
        }
    }

    pub fn act(&mut self) {
        maybe_unwinding(3, || self.do_anything());
    }

    fn do_anything(&mut self) {
        let station = self.any_station();
        match self.rng.u32(..1000) {
            0..290 => self.send_letters(&station),
            290..310 => self.send_adapted(&station),
            310..350 => self.publish(),
            350..370 => self.subscribe(&station),
            370..490 => self.open_case(&station),
            490..530 => self.go_on_waiting(&station),
            530..550 => self.monitor(&station),
            550..570 => self.bomb(&station),
            570..630 => self.send_by_id(),
            630..690 => self.fan_out(&station),
            690..760 => self.request(&station),
            760..800 => self.lend(&station),
            800..820 => self.ask(&station),
            820..860 => self.raise(&station),
            860..900 => self.set_timer(&station),
            900..920 => drop(self.hold(&station)),
            920..970 => self.use_device(),
            970..990 => self.read_figures(&station),
            990..997 => self.remove(&station),
            _ => self.leak(&station),
        }
    }

    /// Gives a station a handler, if it has lost its own.
    pub fn staff(&mut self, runtime: &Runtime<impl crate::world::Kind>) {
        self.world.staff(self.rng.usize(..STATIONS), runtime, &mut self.rng);
    }

    /// For a thread that is about to run the handlers itself.
    pub fn maybe_hold(&mut self) -> Option<Held> {
        let station = self.any_station();
        self.one_in(16).then(|| self.hold(&station)).flatten()
    }

    pub fn ask_a_handler_to_stop(&mut self) {
        let station = self.any_station();
        let _ = self.book(station.inbox.post(Message::Quit));
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    pub fn token(&mut self) -> Token {
        self.mint.token(&mut self.sheet)
    }

    /// Keeps a guard until after shutdown, if the round leaks.
    pub fn leak_guard(&self, cx: &Context<Message>) {
        self.world.leaks.iter().for_each(|leaks| lock(leaks).guards.push(cx.keep_alive()));
    }

    /// Uses a slot that it has been told is its own.
    pub fn redeem(&mut self, permit: Permit<Message>) {
        permit.post(self.letter());
        self.sheet.add(Column::Accepted, 1);
    }

    /// A second mailbox gets all that a first does.
    fn any_station(&mut self) -> Station {
        let station = self.world.station(self.rng.usize(..STATIONS));
        self.one_in(4).then(|| station.probe.second()).flatten().unwrap_or(station)
    }

    fn a_moment(&mut self) -> Duration {
        Duration::from_micros(self.rng.u64(..300))
    }

    fn letter(&mut self) -> Message {
        Message::Letter { sender: self.sender, token: self.token() }
    }

    /// Books a post, and returns what was handed back.
    fn book(&mut self, posted: Result<(), Refused<Message>>) -> Option<Message> {
        match &posted {
            Ok(()) => self.sheet.add(Column::Accepted, 1),
            Err(Refused { reason: Refusal::UnknownId, .. }) => {}
            Err(_) => self.sheet.add(Column::Refused, 1),
        }
        posted.err().map(|refused| refused.payload)
    }

    fn send_letters(&mut self, to: &Station) {
        let limit =
            if self.may_block && self.one_in(32) { self.a_moment() } else { Duration::ZERO };
        for _ in 0..self.rng.u32(1..=self.world.burst) {
            let letter = self.letter();
            let posted = match limit {
                Duration::ZERO => to.inbox.post(letter),
                _ => to.inbox.post_timeout(letter, limit),
            };
            if self.book(posted).is_some() {
                if self.may_block && self.one_in(4) {
                    thread::yield_now();
                }
                return;
            }
        }
    }

    fn send_adapted(&mut self, to: &Station) {
        let to = to.inbox.adapt(|(sender, token)| {
            Site::AdapterConstructor.maybe_panic(16);
            Message::Letter { sender, token }
        });
        for _ in 0..self.rng.u32(1..=8) {
            let posted = to.post((self.sender, self.token()));
            self.sheet.add(if posted.is_ok() { Column::Accepted } else { Column::Refused }, 1);
        }
    }

    fn publish(&mut self) {
        let world = self.world.clone();
        let Some(news) = &world.news else { return };
        for _ in 0..self.rng.u32(1..=4) {
            let Ok(packet) = world.packets.take(self.token()) else { return };
            match news.publish(self.sender, packet.share()) {
                Some(Ok(Fanout { reached, missed, .. })) => {
                    self.sheet.add(Column::Accepted, reached as i64);
                    self.sheet.add(Column::Refused, missed as i64);
                }
                Some(Err(_)) => self.sheet.add(Column::Refused, 1),
                None => {}
            }
        }
    }

    fn subscribe(&mut self, Station { inbox, .. }: &Station) {
        let when_full = if self.one_in(4) { WhenFull::Refuse } else { WhenFull::Miss };
        let Some(news) = &self.world.news else { return };
        match self.rng.usize(..=SEATS) {
            SEATS => self.subscription = news.pass_by(self.subscription, inbox, when_full),
            seat => news.reseat(seat, inbox, when_full),
        }
    }

    fn send_by_id(&mut self) {
        for _ in 0..self.rng.u32(1..=8) {
            let letter = self.letter();
            let posted = self.world.router.post(self.rng.u32(..=STATIONS as u32), letter);
            self.book(posted);
        }
    }

    fn fan_out(&mut self, to: &Station) {
        let token = self.token();
        let Ok(packet) = self.world.packets.take(token).map(Owned::share) else { return };
        for station in [to, &self.any_station()] {
            self.book(station.inbox.post(Message::Packet(packet.clone())));
        }
    }

    /// Its key is a token's id, so that its outcome is in the books.
    fn reserve<T>(&mut self, constructor: fn(Done<T>) -> Message) -> Option<Completion<T>> {
        let asker = self.any_station();
        self.reserve_at(&asker, constructor)
    }

    fn reserve_at<T>(
        &mut self,
        asker: &Station,
        constructor: fn(Done<T>) -> Message,
    ) -> Option<Completion<T>> {
        let key = self.token();
        let reserved = asker.inbox.reserve(key.0, constructor);
        self.sheet.add(Column::Refused, reserved.is_err().into());
        reserved.ok().inspect(|_| _ = key.into_id())
    }

    fn request(&mut self, to: &Station) {
        let Some(completion) = self.reserve(Message::done) else { return };
        let refused = self.book(to.inbox.post(Message::Request(completion)));
        if let (Some(Message::Request(completion)), true) = (refused, self.rng.bool()) {
            self.sheet.settle(Token(completion.key()));
            completion.cancel();
        }
    }

    fn lend(&mut self, to: &Station) {
        let (key, payload) = (self.token(), self.token());
        let Ok(loan) = self.any_station().inbox.lend(payload, key.0, Message::returned) else {
            return self.sheet.add(Column::Refused, 1);
        };
        let key = key.into_id();
        let refused = self.book(to.inbox.post(Message::Loan(loan)));
        if let (Some(Message::Loan(loan)), true) = (refused, self.rng.bool()) {
            [Token(key), loan.cancel()].into_iter().for_each(|token| self.sheet.settle(token));
        }
    }

    fn ask(&mut self, to: &Station) {
        let Ok((completion, mut answer)) = self.world.replies.vacancy().map(Vacancy::reply) else {
            return;
        };
        poll_fragilely(Pin::new(&mut answer), Waker::noop());
        self.book(to.inbox.post(Message::Request(completion)));
        if self.may_block && self.one_in(8) {
            drop(wait(answer, self.a_moment()));
        }
    }

    fn use_device(&mut self) {
        if let Some(done) = self.reserve(Message::inverted) {
            self.world.device.invert(done, &mut self.rng);
        }
    }

    fn raise(&mut self, at: &Station) {
        let raised = self.flags.as_ref().is_some_and(|flags| flags.raise(1).is_ok());
        if !raised || self.one_in(8) {
            let new = at.inbox.flags(0, Message::raised).ok();
            self.world.expect_events(new.as_ref());
            mem::replace(&mut self.flags, new).inspect(|old| _ = old.cancel());
        }
    }

    fn set_timer(&mut self, at: &Station) {
        let delay = self.a_moment();
        if let Some((timer, one_shot)) = self.timer.take() {
            if self.rng.bool() && timer.reset(delay) != Race::TooLate {
                return self.timer = Some((timer, one_shot));
            }
            if let (Race::Won, Some(key)) = (timer.cancel(), one_shot) {
                books::decide(key);
            }
        }
        let key = self.mint.id();
        self.timer = if self.one_in(4) {
            let period = delay + Duration::from_micros(500);
            at.inbox.every(period, key, Message::periodic).ok().map(|timer| (timer, None))
        } else {
            at.inbox.after(delay, key, Message::one_shot).ok().map(|timer| (timer, Some(key)))
        };
    }

    /// Holds a mailbox, and sends it letters that must then wait.
    fn hold(&mut self, station: &Station) -> Option<Held> {
        let hold = station.inbox.hold().ok()?;
        if self.may_block && self.one_in(4) {
            promptly("a hold", || wait_fragilely(|| hold.settled(), LONG).unwrap());
        }
        let settled = hold.is_settled().then(|| station.probe.clone());
        if let Some(probe) = &settled {
            probe.settled_holds.fetch_add(1, SeqCst);
            if station.is_second {
                Sight::HeldSecond.note();
            }
        }
        let held = Held { settled, _hold: hold };
        self.send_letters(station);
        Some(held)
    }

    fn read_figures(&mut self, station: &Station) {
        let Figures { depth, reserved, peak, capacity, .. } = station.inbox.figures();
        assert!(depth + reserved <= peak && peak <= capacity);
    }

    fn remove(&mut self, station: &Station) {
        let removal =
            if self.rng.bool() { Removal::Discard } else { Removal::Drain(self.a_moment()) };
        let _ = station.inbox.remove(removal);
        if self.may_block && self.one_in(4) {
            promptly("a removal", || wait_fragilely(|| station.inbox.removed(), LONG).unwrap());
            station.probe.check_dropped();
        }
    }

    fn monitor(&mut self, observer: &Station) {
        let other = self.any_station().inbox;
        self.monitor = observer.inbox.monitor(&other, self.mint.id(), Message::gone).ok();
    }

    fn go_on_waiting(&mut self, station: &Station) {
        if self.waiting.is_none() || self.one_in(4) {
            let (inbox, world) = (station.inbox.clone(), self.world.clone());
            // A wait that is left pending keeps its wake-up, which a spawned one may need.
            let kinds = if world.futures.is_some() { 3 } else { 4 };
            self.waiting = Some(match self.rng.u8(..kinds) {
                0 => Box::pin(async move { inbox.removed().await }),
                1 => Box::pin(async move { drop(world.packets.room().await) }),
                2 => Box::pin(async move { drop(world.replies.room().await) }),
                _ => Box::pin(async move {
                    if inbox.room().await.is_err() {
                        books::count(Column::Refused);
                    }
                }),
            });
        }
        self.waiting.take_if(|future| {
            poll_fragilely(future.as_mut(), Waker::noop()).is_none_or(|poll| poll.is_ready())
        });
    }

    fn leak(&mut self, station: &Station) {
        let world = self.world.clone();
        let Some(leaks) = &world.leaks else { return };
        match self.rng.u8(..8) {
            0 => lock(leaks).holds.extend(station.inbox.hold()),
            1 => lock(leaks).packets.extend(world.packets.take(self.token())),
            _ => lock(leaks).completions.extend(self.reserve(Message::done)),
        }
    }
}

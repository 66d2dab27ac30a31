//! Each thing that the library does once it is set up.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use postlude::backend::Admits;
use postlude::*;

pub const LONG: Duration = Duration::from_secs(60);
const ROUNDS: u32 = 200;

pub type Wait<'a> = Pin<&'a mut dyn Future<Output = ()>>;

pub enum Event {
    Packet(Shared<[u8; 64]>),
    Request(Completion<u32>),
    Loan(Loan<u32>),
    Task(Task),
    Life(LifeEvent),
    /// Asks for a guard.
    Linger(Completion<KeepAlive>),
    Gone(Gone),
    /// An outcome, or a source's delivery.
    Heard,
}

/// What the handlers have been told.
#[derive(Default)]
struct Counts {
    heard: AtomicU32,
    starts: AtomicU32,
    stops: AtomicU32,
    departures: AtomicU32,
}

pub struct Counter(Arc<Counts>);

impl ConcurrentHandler<Event> for Counter {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
        Some(Event::Life)
    }

    fn handle(&self, event: Event, cx: &Context<Event>) {
        match event {
            Event::Packet(packet) => assert_eq!(packet[0], 7),
            Event::Request(completion) => completion.complete(7),
            Event::Loan(loan) => loan.serve(|number| *number += 1),
            Event::Task(task) => task.run(),
            Event::Life(LifeEvent::Start) => _ = self.0.starts.fetch_add(1, SeqCst),
            Event::Life(LifeEvent::Stop) => _ = self.0.stops.fetch_add(1, SeqCst),
            Event::Linger(completion) => completion.complete(cx.keep_alive()),
            Event::Gone(gone) => {
                assert_eq!(gone.reason, Refusal::Removed);
                self.0.departures.fetch_add(1, SeqCst);
            }
            Event::Heard => _ = self.0.heard.fetch_add(1, SeqCst),
        }
    }
}

impl Handler<Event> for Counter {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
        Some(Event::Life)
    }

    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        ConcurrentHandler::handle(self, event, cx);
    }
}

/// The box gives a name to what `restarting` returns.
pub struct Supervised(Box<dyn Handler<Event> + Send>);

impl Handler<Event> for Supervised {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Event> {
        self.0.life_events()
    }

    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        self.0.handle(event, cx);
    }
}

pub struct Workload {
    serial: Registration<Event>,
    concurrent: Registration<Event>,
    router: Router<Event, 2>,
    packets: PoolHandle<[u8; 64]>,
    replies: PoolHandle<Reply<u32>>,
    guards: PoolHandle<Reply<KeepAlive>>,
    /// Where one short-lived handler follows another.
    visited: Address<Event>,
    counts: Arc<Counts>,
}

impl Workload {
    pub fn set_up(runtime: &Runtime<impl Admits<Counter> + Admits<Supervised>>) -> Self {
        let counts = Arc::<Counts>::default();
        let shared = counts.clone();
        let counter = move || Counter(shared.clone());
        let supervised = Supervised(Box::new(restarting(1, LONG, counter.clone())));
        Self {
            serial: runtime.register(8, supervised).unwrap(),
            concurrent: runtime.register_concurrent(8, Priority::High, counter()).unwrap(),
            router: Router::new(),
            packets: pool(1).unwrap(),
            replies: pool(1).unwrap(),
            guards: pool(1).unwrap(),
            visited: mailbox(1).unwrap(),
            counts,
        }
    }

    /// `wait` runs a future, and the handlers meanwhile.
    pub fn run(&self, runtime: &Runtime<impl Admits<Counter>>, wait: impl Fn(Wait<'_>)) {
        for _ in 0..ROUNDS {
            wait(pin!(self.round(runtime)));
            wait(pin!(self.visit(runtime)));
        }
        self.concurrent.remove(Removal::Drain(LONG)).unwrap();
        wait(pin!(self.concurrent.removed()));
        let Counts { heard, starts, stops, departures } = &*self.counts;
        let counts = [heard, starts, stops, departures].map(|count| count.load(SeqCst));
        assert_eq!(counts, [3 * ROUNDS, ROUNDS + 2, ROUNDS + 1, ROUNDS]);
        assert_eq!(runtime.figures().panicked, 0);
    }

    /// One handler's whole life. The runner registers it with no box.
    async fn visit(&self, runtime: &Runtime<impl Admits<Counter>>) {
        let visitor = Counter(self.counts.clone());
        let visitor = runtime.runner().register(self.visited.clone(), visitor).unwrap();
        let _monitor = self.serial.monitor(&visitor, 0, Event::Gone).unwrap();
        let (completion, guard) = self.guards.room().await.reply();
        visitor.post(Event::Linger(completion)).unwrap();
        let guard = guard.await.unwrap();

        visitor.remove(Removal::Drain(LONG)).unwrap();
        // Only the guard keeps this from being refused.
        visitor.after(LONG, 0, |_| Event::Heard).unwrap();
        drop(guard);
        visitor.removed().await;
        runtime.idle().await;
    }

    async fn round(&self, scheduler: &Scheduler) {
        let Self { serial, concurrent, router, .. } = self;

        let packet = self.packets.room().await.fill([7; 64]).share();
        let route = router.bind_free(0..=9, concurrent.address()).unwrap();
        router.post(route.id(), Event::Packet(packet.clone())).unwrap();
        router.unbind(route).unwrap();
        serial.room().await.unwrap().post(Event::Packet(packet));

        concurrent.post(Event::Request(serial.reserve(0, |_| Event::Heard).unwrap())).unwrap();
        concurrent.post(Event::Loan(serial.lend(0, 0, |_| Event::Heard).unwrap())).unwrap();
        let (completion, answer) = self.replies.room().await.reply();
        serial.post(Event::Task(Task::new(move || completion.complete(7)))).unwrap();
        assert_eq!(answer.await, Ok(7));

        let hold = serial.hold().unwrap();
        hold.settled().await;
        let flags = serial.flags(0, |_| Event::Heard).unwrap();
        flags.raise(1).unwrap();
        hold.resume();

        let tick = |_| Event::Task(Task::new(|| {}));
        let timer = concurrent.every(Duration::from_micros(200), 0, tick).unwrap();
        concurrent.after(Duration::ZERO, 0, tick).unwrap();
        scheduler.idle().await;
        timer.reset(LONG);
        timer.cancel();
        flags.cancel();
    }

    /// Leaves a message, a reservation and a timer for shutdown to deal with.
    pub fn strand_a_backlog(&self) -> Hold {
        let hold = self.serial.hold().unwrap();
        let completion = self.serial.reserve(0, |_| Event::Heard).unwrap();
        self.serial.post(Event::Request(completion)).unwrap();
        self.serial.after(LONG, 0, |_| Event::Heard).unwrap();
        hold
    }
}

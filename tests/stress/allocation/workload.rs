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
    /// An outcome, or a source's delivery.
    Heard,
}

pub struct Counter(Arc<AtomicU32>);

impl ConcurrentHandler<Event> for Counter {
    fn handle(&self, event: Event, _: &Context<Event>) {
        match event {
            Event::Packet(packet) => assert_eq!(packet[0], 7),
            Event::Request(completion) => completion.complete(7),
            Event::Loan(loan) => loan.serve(|number| *number += 1),
            Event::Task(task) => task.run(),
            Event::Heard => _ = self.0.fetch_add(1, SeqCst),
        }
    }
}

impl Handler<Event> for Counter {
    fn handle(&mut self, event: Event, cx: &Context<Event>) {
        ConcurrentHandler::handle(self, event, cx);
    }
}

pub struct Workload {
    serial: Registration<Event>,
    concurrent: Registration<Event>,
    router: Router<Event, 2>,
    packets: PoolHandle<[u8; 64]>,
    replies: PoolHandle<Reply<u32>>,
    heard: Arc<AtomicU32>,
}

impl Workload {
    pub fn set_up(runtime: &Runtime<impl Admits<Counter>>) -> Self {
        let heard = Arc::<AtomicU32>::default();
        let counter = || Counter(heard.clone());
        Self {
            serial: runtime.register(8, counter()).unwrap(),
            concurrent: runtime.register_concurrent(8, Priority::High, counter()).unwrap(),
            router: Router::new(),
            packets: pool(1).unwrap(),
            replies: pool(1).unwrap(),
            heard,
        }
    }

    /// `wait` runs a future, and the handlers meanwhile.
    pub fn run(&self, scheduler: &Scheduler, wait: impl Fn(Wait<'_>)) {
        for _ in 0..ROUNDS {
            wait(pin!(self.round(scheduler)));
        }
        self.concurrent.remove(Removal::Drain(LONG)).unwrap();
        wait(pin!(self.concurrent.removed()));
        assert_eq!(self.heard.load(SeqCst), 3 * ROUNDS);
        assert_eq!(scheduler.figures().panicked, 0);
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

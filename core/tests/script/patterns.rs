//! Requests, joins, topics, permits and futures, which both a script and its handlers use.

use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use postlude_core::backend::Local;
use postlude_core::*;

use crate::system::{pool, spawner};
use crate::world::{MAILBOXES, Message, World, milliseconds, recent, take_any};

pub struct Patterns {
    requests: RefCell<Vec<Request>>,
    joins: PoolHandle<Join<(), 3>>,
    topic: Topic<u64, 3>,
    subscriptions: RefCell<Vec<Subscription>>,
    permits: RefCell<Vec<AdaptedPermit<u64>>>,
    spawner: Spawner<256, Local>,
    delay: AsyncDelay,
    replies: PoolHandle<Reply<()>>,
    futures: RefCell<Vec<Spawned>>,
    /// There is one wait for it at a time, since the builds differ in how waiters compete.
    scarce: PoolHandle<()>,
    wait: RefCell<Option<Spawned>>,
}

impl Patterns {
    pub fn new(runner: &Runner<Local>, priority: Priority) -> Self {
        let spawner = spawner::<3>(runner, priority);
        Self {
            requests: RefCell::default(),
            joins: pool::<_, 2>(),
            topic: Topic::new(),
            subscriptions: RefCell::default(),
            permits: RefCell::default(),
            delay: spawner.delay().unwrap(),
            spawner,
            replies: pool::<_, 3>(),
            futures: RefCell::default(),
            scarce: pool::<_, 1>(),
            wait: RefCell::default(),
        }
    }
}

impl World {
    /// Any time limit that it sets is at least `soonest` milliseconds.
    pub fn use_pattern(&self, soonest: u64, rng: &mut Rng) {
        let (at, key) = (rng.usize(..MAILBOXES), self.key());
        let (inbox, limit) = (&self.addresses[at], self.any_limit(soonest, rng));
        let (name, said) = match rng.u8(..24) {
            0..3 => ("request", self.request(inbox, key, limit)),
            3 => ("time_limit", self.with_time_limit(inbox, limit, rng)),
            4..6 => ("withdraw", self.withdraw(rng)),
            6..8 => ("join", self.join(inbox, key, rng)),
            8..10 => ("subscribe", self.subscribe(inbox, rng)),
            10 => ("unsubscribe", self.unsubscribe(rng)),
            11..15 => ("publish", format!("{:?}", self.patterns.topic.publish(key))),
            15 => ("permit", self.permit(inbox)),
            16..18 => ("use permit", self.use_permit(key, rng)),
            18..21 => ("spawn", self.spawn(inbox, key, rng)),
            21 => ("cancel future", self.cancel_future(rng)),
            _ => ("when_room", self.when_room(inbox, key)),
        };
        self.note(format_args!("{name} {key} at {at}, {limit:?}: {said}"));
    }

    /// These outlast their handlers, so beside slow calls none is sure to outrank the running one.
    fn any_limit(&self, soonest: u64, rng: &mut Rng) -> Duration {
        if self.has_slow_calls { Duration::MAX } else { milliseconds(rng.u64(soonest..30)) }
    }

    fn keep_request(&self, (completion, request): (Completion<()>, Request)) {
        self.completions.borrow_mut().push(completion);
        self.patterns.requests.borrow_mut().push(request);
    }

    fn request(&self, inbox: &Address<Message>, key: u64, limit: Duration) -> String {
        format!(
            "{:?}",
            inbox.request(limit, key, Message::Finished).map(|it| self.keep_request(it))
        )
    }

    fn with_time_limit(&self, inbox: &Address<Message>, limit: Duration, rng: &mut Rng) -> String {
        let limited = take_any(&self.completions, rng).map(|it| inbox.with_time_limit(it, limit));
        format!(
            "{:?}",
            limited.map(|it| it.map(|it| self.keep_request(it)).map_err(|it| it.reason))
        )
    }

    fn withdraw(&self, rng: &mut Rng) -> String {
        let request = recent(&self.patterns.requests.borrow(), rng);
        format!("{:?}", request.map(|(at, request)| (at, request.cancel())))
    }

    fn join(&self, inbox: &Address<Message>, key: u64, rng: &mut Rng) -> String {
        let scatter = self.patterns.joins.vacancy().and_then(|join| {
            Ok(match take_any(&self.completions, rng).filter(|_| rng.bool()) {
                Some(completion) => join.join_first(completion),
                None => join.join_all(inbox.reserve(key, Message::Joined)?),
            })
        });
        let parts = |scatter: Scatter<(), 3>| {
            let parts: Vec<_> = (0..rng.u8(..5)).flat_map(|_| scatter.part()).collect();
            let count = parts.len();
            self.completions.borrow_mut().extend(parts);
            count
        };
        format!("{:?}", scatter.map(parts))
    }

    fn subscribe(&self, inbox: &Address<Message>, rng: &mut Rng) -> String {
        let rule = if rng.u8(..3) == 0 { WhenFull::Refuse } else { WhenFull::Miss };
        let subscription = self.patterns.topic.subscribe(inbox.adapt(Message::Published), rule);
        self.patterns.subscriptions.borrow_mut().extend(subscription);
        format!("{rule:?}, {subscription:?}")
    }

    fn unsubscribe(&self, rng: &mut Rng) -> String {
        let subscription = take_any(&self.patterns.subscriptions, rng);
        format!("{:?}", subscription.map(|it| (it, self.patterns.topic.unsubscribe(it))))
    }

    fn permit(&self, inbox: &Address<Message>) -> String {
        let permit = inbox.adapt(Message::Posted).permit();
        format!("{:?}", permit.map(|permit| self.patterns.permits.borrow_mut().push(permit)))
    }

    fn use_permit(&self, key: u64, rng: &mut Rng) -> String {
        let permit = take_any(&self.patterns.permits, rng);
        format!("{:?}", permit.map(|permit| rng.bool().then(|| permit.post(key))))
    }

    /// The future sleeps, or else waits for one of the script's completions.
    fn spawn(&self, inbox: &Address<Message>, key: u64, rng: &mut Rng) -> String {
        let Patterns { spawner, delay, replies, futures, .. } = &self.patterns;
        let (delay, nap) = (delay.clone(), self.any_limit(1, rng));
        let reply = replies.vacancy().ok().filter(|_| rng.bool()).map(Vacancy::reply);
        let (completion, pending) = reply.unzip();
        self.completions.borrow_mut().extend(completion);
        let future = async move {
            match pending {
                Some(pending) => _ = pending.await,
                None => delay.sleep(nap).await,
            }
        };
        let spawned = inbox.reserve(key, Message::Output).and_then(|completion| {
            spawner.spawn(Box::pin(future), completion).map_err(|refused| refused.reason)
        });
        format!("{:?}", spawned.map(|spawned| futures.borrow_mut().push(spawned)))
    }

    fn cancel_future(&self, rng: &mut Rng) -> String {
        let spawned = recent(&self.patterns.futures.borrow(), rng);
        format!("{:?}", spawned.map(|(at, spawned)| (at, spawned.cancel())))
    }

    fn when_room(&self, inbox: &Address<Message>, key: u64) -> String {
        let Patterns { spawner, scarce, wait, .. } = &self.patterns;
        let earlier = wait.take().map(|earlier| earlier.cancel());
        let spawned = inbox.reserve(key, Message::Room).and_then(|completion| {
            spawner.when_room(scarce.clone(), completion).map_err(|refused| refused.reason)
        });
        format!("{earlier:?}, {:?}", spawned.map(|spawned| *wait.borrow_mut() = Some(spawned)))
    }
}

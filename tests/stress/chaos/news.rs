//! The round's topic, and an account for each subscription: received + missed = published.
//!
//! That is exact only if no value is being published as the subscription begins or ends, so those
//! that have an account wait for such a moment. Passers-by have none, and come and go at any time.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use postlude::backend::inside_handler;
use postlude::*;

use crate::books::{Token, lock};
use crate::faults::{Site, expecting};
use crate::message::Message;
use crate::sights::Sight;

pub const SEATS: usize = 3;

/// A constructor captures nothing, so each seat has its own, which finds the account here.
static ACCOUNTS: [Mutex<Option<Arc<Account>>>; SEATS] = [const { Mutex::new(None) }; SEATS];

thread_local! {
    static IS_PUBLISHING: Cell<bool> = const { Cell::new(false) };
}

pub struct News {
    /// Passers-by can fill it.
    topic: Topic<Story, { SEATS + 1 }>,
    /// Publishers read-lock it.
    seats: RwLock<Seats>,
    published: AtomicU64,
    /// Values that a clone's panic kept from some subscribers.
    cut_short: AtomicU64,
    clones_panic: bool,
}

#[derive(Default)]
struct Seats {
    taken: [Option<Seat>; SEATS],
    closed: Vec<Statement>,
}

struct Seat {
    subscription: Subscription,
    inbox: Registration<Message>,
    account: Arc<Account>,
    /// The topic's two counts when it subscribed.
    before: [u64; 2],
}

#[derive(Debug)]
struct Account {
    when_full: WhenFull,
    /// Those that got into the mailbox, if only to be discarded.
    received: AtomicU64,
    told_missed: AtomicU64,
}

#[derive(Debug)]
struct Statement {
    account: Arc<Account>,
    published: u64,
    cut_short: u64,
    /// What `unsubscribe` said.
    untold: Option<u32>,
}

pub struct Story {
    pub sender: usize,
    pub packet: Shared<Token>,
    clone_may_panic: bool,
}

impl Clone for Story {
    fn clone(&self) -> Self {
        if self.clone_may_panic {
            Site::ValueClone.maybe_panic_uncounted(16);
        }
        Self { packet: self.packet.clone(), ..*self }
    }
}

/// A story on its way to one subscriber. It goes into the account when it is dropped.
pub struct Issue {
    pub published: Published<Story>,
    account: Option<Arc<Account>>,
    is_lost: bool,
}

impl Issue {
    fn message<const SEAT: usize>(published: Published<Story>) -> Message {
        let account = ACCOUNTS.get(SEAT).and_then(|account| lock(account).clone());
        let mut issue = Self { published, account, is_lost: true };
        Site::AdapterConstructor.maybe_panic(64);
        issue.is_lost = false;
        Message::News(issue)
    }
}

impl Drop for Issue {
    fn drop(&mut self) {
        let Some(account) = &self.account else { return };
        // The publisher drops the message that it made for a subscriber which then refused it. One
        // that tells of misses had its slot already.
        let may_be_refused = account.when_full == WhenFull::Miss && self.published.missed == 0;
        if !(IS_PUBLISHING.get() && may_be_refused) || self.is_lost {
            account.received.fetch_add(1, Relaxed);
            account.told_missed.fetch_add(self.published.missed.into(), Relaxed);
        }
    }
}

impl News {
    pub fn new(clones_panic: bool) -> Self {
        let (topic, seats, published, cut_short) = Default::default();
        Self { topic, seats, published, cut_short, clones_panic }
    }

    /// Whether every publisher is told how many it reached.
    pub fn is_counted(&self) -> bool {
        self.cut_short.load(Relaxed) == 0
    }

    pub fn publish(&self, sender: usize, packet: Shared<Token>) -> Option<Result<Fanout, Refusal>> {
        let story = Story { sender, packet, clone_may_panic: self.clones_panic };
        let _seats = self.seats.read().unwrap_or_else(PoisonError::into_inner);
        IS_PUBLISHING.set(true);
        let outcome = expecting(Site::ValueClone, || self.topic.publish(story).drop_payload());
        IS_PUBLISHING.set(false);
        match outcome {
            Some(Ok(_)) => _ = self.published.fetch_add(1, Relaxed),
            Some(Err(_)) => Sight::RefusedPublisher.note(),
            None => _ = self.cut_short.fetch_add(1, Relaxed),
        }
        outcome
    }

    /// Ends one passer-by's subscription, and begins another's.
    pub fn pass_by(
        &self,
        last: Option<Subscription>,
        inbox: &Address<Message>,
        when_full: WhenFull,
    ) -> Option<Subscription> {
        last.and_then(|last| self.topic.unsubscribe(last));
        self.topic.subscribe(inbox.adapt(Issue::message::<SEATS>), when_full).ok()
    }

    /// Gives a seat to `inbox`, in place of whoever has it.
    pub fn reseat(&self, seat: usize, inbox: &Registration<Message>, when_full: WhenFull) {
        let mut seats = self.seats.write().unwrap_or_else(PoisonError::into_inner);
        self.vacate(&mut seats, seat);
        let account = Arc::new(Account { when_full, received: 0.into(), told_missed: 0.into() });
        *lock(&ACCOUNTS[seat]) = Some(account.clone());
        let to = match seat {
            0 => inbox.adapt(Issue::message::<0>),
            1 => inbox.adapt(Issue::message::<1>),
            _ => inbox.adapt(Issue::message::<2>),
        };
        seats.taken[seat] = self.topic.subscribe(to, when_full).ok().map(|subscription| Seat {
            subscription,
            inbox: inbox.clone(),
            account,
            before: self.counts(),
        });
    }

    fn counts(&self) -> [u64; 2] {
        [&self.published, &self.cut_short].map(|count| count.load(Relaxed))
    }

    fn vacate(&self, seats: &mut Seats, seat: usize) {
        let Some(Seat { subscription, inbox, account, before }) = seats.taken[seat].take() else {
            return;
        };
        let untold = self.topic.unsubscribe(subscription);
        // A mailbox that is leaving may still take a handler's posts.
        if untold.is_none() && !inside_handler() {
            let is_open = matches!(inbox.permit(), Ok(_) | Err(Refusal::Full));
            assert!(!is_open || inbox.is_removed(), "a subscriber was dropped for no reason");
            Sight::DropOut.note();
        }
        let [published, cut_short] = [0, 1].map(|at| self.counts()[at] - before[at]);
        seats.closed.push(Statement { account, published, cut_short, untold });
    }

    /// For when every message has been dropped.
    pub fn audit(&self) {
        let mut seats = self.seats.write().unwrap_or_else(PoisonError::into_inner);
        (0..SEATS).for_each(|seat| self.vacate(&mut seats, seat));
        seats.closed.iter().for_each(Statement::check);
    }
}

impl Statement {
    fn check(&self) {
        let Account { when_full, received, told_missed } = &*self.account;
        let missed = told_missed.load(Relaxed) + u64::from(self.untold.unwrap_or(0));
        // Nobody can say when one that has dropped out did so.
        let all = self.published + self.cut_short;
        let expected = if self.untold.is_some() { all } else { 0 }..=all;
        assert!(expected.contains(&(received.load(Relaxed) + missed)), "{self:?}");
        assert!(*when_full == WhenFull::Miss || missed <= self.cut_short, "{self:?}");
        if expected.start() == expected.end() && told_missed.load(Relaxed) > 0 {
            Sight::ExactMisses.note();
        }
    }
}

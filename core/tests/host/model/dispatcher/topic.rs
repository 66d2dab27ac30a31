//! A topic, whose subscribers are the mailboxes as their handlers come and go.

use fastrand::Rng;
use postlude_core::*;

use super::{Message, Stage, Twins, plain};

const PLACES: usize = 4;

#[derive(Clone, Copy)]
struct Subscriber {
    subscription: Subscription,
    at: usize,
    generation: u32,
    rule: WhenFull,
    missed: u32,
}

#[derive(Default)]
pub(super) struct Topics {
    real: Topic<u64, PLACES>,
    places: [Option<Subscriber>; PLACES],
    /// The latest few, which may be stale.
    subscriptions: Vec<Subscription>,
}

impl Topics {
    fn missed(&self, subscription: Subscription) -> Option<u32> {
        self.places.iter().flatten().find(|it| it.subscription == subscription).map(|it| it.missed)
    }

    pub(super) fn compare(&self) {
        for &subscription in &self.subscriptions {
            assert_eq!(self.real.missed(subscription), self.missed(subscription));
        }
    }
}

fn message(value: u64, missed: u32) -> Message {
    plain(value | u64::from(missed) << 32)
}

impl Twins {
    pub(super) fn use_topic(&mut self, at: usize, value: u64, rng: &mut Rng) {
        match rng.u8(..10) {
            0..2 => self.subscribe(at, rng),
            2 => self.unsubscribe(rng),
            _ => {
                let published = self.topics.real.publish(value).map(|it| (it.reached, it.missed));
                assert_eq!(published, self.publish(value).map_err(|why| Refused::new(why, value)));
            }
        }
    }

    fn has_gone(&self, subscriber: &Subscriber) -> bool {
        self.model.mailboxes[subscriber.at].generation != subscriber.generation
    }

    fn is_leaving(&self, at: usize) -> bool {
        matches!(
            self.model.mailboxes[at].stage,
            Stage::Draining(_) | Stage::Discarding | Stage::Closed
        )
    }

    fn subscribe(&mut self, at: usize, rng: &mut Rng) {
        let rule = if rng.u8(..3) == 0 { WhenFull::Refuse } else { WhenFull::Miss };
        let to = self.addresses[at].adapt(|it: Published<u64>| message(it.value, it.missed));
        let (subscribed, mailbox) =
            (self.topics.real.subscribe(to, rule), &self.model.mailboxes[at]);
        if self.is_leaving(at) {
            return assert_eq!(subscribed, Err(Refusal::Removed));
        }
        // It looks for those that have gone only if it is full.
        if self.topics.places.iter().all(Option::is_some) {
            let stays = |it: &Subscriber| !self.has_gone(it) && !self.is_leaving(it.at);
            self.topics.places = self.topics.places.map(|it| it.filter(stays));
        }
        let Topics { places, subscriptions, .. } = &mut self.topics;
        let Some(place) = places.iter_mut().find(|place| place.is_none()) else {
            return assert_eq!(subscribed, Err(Refusal::Full));
        };
        let (subscription, generation) = (subscribed.unwrap(), mailbox.generation);
        *place = Some(Subscriber { subscription, at, generation, rule, missed: 0 });
        subscriptions.insert(0, subscription);
        subscriptions.truncate(2 * PLACES);
    }

    fn unsubscribe(&mut self, rng: &mut Rng) {
        let topics = &mut self.topics;
        let Some(&subscription) = rng.choice(&topics.subscriptions) else { return };
        assert_eq!(topics.real.unsubscribe(subscription), topics.missed(subscription));
        topics.places = topics.places.map(|it| it.filter(|it| it.subscription != subscription));
    }

    /// Whether the subscriber in `place` has given a slot. One that never will drops out.
    fn take_slot(&mut self, place: usize, rule: WhenFull) -> Result<bool, Refusal> {
        let Some(subscriber) = self.topics.places[place].filter(|it| it.rule == rule) else {
            return Ok(false);
        };
        match (self.model.reserve(subscriber.at), self.has_gone(&subscriber)) {
            (Ok(_), false) => return Ok(true),
            (Err(Refusal::Full), false) => return Err(Refusal::Full),
            (Ok(generation), true) => self.model.finish(subscriber.at, generation, None),
            (Err(_), _) => {}
        }
        self.topics.places[place] = None;
        Ok(false)
    }

    fn use_slot(&mut self, place: usize, value: Option<u64>) {
        let Subscriber { at, generation, missed, .. } = self.topics.places[place].as_mut().unwrap();
        self.model.finish(*at, *generation, value.map(|it| message(it, std::mem::take(missed))));
    }

    /// What the model makes of it: how many it reaches, and how many miss it.
    fn publish(&mut self, value: u64) -> Result<(usize, usize), Refusal> {
        let (mut taken, mut reached, mut missed) = (vec![], 0, 0);
        for place in 0..PLACES {
            match self.take_slot(place, WhenFull::Refuse) {
                Ok(has_slot) => taken.extend(has_slot.then_some(place)),
                Err(reason) => {
                    taken.into_iter().for_each(|place| self.use_slot(place, None));
                    return Err(reason);
                }
            }
        }
        for place in 0..PLACES {
            match self.take_slot(place, WhenFull::Miss) {
                Ok(has_slot) if has_slot || taken.contains(&place) => {
                    self.use_slot(place, Some(value));
                    reached += 1;
                }
                Ok(_) => {}
                Err(_) => {
                    self.topics.places[place].as_mut().unwrap().missed += 1;
                    missed += 1;
                }
            }
        }
        Ok((reached, missed))
    }
}

#[test]
fn another_topics_subscription_ends_none_here() {
    let topics = [(); 2].map(|()| Topic::<u8, 1>::new());
    let subscribe = |topic: &Topic<u8, 1>| {
        topic.subscribe(crate::system::mailbox::<_, 1>(), WhenFull::Miss).unwrap()
    };
    let [ours, theirs] = topics.each_ref().map(subscribe);
    assert_eq!((topics[0].missed(theirs), topics[0].unsubscribe(theirs)), (None, None));
    assert_eq!(topics[0].unsubscribe(ours), Some(0));
}

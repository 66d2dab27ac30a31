use super::prelude::*;

type News = Topic<u8, 3>;

/// What was missed in the tens, and the value in the units.
fn digits(it: Published<u8>) -> u8 {
    10 * it.missed as u8 + it.value
}

fn subscribe(news: &News, to: &Address<u8>, rule: WhenFull) -> Result<Subscription, Refusal> {
    news.subscribe(to.adapt(digits), rule)
}

/// A subscriber with room for one value.
fn reader(
    rig: &impl Rig,
    news: &News,
    rule: WhenFull,
) -> (&'static Log, Registration<u8>, Subscription) {
    let log = rig.log();
    let inbox = rig.register_with(rig.mailbox::<u8, 1>(), Options::new(), log.recorder()).unwrap();
    let subscription = subscribe(news, &inbox, rule).unwrap();
    (log, inbox, subscription)
}

/// How many it reached, and how many missed it.
fn publish(news: &News, value: u8) -> (usize, usize) {
    let reach = news.publish(value).unwrap();
    (reach.reached, reach.missed)
}

pub fn each_subscriber_gets_every_value_in_order_as_its_own_message(rig: &impl Rig) {
    let (news, numbers, wholes) = (News::new(), rig.log(), rig.log());
    assert_eq!(publish(&news, 9), (0, 0));
    let early = rig.mailbox::<u8, 8>();
    subscribe(&news, &early, WhenFull::Refuse).unwrap();
    let whole = rig.serve(|it: Published<u8>| wholes.push(100 + digits(it)));
    news.subscribe(whole.address(), WhenFull::Miss).unwrap();
    (1..=2).for_each(|value| assert_eq!(publish(&news, value), (2, 0)));
    rig.register_with(early, Options::new(), numbers.recorder()).unwrap();
    assert_eq!(publish(&news, 3), (2, 0));
    rig.settle();
    numbers.assert(&[1, 2, 3]);
    wholes.assert(&[101, 102, 103]);
}

pub fn a_full_subscriber_is_told_how_many_it_missed_and_blocks_no_other(rig: &impl Rig) {
    let (news, all) = (News::new(), rig.log());
    let (log, slow, subscription) = reader(rig, &news, WhenFull::Miss);
    subscribe(&news, &rig.serve(all.recorder()), WhenFull::Miss).unwrap();
    let hold = slow.hold().unwrap();
    assert_eq!([1, 2, 3, 4].map(|it| publish(&news, it)), [(2, 0), (1, 1), (1, 1), (1, 1)]);
    assert_eq!(news.missed(subscription), Some(3));
    hold.resume();
    for value in [5, 6] {
        rig.settle();
        assert_eq!((publish(&news, value), news.missed(subscription)), ((2, 0), Some(0)));
    }
    rig.settle();
    log.assert(&[1, 35, 6]);
    all.assert(&[1, 2, 3, 4, 5, 6]);
}

pub fn a_subscriber_that_refuses_leaves_the_value_with_its_publisher_and_nobody_else(
    rig: &impl Rig,
) {
    let news = News::new();
    let (lossy_log, lossy, subscription) = reader(rig, &news, WhenFull::Miss);
    let (roomy_log, roomy, _) = reader(rig, &news, WhenFull::Refuse);
    let (full_log, full, _) = reader(rig, &news, WhenFull::Refuse);
    let slot = lossy.permit().unwrap();
    assert_eq!(publish(&news, 1), (2, 1));
    drop(slot);
    rig.settle();

    let slot = full.permit().unwrap();
    assert_eq!(news.publish(2), Err(Refused::new(Refusal::Full, 2)));
    assert_eq!((roomy.figures().reserved, news.missed(subscription)), (0, Some(1)));
    drop(slot);
    assert_eq!(publish(&news, 3), (3, 0));
    rig.settle();
    lossy_log.assert(&[13]);
    [roomy_log, full_log].into_iter().for_each(|log| log.assert(&[1, 3]));
}

pub fn a_subscription_ends_once_and_never_reaches_its_places_next_owner(rig: &impl Rig) {
    let (news, log, inbox) = (News::new(), rig.log(), rig.mailbox::<u8, 8>());
    let [_, old, _] = [(); 3].map(|()| subscribe(&news, &inbox, WhenFull::Miss).unwrap());
    assert_eq!(subscribe(&news, &inbox, WhenFull::Miss), Err(Refusal::Full));
    assert_eq!([1, 2, 3, 4].map(|it| publish(&news, it)), [(3, 0), (3, 0), (2, 1), (0, 3)]);
    assert_eq!(news.unsubscribe(old), Some(1));
    rig.register_with(inbox.clone(), Options::new(), log.recorder()).unwrap();
    rig.settle();
    assert_eq!(publish(&news, 5), (2, 0));

    let new = subscribe(&news, &inbox, WhenFull::Miss).unwrap();
    assert_eq!((news.unsubscribe(old), news.missed(old), news.missed(new)), (None, None, Some(0)));
    assert_eq!(publish(&news, 6), (3, 0));
    rig.settle();
    log.assert(&[1, 1, 1, 2, 2, 2, 3, 3, 15, 25, 6, 6, 6]);
}

pub fn a_removed_subscriber_drops_out_and_its_mailboxs_next_handler_hears_nothing(rig: &impl Rig) {
    let (news, log) = (News::new(), rig.log());
    let (mut inbox, mut subscriptions) = (rig.serve(log.recorder()), None);
    // The topic learns of it from a closed mailbox, and then from one with another handler.
    for publishes_between in [true, false] {
        let both = [WhenFull::Miss, WhenFull::Refuse];
        subscriptions = Some(both.map(|rule| subscribe(&news, &inbox, rule).unwrap()));
        inbox.remove(Removal::Discard).unwrap();
        rig.finish(inbox.removed());
        assert_eq!(subscribe(&news, &inbox, WhenFull::Miss), Err(Refusal::Removed));
        if publishes_between {
            assert_eq!(publish(&news, 1), (0, 0));
        }
        inbox = rig.register_with(inbox.address(), Options::new(), log.recorder()).unwrap();
        assert_eq!(publish(&news, 2), (0, 0));
    }
    assert_eq!(subscriptions.unwrap().map(|it| news.missed(it)), [None, None]);
    subscribe(&news, &inbox, WhenFull::Miss).unwrap();
    assert_eq!(publish(&news, 3), (1, 0));
    rig.settle();
    log.assert(&[3]);
    assert_eq!((books(inbox.figures()), inbox.figures().reserved), ((1, 1, 0), 0));
}

pub fn subscribers_that_have_gone_make_room_though_nothing_is_published(rig: &impl Rig) {
    let (news, log) = (News::new(), rig.log());
    let (old, new) = (rig.serve(log.recorder()), rig.serve(log.recorder()));
    (0..3).for_each(|_| _ = subscribe(&news, &old, WhenFull::Refuse).unwrap());
    old.remove(Removal::Discard).unwrap();
    rig.finish(old.removed());
    (0..3).for_each(|_| _ = subscribe(&news, &new, WhenFull::Refuse).unwrap());
    assert_eq!(publish(&news, 1), (3, 0));
}

pub fn a_subscriber_that_is_draining_has_dropped_out_though_nothing_is_published(rig: &impl Rig) {
    let (news, log) = (News::new(), rig.log());
    let (old, new) = (rig.serve(log.recorder()), rig.serve(log.recorder()));
    (0..3).for_each(|_| _ = subscribe(&news, &old, WhenFull::Miss).unwrap());
    let _keeps_it_draining = old.permit().unwrap();
    old.remove(Removal::Drain(LONG)).unwrap();
    assert_eq!(subscribe(&news, &old, WhenFull::Miss), Err(Refusal::Removed));
    (0..3).for_each(|_| _ = subscribe(&news, &new, WhenFull::Refuse).unwrap());
    assert_eq!((publish(&news, 1), old.is_removed()), ((3, 0), false));
}

pub fn during_shutdown_an_outsiders_value_is_refused_or_missed_and_a_handlers_arrives(
    rig: &impl Rig,
) {
    let news = rig.keep(News::new());
    let (log, inbox, _) = reader(rig, news, WhenFull::Miss);
    let strict = subscribe(news, &inbox, WhenFull::Refuse).unwrap();
    let publisher = rig.serve(|value: u8| _ = publish(news, value));
    let hold = publisher.hold().unwrap();
    publisher.post(3).unwrap();
    rig.scheduler().request_shutdown(LONG);
    assert_eq!(refusal(news.publish(1)), Refusal::ShuttingDown);
    news.unsubscribe(strict);
    assert_eq!(publish(news, 2), (0, 1));
    hold.resume();
    rig.finish(rig.scheduler().stopped());
    log.assert(&[13]);
}

pub fn a_published_packet_is_freed_by_its_last_subscriber(rig: &impl Rig) {
    let (log, pool, packets) = (rig.log(), rig.pool::<u8, 2>(), Topic::<Shared<u8>, 2>::new());
    let holds = [WhenFull::Miss, WhenFull::Miss].map(|rule| {
        let read = |it: Published<Shared<u8>>| log.push(*it.value);
        let reader = rig.register_with(rig.mailbox::<_, 1>(), Options::new(), read).unwrap();
        packets.subscribe(reader.address(), rule).unwrap();
        reader.hold().unwrap()
    });
    let publish = |value| packets.publish(pool.take(value).unwrap().share()).unwrap().reached;
    assert_eq!((publish(1), publish(2), pool.figures().depth), (2, 0, 1));
    let [first, last] = holds;
    first.resume();
    rig.until(|| log.len() == 1);
    assert_eq!(pool.figures().depth, 1);
    last.resume();
    rig.settle();
    assert_eq!((log.count(1), pool.figures().depth), (2, 0));
}

pub fn a_clone_or_a_constructor_may_use_the_topic_that_called_it(rig: &impl Rig) {
    struct Echo(u8, &'static Topic<Echo, 2>, Option<(Subscription, Address<u8>)>);

    /// The first value ends the subscription that it is for, and makes another.
    impl Clone for Echo {
        fn clone(&self) -> Self {
            if let Some((old, to)) = &self.2 {
                assert_eq!(self.1.unsubscribe(*old), Some(0));
                self.1.subscribe(to.adapt(construct), WhenFull::Miss).unwrap();
            }
            Self(self.0, self.1, None)
        }
    }

    fn construct(Published { value: Echo(number, topic, _), .. }: Published<Echo>) -> u8 {
        if number < 3 {
            assert_eq!(topic.publish(Echo(number + 1, topic, None)).unwrap().reached, 1);
        }
        number
    }

    let (log, topic) = (rig.log(), rig.keep(Topic::new()));
    let inbox = rig.serve(log.recorder()).address();
    let old = topic.subscribe(inbox.adapt(construct), WhenFull::Refuse).unwrap();
    topic.publish(Echo(1, topic, Some((old, inbox.clone())))).unwrap();
    rig.settle();
    log.assert(&[3, 2, 1]);
    topic.subscribe(inbox.adapt(construct), WhenFull::Miss).unwrap();
}

pub fn a_topics_room_waits_for_those_that_would_refuse_and_keeps_no_slot(rig: &impl Rig) {
    let news = News::new();
    let rules = [WhenFull::Miss, WhenFull::Refuse, WhenFull::Refuse];
    let [lossy, slow, leaving] = rules.map(|rule| reader(rig, &news, rule).1);
    let [_never, slot, _kept] = [&lossy, &slow, &leaving].map(|it| it.permit().unwrap());
    let mut room = pin!(news.ready());
    assert!(is_pending(room.as_mut()));
    drop(slot);
    assert!(is_pending(room.as_mut()));
    leaving.remove(Removal::Discard).unwrap();
    rig.finish(room);
    assert_eq!(publish(&news, 1), (1, 1));
}

//! Publishers, against each other and against subscribers that go.

use std::sync::Arc;

use loom::thread;
use postlude_core::*;

use crate::rig::*;

const RULES: [WhenFull; 2] = [WhenFull::Miss, WhenFull::Refuse];

#[test]
fn a_subscription_that_ends_during_a_publish_keeps_its_mailbox_until_then() {
    for rule in RULES {
        model(4, move || {
            let (topic, inbox) = (Arc::new(Topic::<u8, 1>::new()), mailbox(1));
            // On a host, the topic has the mailbox's last address.
            let subscription = topic.subscribe(inbox, rule).unwrap();
            let theirs = topic.clone();
            let publisher = thread::spawn(move || theirs.publish(1).unwrap());
            assert_eq!(topic.unsubscribe(subscription), Some(0));
            assert_eq!(topic.publish(2).unwrap().reached, 0);
            assert_eq!(publisher.join().unwrap().missed, 0);
            assert!(topic.subscribe(mailbox(1), rule).is_ok());
            assert_eq!(topic.unsubscribe(subscription), None);
        });
    }
}

#[test]
fn a_value_that_races_its_subscribers_removal_never_reaches_the_next_handler() {
    for rule in RULES {
        model(3, move || {
            let (rig, topic) = (Rig::new(1), Arc::new(Topic::<Arc<()>, 1>::new()));
            let (old, value) = (rig.serial(1, drop), Arc::new(()));
            let subscription = topic.subscribe(old.address(), rule).unwrap();
            let (theirs, clone) = (topic.clone(), value.clone());
            let publisher = thread::spawn(move || theirs.publish(clone).unwrap());
            old.remove(Removal::Discard).unwrap();
            rig.run();
            rig.serial_at(old.address(), |_| unreachable!("it never subscribed")).unwrap();
            let Fanout { reached, missed, .. } = publisher.join().unwrap();
            assert_eq!((topic.publish(value.clone()).unwrap().reached, missed), (0, 0));
            assert_eq!(topic.missed(subscription), None);
            assert_eq!((rig.finish().discarded, Arc::strong_count(&value)), (reached as u64, 1));
        });
    }
}

#[test]
fn a_subscriber_gets_or_is_told_of_each_value_of_two_publishers() {
    model(2, || {
        let (rig, log, topic) = (Rig::new(1), Log::new(), Arc::new(Topic::<(), 1>::new()));
        let inbox = rig.serial(1, log.writer()).adapt(|it: Published<()>| it.missed);
        let subscription = topic.subscribe(inbox, WhenFull::Miss).unwrap();
        assert_eq!([(); 2].map(|()| topic.publish(()).unwrap().missed), [0, 1]);
        let publishers = [topic.clone(), topic.clone()]
            .map(|topic| thread::spawn(move || topic.publish(()).unwrap().missed as u32));
        rig.run();
        let missed = 1 + publishers.map(|it| it.join().unwrap()).iter().sum::<u32>();
        rig.run();
        let told: u32 = log.entries().iter().sum();
        assert_eq!(told + topic.missed(subscription).unwrap(), missed);
        assert_eq!(log.len() as u32 + missed, 4);
        rig.finish();
    });
}

#[test]
fn of_two_publishers_with_room_for_one_the_other_reaches_nobody() {
    model(4, || {
        let topic = Arc::new(Topic::<(), 3>::new());
        let inboxes = [(2, WhenFull::Miss), (2, WhenFull::Refuse), (1, WhenFull::Refuse)].map(
            |(capacity, rule)| {
                let inbox = mailbox(capacity);
                topic.subscribe(inbox.clone(), rule).unwrap();
                inbox
            },
        );
        let theirs = topic.clone();
        let other = thread::spawn(move || theirs.publish(()).is_ok());
        assert_ne!(topic.publish(()).is_ok(), other.join().unwrap());
        assert_eq!(inboxes.map(|it| it.figures()).map(|it| (it.depth, it.reserved)), [(1, 0); 3]);
    });
}

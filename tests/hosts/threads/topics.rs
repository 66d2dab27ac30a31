use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use postlude::*;

use super::workers;
use crate::PATIENCE;

#[test]
fn every_value_of_several_publishers_is_heard_in_order_or_counted_as_missed() {
    const EACH: u32 = 3000;

    let (pool, topic) = (workers(2), Topic::<(usize, u32), 3>::new());
    let subscribe = |rule| {
        let (total, mut last) = (Arc::new(AtomicU32::new(0)), [0; 2]);
        let own = total.clone();
        let inbox = pool.register(4, move |it: Published<(usize, u32)>| {
            let (publisher, number) = it.value;
            assert!(number > last[publisher] && (rule == WhenFull::Miss || it.missed == 0));
            last[publisher] = number;
            own.fetch_add(1 + it.missed, SeqCst);
        });
        (topic.subscribe(inbox.unwrap().address(), rule).unwrap(), total)
    };
    let steady = [WhenFull::Miss, WhenFull::Refuse].map(subscribe);
    let visitor = pool.register(1, drop).unwrap();
    thread::scope(|scope| {
        for publisher in 0..2 {
            let (topic, visitor) = (&topic, &visitor);
            scope.spawn(move || {
                for number in 1..=EACH {
                    let visit = topic.subscribe(visitor.address(), WhenFull::Miss);
                    while topic.publish((publisher, number)).is_err() {
                        wait(topic.ready(), PATIENCE).unwrap();
                    }
                    assert!(visit.ok().is_none_or(|it| topic.unsubscribe(it).is_some()));
                }
            });
        }
    });
    pool.wait_idle(PATIENCE).unwrap();
    for (subscription, total) in steady {
        assert_eq!(total.load(SeqCst) + topic.unsubscribe(subscription).unwrap(), 2 * EACH);
    }
    assert_eq!(pool.figures().panicked, 0);
}

#[test]
fn a_full_subscribers_count_never_dips_while_another_thread_publishes() {
    const VALUES: u32 = 20_000;

    let (topic, full) = (Topic::<(), 1>::new(), mailbox::<Published<()>>(1).unwrap());
    let _only_slot = full.permit().unwrap();
    let subscription = topic.subscribe(full.clone(), WhenFull::Miss).unwrap();
    thread::scope(|scope| {
        let publisher = scope.spawn(|| (0..VALUES).for_each(|_| _ = topic.publish(()).unwrap()));
        let mut before = 0;
        while !publisher.is_finished() {
            let now = topic.missed(subscription).unwrap();
            assert!(now >= before, "{now} after {before}");
            before = now;
        }
    });
    assert_eq!(topic.unsubscribe(subscription), Some(VALUES));
}

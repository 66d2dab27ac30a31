//! A topic that every actor publishes to. Two subscribers stay, one for each rule, and a third comes
//! and goes.

use postlude::{Published, Subscription, Topic, WhenFull};
use postlude_firmware_tests::{Total, println};

use crate::handover::Handover;
use crate::tally::{self, Tally};
use crate::{Actor, paths};

pub type News = Topic<u32, 3>;

static NEWS: News = Topic::new();
static LOSSY: Handover<Subscription> = Handover::new();
static VISITOR: Handover<Subscription> = Handover::new();

static PUBLISHED: Total = Total::new();
static REFUSED: Total = Total::new();
static MISSED: Total = Total::new();
static REACHED: Total = Total::new();
/// What each has heard, and for the first, been told that it missed.
static BY_LOSSY: Total = Total::new();
static BY_STRICT: Total = Total::new();
static BY_VISITORS: Total = Total::new();

pub fn set_up() {
    let lossy = tally::on_main().adapt(|it: Published<u32>| Tally(&BY_LOSSY, 1 + it.missed));
    let strict = tally::on_main().adapt(|it: Published<u32>| Tally(&BY_STRICT, 1 + it.missed));
    LOSSY.swap(Some(NEWS.subscribe(lossy, WhenFull::Miss).unwrap()));
    NEWS.subscribe(strict, WhenFull::Refuse).unwrap();
}

pub fn act(actor: Actor) {
    if actor.random().is_multiple_of(2) {
        let visitor = tally::on_level().adapt(|_: Published<u32>| Tally(&BY_VISITORS, 1));
        if let Some(leaving) = VISITOR.swap(NEWS.subscribe(visitor, WhenFull::Refuse).ok()) {
            assert!(NEWS.unsubscribe(leaving).is_some());
        }
    }
    // The main loop fills the mailbox, so that a refusal is interrupted too.
    for _ in 0..if matches!(actor, Actor::Main) { 3 } else { 1 } {
        let Some(reach) = paths::publish(&NEWS, actor.random()) else {
            REFUSED.bump();
            return;
        };
        PUBLISHED.bump();
        (0..reach.reached).for_each(|_| _ = REACHED.bump());
        (0..reach.missed).for_each(|_| _ = MISSED.bump());
    }
}

pub fn check_totals() {
    let [published, refused, missed, visits] =
        [&PUBLISHED, &REFUSED, &MISSED, &BY_VISITORS].map(Total::get);
    let untold = NEWS.unsubscribe(LOSSY.swap(None).unwrap()).unwrap();
    assert_eq!((BY_LOSSY.get() + untold, BY_STRICT.get()), (published, published));
    // Visitors would refuse, so only one subscriber ever misses a value.
    assert_eq!(REACHED.get() + missed, 2 * published + visits);
    assert!(refused > 0 && missed > 0 && visits > 0);
    println!("storm: {published} values published, {refused} refused, {missed} missed");
}

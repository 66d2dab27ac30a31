use super::prelude::*;

/// A key, and what came with it.
struct Heard(u64, u8);

impl From<Done<u8>> for Heard {
    fn from(done: Done<u8>) -> Self {
        Self(done.key, code(done.result))
    }
}

impl From<Returned<u8>> for Heard {
    fn from(back: Returned<u8>) -> Self {
        Self(back.key, back.payload)
    }
}

impl From<Tick> for Heard {
    fn from(tick: Tick) -> Self {
        Self(tick.key, 3)
    }
}

pub fn the_short_forms_convert_what_is_heard_and_give_it_the_key_zero(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(|Heard(key, value)| log.push(10 * key as u8 + value));
    inbox.completion().unwrap().complete(1);
    drop(inbox.loan(2).unwrap());
    let start = rig.scheduler().now();
    let once = inbox.tick_after(SHORT).unwrap();
    rig.until(|| log.len() == 3);
    assert!(rig.scheduler().now() >= start + SHORT);
    rig.let_pass(SHORT);
    assert_eq!(once.cancel(), Race::TooLate);
    log.assert(&[1, 2, 3]);
    inbox.tick_every(SHORT).unwrap();
    rig.until(|| log.count(3) >= 3);
    assert_eq!(inbox.tick_every(Duration::ZERO).unwrap_err(), SourceError::ZeroPeriod);
}

pub fn dropping_a_refusals_payload_keeps_its_reason(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<Token, 1>());
    let results = [1, 2].map(|entry| inbox.post(log.token(entry)).drop_payload());
    assert_eq!(results, [Ok(()), Err(Refusal::Full)]);
    log.assert(&[2]);
}

pub fn a_concurrent_closure_can_have_its_context(rig: &impl Rig) {
    let log = rig.log();
    let halve = concurrent_with_context(|number: u8, cx| {
        log.push(number);
        if number > 1 {
            cx.post(number / 2).unwrap();
        }
    });
    rig.register_concurrent(rig.mailbox::<u8, 4>(), Options::new(), halve)
        .unwrap()
        .post(4)
        .unwrap();
    rig.settle();
    log.assert(&[4, 2, 1]);
}

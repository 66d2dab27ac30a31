use super::prelude::*;

fn length(text: &'static str) -> u8 {
    text.len() as u8
}

pub fn an_adapted_address_shares_its_mailboxs_order_and_hands_a_refused_value_back(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 3>());
    let (texts, same) = (inbox.adapt(length), AdaptedAddress::from(inbox.clone()));
    assert_eq!(size_of_val(&texts), 2 * size_of::<usize>());
    texts.post("a").unwrap();
    inbox.post(2).unwrap();
    same.post(3).unwrap();
    assert_eq!(texts.post("full"), Err(Refused::new(Refusal::Full, "full")));
    let inbox = rig.register_with(inbox, Options::new(), log.recorder()).unwrap();
    rig.settle();
    assert_eq!((books(inbox.figures()), inbox.figures().refused), ((3, 3, 0), 1));

    inbox.remove(Removal::Discard).unwrap();
    rig.finish(inbox.removed());
    assert_eq!(refusal(texts.post("gone")), Refusal::Removed);
    rig.register_with(inbox.address(), Options::new(), log.recorder()).unwrap();
    texts.clone().post("again").unwrap();
    rig.settle();
    log.assert(&[1, 2, 3, 5]);
}

pub fn an_adapted_constructor_runs_in_the_poster_once_there_is_room(rig: &impl Rig) {
    let (log, inbox) = (rig.log(), rig.mailbox::<u8, 1>());
    let logs = inbox.adapt(|log: &'static Log| (log.push(1), 0).1);
    let permit = logs.permit().unwrap();
    assert_eq!((refusal(logs.post(log)), log.len()), (Refusal::Full, 0));
    let mut room = pin!(logs.room());
    assert!(is_pending(room.as_mut()));
    drop(permit);
    rig.finish(room).unwrap().post(log);
    assert_eq!((log.len(), inbox.figures().depth), (1, 1));
}

pub fn a_panic_in_an_adapted_constructor_is_counted_at_the_mailbox(rig: &impl Rig) {
    let log = rig.log();
    let inbox = rig.serve(log.recorder());
    let fragile = inbox.adapt(|value: Option<u8>| value.expect("it is meant to panic"));
    let poster = rig.serve(move |value| fragile.post(value).unwrap());
    [None, Some(1)].into_iter().for_each(|value| poster.post(value).unwrap());
    rig.settle();
    log.assert(&[1]);
    assert_eq!((inbox.figures().panicked, poster.figures().panicked), (1, 0));
    assert_eq!((books(inbox.figures()), inbox.figures().reserved), ((2, 1, 1), 0));
}

use super::prelude::*;

pub fn a_pool_is_full_only_when_every_slot_is_in_use(rig: &impl Rig) {
    let pool = rig.pool::<u8, 3>();
    let [first, second, third] = [1, 2, 3].map(|value| pool.take(value).unwrap());
    assert_eq!(pool.take(4).unwrap_err(), Refused::new(Refusal::Full, 4));
    assert_eq!(Owned::into_inner(second), 2);
    let fourth = pool.take(5).unwrap();
    assert_eq!((*first, *third, *fourth), (1, 3, 5));
    drop((first, third));
    let figures = pool.figures();
    assert_eq!((figures.capacity, figures.depth, figures.peak), (3, 1, 3));
    assert_eq!((figures.accepted, figures.released, figures.refused), (4, 3, 1));
}

pub fn a_shared_packet_is_freed_by_its_last_holder(rig: &impl Rig) {
    let (log, pool) = (rig.log(), rig.pool::<Token, 1>());
    let [quick, slow] = [(); 2].map(|()| rig.serve(|packet: Shared<Token>| packet.log().push(1)));
    let hold = slow.hold().unwrap();
    let packet = pool.take(log.token(2)).unwrap().share();
    slow.post(packet.clone()).unwrap();
    quick.post(packet).unwrap();
    rig.until(|| quick.figures().handled == 1);
    assert_eq!(pool.figures().depth, 1);
    hold.resume();
    rig.settle();
    log.assert(&[1, 1, 2]);
    assert_eq!(pool.figures().depth, 0);
}

pub fn only_the_last_holder_can_write_a_packet_again(rig: &impl Rig) {
    let packet = rig.pool::<u8, 1>().take(1).unwrap().share();
    let other = Shared::try_unshare(packet.clone()).unwrap_err();
    drop(packet);
    let mut owned = Shared::try_unshare(other).unwrap();
    *owned += 1;
    assert_eq!(*owned.share(), 2);
}

pub fn a_reused_value_stays_in_its_slot_until_it_is_replaced(rig: &impl Rig) {
    let (log, pool) = (rig.log(), rig.pool::<(u8, Token), 1>());
    pool.vacancy().unwrap().reuse(|| (0, log.token(1))).0 = 7;
    drop(pool.vacancy());
    assert_eq!(pool.vacancy().unwrap().reuse(|| (0, log.token(9))).0, 7);
    log.assert(&[]);
    drop(pool.take((0, log.token(2))));
    drop(Owned::into_inner(pool.vacancy().unwrap().reuse(|| (0, log.token(3)))));
    drop(pool.take((0, log.token(4))));
    log.assert(&[1, 2, 3, 4]);
}

pub fn a_large_handler_lives_in_a_pool(rig: &impl Rig) {
    let (log, table) = (rig.log(), [7u8; 40]);
    let pool = rig.pool::<_, 1>();
    let inbox = rig.serve(pool.take(move |index: usize| log.push(table[index])).unwrap());
    inbox.post(39).unwrap();
    inbox.remove(Removal::Drain(LONG)).unwrap();
    rig.finish(inbox.removed());
    log.assert(&[7]);
    assert_eq!(pool.figures().depth, 0);
}

use super::prelude::*;

pub fn each_routing_mistake_has_its_own_error(rig: &impl Rig) {
    let (router, inbox) = (Router::<u8, 2>::new(), rig.mailbox::<u8, 1>());
    let route = router.bind(5, inbox.clone()).unwrap();
    assert_eq!(router.bind(5, inbox.clone()), Err(RouteError::DuplicateId));
    assert_eq!(router.bind_free(5..=5, inbox.clone()), Err(RouteError::RangeFull));
    assert_eq!(router.post(6, 1), Err(Refused::new(Refusal::UnknownId, 1)));
    router.bind(u32::MAX, inbox.clone()).unwrap();
    assert_eq!(router.bind(6, inbox.clone()), Err(RouteError::TableFull));
    assert_eq!(router.bind_free(0..=u32::MAX, inbox.clone()), Err(RouteError::TableFull));
    assert_eq!(router.unbind(route), Ok(inbox));
    assert_eq!(router.unbind(route), Err(RouteError::UnknownId));
}

pub fn a_stale_route_never_unbinds_its_ids_next_owner(rig: &impl Rig) {
    let (log, router) = (rig.log(), Router::<u8, 2>::new());
    let stale = router.bind(5, rig.mailbox::<u8, 1>()).unwrap();
    router.unbind(stale).unwrap();
    router.bind(5, rig.serve(log.recorder()).address()).unwrap();
    assert_eq!(router.unbind(stale), Err(RouteError::UnknownId));
    router.post(5, 1).unwrap();
    rig.settle();
    log.assert(&[1]);
}

pub fn free_ids_are_found_as_their_range_wraps_until_it_is_full(rig: &impl Rig) {
    let (router, inbox) = (Router::<u8, 8>::new(), rig.mailbox::<u8, 1>());
    let range = u32::MAX - 4..=u32::MAX;
    let bind = || router.bind_free(range.clone(), inbox.clone());
    let resident = bind().unwrap();
    for _ in 0..23 {
        let route = bind().unwrap();
        assert!(range.contains(&route.id()) && route.id() != resident.id());
        router.unbind(route).unwrap();
    }
    assert!((0..4).all(|_| bind().is_ok()));
    assert_eq!(bind(), Err(RouteError::RangeFull));
}

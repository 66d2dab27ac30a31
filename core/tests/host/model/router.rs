//! The router, against a map.

use std::collections::BTreeMap;

use postlude_core::*;

use super::{OPERATIONS, for_each_seed};
use crate::system::mailbox;

const CAPACITY: usize = 8;

#[test]
fn a_router_agrees_with_a_map() {
    for_each_seed(|rng| {
        let router = Router::<(), CAPACITY>::new();
        let mailboxes = [(); 3].map(|()| mailbox::<_, OPERATIONS>());
        let (mut model, mut routes) = (BTreeMap::<u32, (Route, &Address<()>)>::new(), vec![]);
        let lowest = rng.choice([0, u32::MAX - 11]).unwrap();
        let ids = lowest..=lowest + 11;

        for _ in 0..OPERATIONS {
            let (id, address) = (rng.u32(ids.clone()), rng.choice(&mailboxes).unwrap());
            let full = (model.len() == CAPACITY).then_some(RouteError::TableFull);
            let mut bound = None;
            match rng.u8(..6) {
                0 => {
                    let route = router.bind(id, address.clone());
                    let duplicate = model.contains_key(&id).then_some(RouteError::DuplicateId);
                    assert_eq!(route.map(Route::id), duplicate.or(full).map_or(Ok(id), Err));
                    bound = route.ok();
                }
                1 => {
                    let range =
                        if rng.u8(..16) == 0 { 0..=u32::MAX } else { id..=rng.u32(ids.clone()) };
                    let route = router.bind_free(range.clone(), address.clone());
                    let taken = range.clone().all(|id| model.contains_key(&id));
                    assert_eq!(route.err(), taken.then_some(RouteError::RangeFull).or(full));
                    bound = route.ok().inspect(|route| assert!(range.contains(&route.id())));
                }
                2 | 3 => {
                    let Some(&route) = rng.choice(routes.iter().rev().take(2 * CAPACITY)) else {
                        continue;
                    };
                    let unbound = model.extract_if(.., |_, (bound, _)| *bound == route).next();
                    let expected = unbound.map(|(_, (_, address))| address.clone());
                    assert_eq!(router.unbind(route), expected.ok_or(RouteError::UnknownId));
                }
                _ => match model.get(&id) {
                    Some((_, address)) => {
                        let depth = address.figures().depth;
                        assert_eq!(
                            (router.post(id, ()), address.figures().depth),
                            (Ok(()), depth + 1)
                        );
                    }
                    None => {
                        assert_eq!(router.post(id, ()), Err(Refused::new(Refusal::UnknownId, ())))
                    }
                },
            }
            if let Some(route) = bound {
                assert!(!routes.contains(&route), "a stale route would reach this one");
                assert!(model.insert(route.id(), (route, address)).is_none());
                routes.push(route);
            }
            for id in ids.clone() {
                assert_eq!(router.get(id).as_ref(), model.get(&id).map(|bound| bound.1));
            }
        }
    });
}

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
                    let bound = model.iter().find(|(_, (it, _))| *it == route).map(|(&id, _)| id);
                    let expected = bound.and_then(|id| model.remove(&id)).map(|(_, it)| it.clone());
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

#[test]
fn an_id_table_keeps_a_value_until_it_is_unbound_and_every_copy_has_gone() {
    let (table, values) = (IdTable::<u8, 2>::new(), crate::system::pool::<u8, 3>());
    let bind = |id, value| table.bind(id, &values.take(value).unwrap().share());
    let stale = bind(5, 50).unwrap();
    assert_eq!(bind(5, 51), Err(RouteError::DuplicateId));
    bind(u32::MAX, 52).unwrap();
    assert_eq!(bind(6, 53), Err(RouteError::TableFull));
    assert_eq!([5, 6, u32::MAX].map(|id| table.get(id).map(|it| *it)), [Some(50), None, Some(52)]);

    let copy = table.get(5);
    assert_eq!(table.unbind(stale).map(|it| *it), Ok(50));
    assert_eq!((table.get(5).is_none(), values.figures().depth), (true, 2));
    drop(copy);
    assert_eq!(values.figures().depth, 1);

    bind(5, 54).unwrap();
    assert_eq!(table.unbind(stale).err(), Some(RouteError::UnknownId));
    assert_eq!(table.get(5).map(|it| *it), Some(54));
}

#[test]
fn an_id_that_is_freed_is_the_last_of_its_range_to_be_used_again() {
    let (router, inbox) = (Router::<(), 2>::new(), mailbox::<_, 1>());
    let use_one = |()| {
        let route = router.bind_free(10..=12, inbox.clone()).unwrap();
        assert_eq!(format!("{router:?}"), "Router { bound: 1, capacity: 2 }");
        router.unbind(route).map(|_| route.id()).unwrap()
    };
    assert_eq!([(); 4].map(use_one), [10, 11, 12, 10]);
    assert_eq!(format!("{:?}", IdTable::<u8, 4>::new()), "IdTable { bound: 0, capacity: 4 }");
}

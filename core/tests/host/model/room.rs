//! Waits for room, against a count of free slots and a queue of those who wait.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;
use postlude_core::*;

use super::{OPERATIONS, for_each_seed, take_any};
use crate::system::{Clock, dispatcher, mailbox, pool, register, run, shut_down, spawner};

const SLOTS: usize = 3;
const PLACES: usize = 4;

#[test]
fn waits_for_room_agree_with_the_model() {
    for_each_seed(|rng| match rng.u8(..3) {
        0 => check(mailbox::<u8, SLOTS>(), rng),
        1 => check(mailbox::<u8, SLOTS>().adapt(|flag: bool| flag.into()), rng),
        _ => check(pool::<u8, SLOTS>(), rng),
    });
}

/// A wait's key is its index.
#[derive(Default)]
struct Model {
    taken: usize,
    waiting: Vec<u64>,
    cancelled: Vec<u64>,
}

impl Model {
    /// How each wait ends, in the order of their keys.
    fn run(&mut self) -> Vec<(u64, Result<(), Failure>)> {
        let served = self.waiting.len().min(SLOTS - self.taken);
        self.taken += served;
        let mut ended: Vec<_> = self.waiting.drain(..served).map(|key| (key, Ok(()))).collect();
        ended.extend(self.cancelled.drain(..).map(|key| (key, Err(Failure::Cancelled))));
        ended.sort_by_key(|&(key, _)| key);
        ended
    }
}

fn check<S: HasRoom<Room: Send> + Clone>(slots: S, rng: &mut Rng) {
    let runner = dispatcher::<0>(Clock::default());
    let (spawner, heard) =
        (spawner::<PLACES>(&runner, Priority::Low), Rc::new(RefCell::new(vec![])));
    let log = heard.clone();
    let handler = move |done: Done<S::Room>| log.borrow_mut().push(done);
    let asker = register(&runner, mailbox::<_, { PLACES + 1 }>(), Priority::High, handler).unwrap();
    let (mut model, mut waits, mut rooms) = (Model::default(), vec![], vec![]);

    let run_and_compare = |model: &mut Model, rooms: &mut Vec<S::Room>| {
        run(&runner);
        let mut heard = heard.take();
        heard.sort_by_key(|done| done.key);
        let ended = heard.into_iter().map(|it| (it.key, it.result.map(|room| rooms.push(room))));
        assert_eq!(ended.collect::<Vec<_>>(), model.run());
    };
    for _ in 0..OPERATIONS {
        match rng.u8(..10) {
            // A new wait may overtake one that is being woken, so none is left to compete with it.
            0..4 => {
                if model.taken < SLOTS {
                    run_and_compare(&mut model, &mut rooms);
                }
                let key = waits.len() as u64;
                let wait = spawner.when_room(slots.clone(), asker.reserve(key, |it| it).unwrap());
                let wait = wait.map_err(|refused| refused.payload.cancel());
                assert_eq!(wait.is_err(), model.waiting.len() + model.cancelled.len() == PLACES);
                model.waiting.extend(wait.is_ok().then_some(key));
                waits.extend(wait);
                run_and_compare(&mut model, &mut rooms);
            }
            4..7 => model.taken -= usize::from(take_any(&mut rooms, rng).is_some()),
            7..9 => {
                let Some(at) = waits.len().checked_sub(rng.usize(1..=PLACES)) else { continue };
                let waiter = model.waiting.extract_if(.., |&mut key| key == at as u64).next();
                assert_eq!(waits[at].cancel() == Race::Won, waiter.is_some());
                model.cancelled.extend(waiter);
            }
            _ => run_and_compare(&mut model, &mut rooms),
        }
    }
    shut_down(&runner);
}

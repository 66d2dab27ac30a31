//! Timers and flags, and so the table and the store that hold them.

mod statics;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use postlude_core::*;

use self::statics::{STATICS, Statics};
use super::{OPERATIONS, for_each_seed};
use crate::system::{Clock, dispatcher, keep, register, run};

/// A source's key, its deadline if it is a timer, and its missed ticks or its bits.
type Delivery = (u64, Option<u64>, u32);

#[derive(Clone, Copy)]
enum Source {
    Timer { deadline: u64, period: Option<u64> },
    Flags { bits: u32 },
}

/// A source's key is its index. The static ones come first.
#[derive(Default)]
struct Model {
    /// `None` once it has ended.
    sources: Vec<Option<Source>>,
    /// Deadlines and keys, in the order in which they were set.
    armed: Vec<(u64, usize)>,
    due: Vec<usize>,
    now: u64,
    held: bool,
}

impl Model {
    /// How many places of the table are in use.
    fn live(&self) -> usize {
        self.sources[STATICS..].iter().flatten().count()
    }

    fn add(&mut self, source: Source) {
        self.sources.push(None);
        self.set(self.sources.len() - 1, Some(source));
    }

    fn set(&mut self, key: usize, source: Option<Source>) {
        self.sources[key] = source;
        self.armed.retain(|&(_, armed)| armed != key);
        match source {
            Some(Source::Flags { bits: 1.. }) if self.due.contains(&key) => {}
            Some(Source::Flags { bits: 1.. }) => self.due.push(key),
            _ => self.due.retain(|&due| due != key),
        }
        if let Some(Source::Timer { deadline, .. }) = source {
            self.armed.push((deadline, key));
        }
    }

    fn expire(&mut self) {
        self.armed.sort_by_key(|&(deadline, _)| deadline);
        let expired = self.armed.extract_if(.., |&mut (deadline, _)| deadline <= self.now);
        self.due.extend(expired.map(|(_, key)| key));
    }

    fn deliver(&mut self, key: usize) -> Delivery {
        let (next, deadline, value) = match self.sources[key].unwrap() {
            Source::Flags { bits } => (Some(Source::Flags { bits: 0 }), None, bits),
            Source::Timer { deadline, period: None } => (None, Some(deadline), 0),
            Source::Timer { deadline, period: Some(period) } => {
                let missed = (self.now - deadline) / period;
                let latest = deadline + missed * period;
                let next = Source::Timer { deadline: latest + period, period: Some(period) };
                (Some(next), Some(latest), missed as u32)
            }
        };
        self.set(key, next);
        (key as u64, deadline, value)
    }
}

enum Handle {
    Timer(Timer),
    Flags(Flags),
}

#[test]
fn timers_and_flags_agree_with_the_model() {
    for_each_seed(|rng| {
        let (clock, size) = (Clock::default(), rng.usize(..3));
        let capacity = [1, 5, 200][size];
        let runner = [dispatcher::<1>, dispatcher::<5>, dispatcher::<200>][size](clock.clone());
        let deliveries = Rc::<RefCell<Vec<Delivery>>>::default();
        let log = deliveries.clone();
        let handler = move |delivery| log.borrow_mut().push(delivery);
        let mailbox = keep(Mailbox::new());
        let inbox = register(&runner, mailbox.address(), Priority::Normal, handler).unwrap();
        let (mut model, mut handles) = (Model::default(), vec![]);
        let mut statics = Statics::new(mailbox, &mut model);
        #[cfg(feature = "lifecycle")]
        let mut _hold = None;
        // A near horizon gives many equal deadlines, and a far one many armed at once.
        let horizon = rng.choice([4, 50, 2000]).unwrap();

        for _ in 0..OPERATIONS {
            let delay = rng.u64(..horizon);
            match rng.u8(..24) {
                20.. => statics.change(&mut model, delay, rng),
                0..8 => {
                    let (source, made) = make(&inbox, &model, delay, rng);
                    let full = model.live() == capacity;
                    assert_eq!(made.as_ref().err(), full.then_some(&SourceError::TableFull));
                    handles.extend(made.inspect(|_| model.add(source)));
                }
                8..16 if !handles.is_empty() => {
                    let key = rng.usize(..handles.len());
                    change(&handles[key], &mut model, STATICS + key, delay, rng);
                }
                #[cfg(feature = "lifecycle")]
                16 => {
                    model.held = rng.u8(..3) == 0;
                    _hold = model.held.then(|| inbox.hold().unwrap());
                }
                _ => {
                    model.now += if rng.u8(..16) == 0 { horizon } else { rng.u64(..10) };
                    clock.set(model.now);
                    let status = run(&runner);
                    model.expire();
                    let due = if model.held { vec![] } else { model.due.clone() };
                    let expected: Vec<_> = due.into_iter().map(|key| model.deliver(key)).collect();
                    assert_eq!(deliveries.take(), expected);
                    let next = model.armed.iter().map(|&(at, _)| Instant::from_nanos(at)).min();
                    assert_eq!(status, next.map_or(Status::Idle, Status::IdleUntil));
                }
            }
            statics.compare(&model);
        }
        #[cfg(feature = "lifecycle")]
        crate::system::shut_down(&runner);
        assert_eq!(deliveries.take(), []);
    });
}

fn make(
    inbox: &Address<Delivery>,
    model: &Model,
    delay: u64,
    rng: &mut Rng,
) -> (Source, Result<Handle, SourceError>) {
    let key = model.sources.len() as u64;
    let tick = |tick: Tick| (tick.key, Some(tick.deadline.as_nanos()), tick.missed);
    match rng.u8(..8) {
        0 => {
            let flags = inbox.flags(key, |raised| (raised.key, None, raised.bits));
            (Source::Flags { bits: 0 }, flags.map(Handle::Flags))
        }
        1 | 2 => {
            let period = delay + 1;
            let timer = inbox.every(Duration::from_nanos(period), key, tick).map(Handle::Timer);
            (Source::Timer { deadline: model.now + period, period: Some(period) }, timer)
        }
        _ => {
            let timer = inbox.after(Duration::from_nanos(delay), key, tick).map(Handle::Timer);
            (Source::Timer { deadline: model.now + delay, period: None }, timer)
        }
    }
}

fn change(handle: &Handle, model: &mut Model, key: usize, delay: u64, rng: &mut Rng) {
    let source = model.sources[key];
    let race = if source.is_some() { Race::Won } else { Race::TooLate };
    let changed = match (handle, rng.u8(..4)) {
        (Handle::Timer(timer), 0) => {
            assert_eq!(timer.cancel(), race);
            None
        }
        (Handle::Flags(flags), 0) => {
            assert_eq!(flags.cancel(), race);
            None
        }
        (Handle::Timer(timer), _) => {
            assert_eq!(timer.reset(Duration::from_nanos(delay)), race);
            let Some(Source::Timer { period, .. }) = source else { return };
            Some(Source::Timer { deadline: model.now + delay, period })
        }
        (Handle::Flags(flags), choice) => {
            let (mask, lower) = (rng.u32(..4), choice == 1);
            let before = if lower { flags.lower(mask) } else { flags.raise(mask) };
            let Some(Source::Flags { bits }) = source else {
                return assert_eq!(before, Err(SourceError::Cancelled));
            };
            assert_eq!(before, Ok(bits));
            Some(Source::Flags { bits: if lower { bits & !mask } else { bits | mask } })
        }
    };
    model.set(key, changed);
}

use crate::registers::{Register, Registers};
use crate::stats::{self, Stats};
use crate::watchdog::{Dog, Event, Name, PERIOD, Ping, ROUNDS, Watchdog};
use std::cell::Cell;
use std::rc::Rc;

use postlude::{Registration, Sim};

use super::{Log, leak};

/// Each feed as `None`, and each bite as whom it was for.
pub struct Diary(pub Log<Option<u8>>);

impl Dog for Diary {
    fn feed(&mut self) {
        self.0.borrow_mut().push(None);
    }

    fn bite(&mut self, silent: u8) {
        self.0.borrow_mut().push(Some(silent));
    }
}

/// A watchdog that has had three rounds. All but the result answer, and the sampler unless `is_slow`.
fn watched(sim: &Sim, is_slow: Rc<Cell<bool>>) -> (Registration<stats::Event>, Log<Option<u8>>) {
    let (registers, diary) = (leak(Registers::new()), Log::default());
    let stats = sim.register(4, Stats::new(registers)).unwrap();
    let address = stats.address();
    let ping_all = move |ping: Ping| {
        for name in [Name::Modbus, Name::Sequencer, Name::Safety] {
            ping.answer(name);
        }
        if !is_slow.get() {
            ping.answer(Name::Sampler);
        }
        let _ = address.post(stats::Event::Ping(ping));
    };
    let watchdog = sim.register(8, Watchdog::new(Diary(diary.clone()), ping_all, registers));
    watchdog.unwrap().every(PERIOD, 0, |_| Event::Due).unwrap();
    sim.advance(PERIOD * 3);
    assert_eq!((diary.take(), registers.get(Register::Feeds)), (vec![None; 3], 3));
    (stats, diary)
}

#[test]
fn a_wedged_handler_starves_the_dog_and_is_named() {
    let sim = Sim::new();
    let (stats, diary) = watched(&sim, Rc::default());
    stats.post(stats::Event::Wedge).unwrap();
    // It had answered the last ping.
    sim.advance(PERIOD * ROUNDS.into());
    assert_eq!(diary.take(), [None]);
    sim.advance(PERIOD);
    assert_eq!(diary.take(), [Some(Name::Stats as u8)]);
}

#[test]
fn one_that_only_misses_the_last_rounds_is_not_named_too() {
    let (sim, is_slow) = (Sim::new(), Rc::<Cell<bool>>::default());
    let (stats, diary) = watched(&sim, is_slow.clone());
    stats.post(stats::Event::Wedge).unwrap();
    sim.advance(PERIOD * 3);
    is_slow.set(true);
    sim.advance(PERIOD * (ROUNDS - 2).into());
    assert_eq!(diary.take(), [None, Some(Name::Stats as u8)]);
}

#[test]
fn a_held_handler_starves_the_dog_and_is_forgiven_if_it_resumes_in_time() {
    let sim = Sim::new();
    let (stats, diary) = watched(&sim, Rc::default());
    for _ in 0..2 {
        let hold = stats.hold().unwrap();
        sim.advance(PERIOD * ROUNDS.into());
        assert_eq!(diary.take(), [None]);
        hold.resume();
        sim.advance(PERIOD);
        assert_eq!(diary.take(), [None]);
    }
    let _hold = stats.hold().unwrap();
    sim.advance(PERIOD * (ROUNDS + 1).into());
    assert_eq!(diary.take(), [None, Some(Name::Stats as u8)]);
}

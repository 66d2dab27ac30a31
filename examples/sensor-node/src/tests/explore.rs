//! The whole node under many schedules.
//!
//! The only faults are the device's. A panic resets the chip, and nothing shuts down.

use std::collections::BTreeSet;
use std::sync::mpsc;

use crate::framing::GAP;
use crate::modbus::exception::{BUSY, NO_ANSWER, NO_SUCH_REGISTER};
use crate::registers::Register;
use crate::watchdog::Name;
use postlude::sim::{Explorer, Fault};
use postlude::{Failure, Sim};

use super::master::{Master, Pace, Request, Wait};
use super::ms;
use super::node::{FAULT, Node, Outcome};

/// The device is silent at every try of this.
const UNANSWERED: u8 = 9;
const READ_SENSOR: Request = [3, 0, 1, 0, 2];
const READ_NOTHING: Request = [3, 0, 99, 0, 1];
const WEDGE_STATS: Request = [6, 0, 0x12, 0, 0];

fn command(value: u8) -> Request {
    [6, 0, 0x10, 0, value]
}

fn answer(value: u8) -> Vec<u8> {
    command(100 + value).into()
}

/// Each run leaks its statics. `POSTLUDE_EXPLORE_TIMES` multiplies the seeds, for a wider search.
fn explorer(seeds: u64, lateness: u64) -> Explorer {
    let times = std::env::var("POSTLUDE_EXPLORE_TIMES").map_or(1, |text| text.parse().unwrap());
    // As many as the firmware's dispatcher has.
    Explorer::new().seeds(0..seeds * times).lateness(ms(lateness)).sources(3)
}

/// Every result that `test` gives.
fn outcomes<T: Ord + Send + 'static>(
    explorer: Explorer,
    test: impl Fn(&Sim) -> Outcome<T> + Send + 'static,
) -> BTreeSet<T> {
    let (tell, told) = mpsc::channel();
    explorer.run(move |sim| Ok(tell.send(test(sim)?)?));
    told.into_iter().collect()
}

/// It has not been bitten, has switched its device off, and holds no reading.
fn assert_at_rest(node: &Node) {
    assert_eq!((node.bite(), node.power.get(), node.readings.figures().depth), (None, false, 0));
}

/// Sends commands that may time out, and returns how many were answered.
fn run_commands(sim: &Sim, milliseconds: u64) -> Outcome<usize> {
    let values = [1, 2, UNANSWERED, 3, 1];
    let (master, node) = Master::with_node(sim, Pace::Requests, Wait::Reply, &values.map(command))?;
    sim.advance(ms(milliseconds));
    let replies = master.replies();
    assert_eq!(replies.len(), values.len());
    for (reply, value) in replies.iter().zip(values) {
        assert!(*reply == answer(value) || *reply == [0x86, NO_ANSWER], "{value} got {reply:?}");
    }
    assert!(node.registers.get(Register::Commands) <= 15);
    assert_at_rest(&node);
    Ok(replies.iter().filter(|reply| reply[0] == 6).count())
}

#[test]
fn each_request_gets_its_one_reply_and_each_command_its_tries() {
    for lateness in [1, 20] {
        explorer(40, lateness).run(|sim| {
            let requests = [
                command(1),
                READ_SENSOR,
                command(UNANSWERED),
                command(3),
                READ_NOTHING,
                command(2),
            ];
            let (master, node) = Master::with_node(sim, Pace::Bytes, Wait::Reply, &requests)?;
            sim.advance(ms(2500));
            let (sensor, silence) = (vec![3, 4, 0xBE, 0xEF, 0x66, 0x66], vec![0x86, NO_ANSWER]);
            let nothing = vec![0x83, NO_SUCH_REGISTER];
            assert_eq!(
                master.replies(),
                [answer(1), sensor, silence, answer(3), nothing, answer(2)]
            );
            assert_eq!(node.registers.get(Register::Commands), 1 + 3 + 3 + 2);
            assert_at_rest(&node);
            Ok(())
        });
    }
}

#[test]
fn a_command_to_a_late_node_gets_its_own_answer_or_times_out() {
    let answered = outcomes(explorer(60, 120), |sim| run_commands(sim, 8000));
    assert!(answered.contains(&4) && answered.len() > 1, "{answered:?}");
}

#[test]
fn a_command_to_a_failing_or_busy_device_gets_its_own_answer_or_times_out() {
    let faults =
        [Fault::Failure(Failure::Code(1)), Fault::Failure(Failure::Abandoned), Fault::Full];
    let explorer =
        faults.into_iter().fold(explorer(60, 10), |it, fault| it.inject_into("device", fault));
    let answered = outcomes(explorer, |sim| run_commands(sim, 2000));
    assert!(answered.contains(&4) && answered.len() > 1, "{answered:?}");
}

#[test]
fn commands_that_come_too_fast_wait_their_turn_or_are_refused() {
    let refused = outcomes(explorer(60, 7), |sim| {
        let wait = Wait::Time(GAP + ms(8));
        let (master, node) =
            Master::with_node(sim, Pace::Requests, wait, &[command(UNANSWERED); 6])?;
        sim.advance(ms(1500));
        let replies = master.replies();
        let count = |code| replies.iter().filter(|reply| **reply == [0x86, code]).count();
        assert_eq!((count(NO_ANSWER) + count(BUSY), replies.len()), (6, 6));
        assert!(count(NO_ANSWER) >= 3);
        assert_eq!(usize::from(node.registers.get(Register::Commands)), 3 * count(NO_ANSWER));
        assert_at_rest(&node);
        Ok(count(BUSY))
    });
    assert!(refused.last() > Some(&0));
}

#[test]
fn two_frames_a_gap_apart_are_both_answered_however_late_the_handler_is() {
    for (pace, seeds, lateness) in [(Pace::Bytes, 200, 20), (Pace::Requests, 40, 90)] {
        explorer(seeds, lateness).run(move |sim| {
            // A command is posted on, so the next frame can begin in the middle of that call.
            let requests = [command(1), READ_NOTHING];
            let (master, _node) = Master::with_node(sim, pace, Wait::Time(GAP), &requests)?;
            sim.advance(ms(1200));
            let mut functions =
                Vec::from_iter(master.replies().iter().map(|reply| reply[0] & 0x7F));
            functions.sort_unstable();
            assert_eq!(functions, [3, 6]);
            Ok(())
        });
    }
}

#[test]
fn a_fault_overtakes_its_data_wherever_it_lands_and_costs_the_others_no_reading() {
    explorer(60, 30).run(|sim| {
        let (_, node) = Master::with_node(sim, Pace::Bytes, Wait::Reply, &[])?;
        let (drill, registers, mut drills) = (node.drill.clone(), node.registers, 0..12);
        sim.outside("drill", move || {
            if drills.next()? > 0 {
                assert_eq!(registers.get(Register::Fault), FAULT);
                assert!(registers.get(Register::BacklogAtFault) >= 3);
            }
            registers.set(Register::Fault, 0);
            drill.run();
            // So that it comes as a reading is published, if nothing is late.
            Some(ms(if drills.start == 1 { 59 } else { 50 }))
        });
        sim.advance(ms(1200));
        let [sequence, counted, drills] =
            [Register::Sequence, Register::StatsCount, Register::Refused]
                .map(|it| registers.get(it));
        assert!(sequence >= 10 && (counted, drills) == (sequence, 12), "{counted} of {sequence}");
        assert_at_rest(&node);
        Ok(())
    });
}

#[test]
fn the_watchdog_names_the_one_that_is_wedged() {
    for name in [Name::Modbus, Name::Sampler, Name::Stats, Name::Sequencer, Name::Safety] {
        explorer(20, 90).run(move |sim| {
            let (_, node) =
                Master::with_node(sim, Pace::Requests, Wait::Reply, &[command(UNANSWERED); 3])?;
            sim.advance(ms(250));
            let _wedged = node.wedge(name)?;
            sim.advance(ms(300));
            assert_eq!(node.bite(), None);
            sim.advance(ms(900));
            assert_eq!(node.bite(), Some(name as u8));
            Ok(())
        });
    }
}

#[test]
fn the_wedge_drill_resets_the_node_within_700_ms() {
    explorer(60, 20).run(|sim| {
        let (master, node) = Master::with_node(sim, Pace::Bytes, Wait::Reply, &[WEDGE_STATS])?;
        while master.replies().is_empty() && sim.now() < postlude::Instant::ZERO + ms(1000) {
            sim.advance(ms(20));
        }
        assert_eq!(master.replies(), [WEDGE_STATS]);
        sim.advance(ms(700 - 20));
        assert_eq!(node.bite(), Some(Name::Stats as u8));
        Ok(())
    });
}

#[test]
fn a_handler_that_comes_back_in_time_is_forgiven_and_gives_its_readings_back() {
    for name in [Name::Modbus, Name::Stats, Name::Sequencer, Name::Safety] {
        explorer(20, 20).run(move |sim| {
            let (master, node) =
                Master::with_node(sim, Pace::Bytes, Wait::Reply, &[command(2), command(1)])?;
            sim.advance(ms(110));
            let wedged = node.wedge(name)?;
            sim.advance(ms(350));
            drop(wedged);
            sim.advance(ms(1000));
            assert_eq!(master.replies(), [answer(2), answer(1)]);
            assert_at_rest(&node);
            Ok(())
        });
    }
}

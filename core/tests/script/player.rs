//! The script's own operations, which it makes between passes.

use std::num::NonZeroU8;
use std::rc::Rc;

use fastrand::Rng;
use postlude_core::*;

use crate::handler::Actor;
use crate::system::{register, run};
use crate::world::{MAILBOXES, Message, World, any_priority, milliseconds, recent};

struct Player {
    world: Rc<World>,
    rng: Rng,
    registrations: Vec<Registration<Message>>,
    holds: Vec<Hold>,
    monitor: Option<Monitor>,
    leaving: Vec<Registration<Message>>,
}

/// Plays one script to the end of a shutdown, and returns its transcript.
pub fn play(seed: u64, operations: usize) -> String {
    let mut rng = Rng::with_seed(seed);
    let world = Rc::new(World::new(&mut rng));
    let mut player = Player {
        world: world.clone(),
        rng,
        registrations: vec![],
        holds: vec![],
        monitor: None,
        leaving: vec![],
    };
    (1..MAILBOXES - 1).for_each(|at| player.register(at));
    (0..operations).for_each(|_| player.operate());
    player.request_shutdown();
    (0..operations / 10).for_each(|_| player.operate());
    world.let_pass(1000);
    player.run();
    assert!(world.runner.is_stopped());
    world.note(format_args!("timed out: {}", world.runner.timed_out()));
    world.note(format_args!("unfired: {}", world.runner.unfired_timers()));
    world.note(format_args!("totals: {:?}", counts(world.runner.figures())));
    world.transcript.take()
}

/// The times are samples, which each build may take in its own way.
fn counts(figures: Figures) -> impl std::fmt::Debug {
    let Figures { depth, reserved, peak, refused, accepted, handled, discarded, .. } = figures;
    ([depth, reserved, peak], [refused, accepted, handled, discarded])
}

impl Player {
    fn operate(&mut self) {
        let (world, rng) = (&self.world, &mut self.rng);
        let at = rng.usize(..MAILBOXES);
        match rng.u8(..130) {
            100..125 => world.use_pattern(0, rng),
            125..128 => self.add_mailbox(at),
            128.. => world.finish(rng),
            0..15 => world.post(at),
            15 => self.monitor(at),
            16..22 => world.change_static(0, rng),
            22..24 => (0..40).for_each(|_| world.post(at)),
            24..28 => world.reserve(at),
            28..32 => world.finish(rng),
            32..42 => self.make_timer(at),
            42..47 => world.change_timer(0, rng),
            47..49 => self.make_flags(at),
            49..56 => world.change_flags(rng),
            56..59 => self.hold(),
            59..64 => self.resume(),
            64..66 => self.remove(),
            66..71 => self.register(at % (MAILBOXES - 1)),
            71..73 => {
                let turn = rng.choice([1, 2, 3, 32, 255]).unwrap();
                world.runner.set_turn(NonZeroU8::new(turn).unwrap());
                world.note(format_args!("turn {turn}"));
            }
            73..85 => world.let_pass(rng.u64(..8)),
            // How far one step takes a removal or a shutdown is not promised.
            85..92 if self.leaving.is_empty() && !world.runner.is_shutting_down() => self.step(),
            _ => self.run(),
        }
    }

    fn make_timer(&mut self, at: usize) {
        let Self { world, rng, .. } = self;
        if !world.may_have_timers(at) {
            return;
        }
        let (key, delay, periodic) = (world.key(), milliseconds(rng.u64(..12)), rng.u8(..4) == 0);
        let make = if periodic { Address::every } else { Address::after };
        let timer = make(&world.addresses[at], delay, key, Message::Tick);
        let made = timer.as_ref().map(|_| world.timers.borrow().len());
        world.note(format_args!("timer {key} at {at}, {delay:?}, periodic {periodic}: {made:?}"));
        world.timers.borrow_mut().extend(timer);
    }

    fn make_flags(&self, at: usize) {
        let (world, key) = (&self.world, self.world.key());
        let flags = world.addresses[at].flags(key, Message::Raised);
        let made = flags.as_ref().map(|_| world.flags.borrow().len());
        world.note(format_args!("flags {key} at {at}: {made:?}"));
        world.flags.borrow_mut().extend(flags);
    }

    fn monitor(&mut self, at: usize) {
        let Some((number, other)) = recent(&self.registrations, &mut self.rng) else { return };
        let monitor = self.world.addresses[at].monitor(&other, self.world.key(), Message::Gone);
        self.world.note(format_args!("{at} monitors {number}: {:?}", monitor.as_ref().err()));
        self.monitor = monitor.ok();
    }

    fn hold(&mut self) {
        let Some((number, inbox)) = recent(&self.registrations, &mut self.rng) else { return };
        let hold = inbox.hold();
        self.world.note(format_args!("hold handler {number}: {:?}", hold.as_ref().err()));
        self.holds.extend(hold);
    }

    fn resume(&mut self) {
        let Some(at) = self.rng.choice(0..self.holds.len()) else { return };
        self.holds.swap_remove(at).resume();
        self.world.note(format_args!("resume {at}"));
    }

    fn remove(&mut self) {
        let Some((number, inbox)) = recent(&self.registrations, &mut self.rng) else { return };
        let drain = Removal::Drain(milliseconds(self.rng.u64(..20)));
        let removal = if self.rng.bool() { drain } else { Removal::Discard };
        let removed = inbox.remove(removal);
        self.world.note(format_args!("remove handler {number}, {removal:?}: {removed:?}"));
        self.world.has_limit.set(true);
        self.leaving.push(inbox);
    }

    fn register(&mut self, at: usize) {
        let priority = any_priority(&mut self.rng);
        let (world, rng) = (&self.world, self.rng.fork());
        let has_life = self.rng.bool();
        let actor = Actor { world: world.clone(), at, priority, rng, has_life, guard: None };
        let inbox = register(&world.runner, world.addresses[at].clone(), priority, actor);
        let made = inbox.as_ref().map(|_| self.registrations.len());
        world.note(format_args!("register at {at}, {priority:?}: {made:?}"));
        if let Ok(inbox) = inbox {
            world.priorities[at].set(Some(priority));
            self.registrations.push(inbox);
        }
    }

    fn add_mailbox(&mut self, at: usize) {
        let (world, other) = (&self.world, self.rng.usize(..2 * MAILBOXES).min(MAILBOXES - 1));
        let constructor = |message| Message::Second(Box::new(message));
        let second = world.addresses[at].add_mailbox(world.addresses[other].clone(), constructor);
        let made = second.as_ref().map(|_| self.registrations.len());
        world.note(format_args!("add mailbox {other} to {at}: {made:?}"));
        self.registrations.extend(second);
    }

    fn request_shutdown(&mut self) {
        let limit = milliseconds(self.rng.u64(..20));
        self.world.runner.request_shutdown(limit);
        self.world.has_limit.set(true);
        self.world.note(format_args!("shut down within {limit:?}"));
    }

    fn step(&mut self) {
        let before = self.world.transcript.borrow().len();
        let called = self.world.runner.step();
        self.world.note(format_args!("step: {called}"));
        if self.world.transcript.borrow()[before..].contains("quit") {
            self.run();
        }
    }

    fn run(&mut self) {
        let world = &self.world;
        let stopped = run(&world.runner) == Status::Stopped;
        self.leaving.retain(|inbox| !inbox.is_removed());
        world.has_limit.set(!self.leaving.is_empty() || world.runner.is_shutting_down());

        let live = (0..self.registrations.len()).filter(|&at| !self.registrations[at].is_removed());
        let (live, idle): (Vec<_>, _) = (live.collect(), world.runner.is_idle());
        let figures = world.addresses.each_ref().map(|address| counts(address.figures()));
        world.note(format_args!("ran: idle {idle}, stopped {stopped}, live {live:?}, {figures:?}"));
    }
}

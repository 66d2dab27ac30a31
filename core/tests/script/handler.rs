//! What a handler does with a message.

use std::rc::Rc;

use fastrand::Rng;
use postlude_core::*;

use crate::world::{MAILBOXES, Message, World};

pub struct Actor {
    pub world: Rc<World>,
    pub at: usize,
    pub priority: Priority,
    pub rng: Rng,
    pub has_life: bool,
    pub guard: Option<KeepAlive>,
}

impl Handler<Message> for Actor {
    fn life_events(&self) -> Option<fn(LifeEvent) -> Message> {
        self.has_life.then_some(Message::Life)
    }

    fn handle(&mut self, message: Message, cx: &Context<'_, Message>) {
        let Self { world, at, priority, rng, guard, .. } = self;
        world.note(format_args!("call {at} with {message:?}"));
        match rng.u16(..400) {
            0..60 => world.post(rng.usize(..MAILBOXES)),
            60..70 => world.reserve(rng.usize(..MAILBOXES)),
            70..90 => world.finish(rng),
            // A timer that is due at once is one that falls due in the middle of a turn.
            90..120 => world.change_timer(1, rng),
            120..150 => world.change_flags(rng),
            150 => {
                let removed = cx.registration().remove(Removal::Discard);
                world.note(format_args!("quit {at}: {removed:?}"));
            }
            151..180 => world.change_static(1, rng),
            180..200 => *guard = Some(cx.keep_alive()),
            200..260 => *guard = None,
            260..320 => world.use_pattern(1, rng),
            _ => {}
        }
        let is_slow = world.has_slow_calls && *priority != Priority::High && rng.u8(..3) == 0;
        if is_slow && !world.has_limit.get() {
            world.let_pass(rng.u64(1..5));
        }
    }
}

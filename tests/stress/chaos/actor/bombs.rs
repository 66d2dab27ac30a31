//! Putting a destructor that panics in each place where the library drops a value.

use std::mem;

use postlude::*;

use super::Actor;
use crate::books::{self, Column};
use crate::faults::{Bomb, Site, expecting};
use crate::message::Message;
use crate::round::LONG;
use crate::world::Station;

impl Actor {
    pub(super) fn bomb(&mut self, station: &Station) {
        match self.rng.u8(..12) {
            0..2 => self.post_bomb(station),
            2..4 => self.post_pooled_bomb(station),
            4..7 => self.keep_bomb_in_pool(),
            7..9 => self.reply_with_bomb(),
            9 => self.complete_too_late(station),
            _ => strand_bombs(),
        }
    }

    fn post_bomb(&mut self, to: &Station) {
        mem::forget(self.book(to.inbox.post(Message::Bomb(Bomb::counted(Site::MessageDrop)))));
    }

    fn post_pooled_bomb(&mut self, to: &Station) {
        let Ok(vacancy) = self.world.bombs.vacancy() else { return };
        let bomb = vacancy.fill(Bomb::counted(Site::PoolValueDrop));
        if let Some(Message::PooledBomb(bomb)) = self.book(to.inbox.post(Message::PooledBomb(bomb)))
        {
            mem::forget(Owned::into_inner(bomb));
        }
    }

    /// Whoever next fills the slot drops it, or else the pool does.
    fn keep_bomb_in_pool(&mut self) {
        let Ok(vacancy) = self.world.bombs.vacancy() else { return };
        let make = || {
            Site::PoolConstructor.maybe_panic_uncounted(2);
            Bomb::uncounted(Site::KeptValueDrop)
        };
        expecting(Site::PoolConstructor, || drop(vacancy.reuse(make)));
        if let (Ok(vacancy), true) = (self.world.bombs.vacancy(), self.rng.bool()) {
            // A packet's own destructor is its holder's affair, but the slot must come back.
            let packet = vacancy.fill(Bomb::uncounted(Site::PoolValueDrop));
            assert!(expecting(Site::PoolValueDrop, || drop(packet)).is_none());
        }
    }

    /// Nobody stays to read it.
    fn reply_with_bomb(&mut self) {
        let Ok(vacancy) = self.world.bomb_replies.vacancy() else { return };
        let (completion, answer) = vacancy.reply();
        let _unread = self.rng.bool().then_some(answer);
        completion.complete(Bomb::uncounted(Site::OutcomeDrop));
    }

    fn complete_too_late(&mut self, station: &Station) {
        let constructor = |done: Done<Bomb>| Message::Bomb(done.result.unwrap()).accepted();
        let Ok(completion) = station.inbox.reserve(0, constructor) else {
            return books::count(Column::Refused);
        };
        // If the handler is still there to remove, the outcome is for it, and for no successor.
        if station.inbox.remove(Removal::Discard).is_ok() && self.may_block {
            wait(station.inbox.removed(), LONG).unwrap();
            completion.complete(Bomb::uncounted(Site::OutcomeDrop));
        } else {
            completion.cancel();
        }
    }
}

/// A mailbox that never had a handler drops its backlog with its last address.
fn strand_bombs() {
    let inbox = mailbox(2).unwrap();
    (0..2).for_each(|_| assert!(inbox.post(Bomb::uncounted(Site::MessageDrop)).is_ok()));
}

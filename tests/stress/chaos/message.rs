//! What the handlers are sent.

use postlude::stream::Buffer;
use postlude::{Completion, Done, Loan, Owned, Raised, Returned, Shared, Tick};

use crate::books::{self, Column, Token};

pub enum Message {
    Letter {
        sender: usize,
        token: Token,
    },
    Packet(Shared<Token>),
    Request(Completion<Token>),
    Loan(Loan<Token>),
    /// The token that was reserved with, and any that came back.
    Outcome(Token, Option<Token>),
    Tick(Tick),
    Raised(Raised),
    #[cfg(target_os = "linux")]
    Ready,
    Bomb(Bomb),
    Stop,
}

/// The constructors. The mailbox accepts whatever they make, if only to discard it.
impl Message {
    pub fn done(done: Done<Token>) -> Self {
        Self::Outcome(Token(done.key), done.result.ok()).accepted()
    }

    pub fn returned(returned: Returned<Token>) -> Self {
        Self::Outcome(Token(returned.key), Some(returned.payload)).accepted()
    }

    pub fn inverted(done: Done<Owned<Buffer>>) -> Self {
        if let Ok(packet) = done.result {
            assert_eq!(packet.bytes(), Some(&(!done.key).to_le_bytes()[..]));
        }
        Self::Outcome(Token(done.key), None).accepted()
    }

    pub fn one_shot(tick: Tick) -> Self {
        books::decide(tick.key);
        Self::periodic(tick)
    }

    pub fn periodic(tick: Tick) -> Self {
        Self::Tick(tick).accepted()
    }

    pub fn raised(raised: Raised) -> Self {
        Self::Raised(raised).accepted()
    }

    pub fn accepted(self) -> Self {
        books::count(Column::Accepted);
        self
    }
}

/// Panics in whoever drops it: its handler, or the dispatcher that discards it.
pub struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        books::planned_panic();
    }
}

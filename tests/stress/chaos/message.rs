//! What the handlers are sent.

use postlude::stream::Buffer;
use postlude::{
    Completion, Done, Gone, LifeEvent, Loan, Owned, Raised, Refusal, Returned, Shared, Tick,
};

use crate::books::{self, Column, Token};
use crate::faults::{Bomb, Site};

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
    Life(LifeEvent),
    Gone,
    Bomb(Bomb),
    PooledBomb(Owned<Bomb>),
    Quit,
}

/// The constructors. The mailbox accepts whatever they make, if only to discard it, and books
/// one that panics in the same way.
impl Message {
    pub fn done(done: Done<Token>) -> Self {
        Self::Outcome(Token(done.key), done.result.ok()).outcome(Site::CompletionConstructor)
    }

    pub fn returned(returned: Returned<Token>) -> Self {
        Self::Outcome(Token(returned.key), Some(returned.payload)).outcome(Site::LoanConstructor)
    }

    pub fn inverted(done: Done<Owned<Buffer>>) -> Self {
        if let Ok(packet) = done.result {
            assert_eq!(packet.bytes(), Some(&(!done.key).to_le_bytes()[..]));
        }
        Self::Outcome(Token(done.key), None).outcome(Site::CompletionConstructor)
    }

    pub fn one_shot(tick: Tick) -> Self {
        books::decide(tick.key);
        Self::periodic(tick)
    }

    pub fn periodic(tick: Tick) -> Self {
        Self::Tick(tick).delivery(Site::TimerConstructor)
    }

    pub fn raised(raised: Raised) -> Self {
        Self::Raised(raised).delivery(Site::FlagsConstructor)
    }

    pub fn life(event: LifeEvent) -> Self {
        Self::Life(event).delivery(Site::LifeConstructor)
    }

    pub fn gone(gone: Gone) -> Self {
        books::decide(gone.key);
        assert!(matches!(
            gone.reason,
            Refusal::Removed | Refusal::Panicked | Refusal::ShuttingDown
        ));
        Self::Gone.delivery(Site::MonitorConstructor)
    }

    /// An outcome that a panic keeps from its receiver counts as discarded.
    fn outcome(self, site: Site) -> Self {
        let message = self.accepted();
        site.maybe_panic(8);
        message
    }

    /// A source's message is made as a part of its call.
    pub fn delivery(self, site: Site) -> Self {
        let message = self.accepted();
        // Monitors seldom fire.
        site.maybe_panic_as_call(if site == Site::MonitorConstructor { 4 } else { 16 });
        message
    }

    pub fn accepted(self) -> Self {
        books::count(Column::Accepted);
        self
    }
}

//! What the handlers are sent.

use postlude::stream::Buffer;
use postlude::*;

use crate::books::{self, Column, Token};
use crate::cases;
use crate::faults::{Bomb, Site};
use crate::news::Issue;
use crate::world::PARTS;

pub enum Message {
    Letter {
        sender: usize,
        token: Token,
    },
    Packet(Shared<Token>),
    Request(Completion<Token>),
    Limited(Limited),
    Loan(Loan<Token>),
    News(Issue),
    /// It came by way of the second mailbox.
    Second(Box<Message>),
    Slot(Token, Option<Permit<Message>>),
    Ticket(Token, Option<Vacancy<Token>>),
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

/// A request that has a time limit.
pub struct Limited {
    pub completion: Completion<Token>,
    /// It times out no sooner.
    pub deadline: Instant,
    /// Its key is a case's, and not a part's index.
    pub is_case: bool,
}

/// Notes a case's outcome, and returns the token that its key stands for.
fn close_case<T>(done: &Done<T>) -> Token {
    let outcome = done.result.as_ref().map(drop).map_err(|failure| *failure);
    cases::note(done.key, |case| case.outcomes.push(outcome));
    Token(done.key)
}

/// The constructors. The mailbox accepts whatever they make, if only to discard it, and books
/// one that panics in the same way.
impl Message {
    pub fn done(done: Done<Token>) -> Self {
        Self::Outcome(Token(done.key), done.result.ok()).outcome(Site::CompletionConstructor)
    }

    pub fn answered(done: Done<Token>) -> Self {
        Self::Outcome(close_case(&done), done.result.ok()).outcome(Site::CompletionConstructor)
    }

    pub fn joined(done: Done<Outcomes<Token, PARTS>>) -> Self {
        if let Ok(parts) = &done.result {
            cases::note(done.key, |case| case.parts_heard = Some(parts.len()));
            for (index, part) in (0..).zip(parts.iter()) {
                // A worker's code is its completion's key.
                assert!(!matches!(part, Err(Failure::Code(code)) if *code != index));
            }
        }
        Self::Outcome(close_case(&done), None).outcome(Site::CompletionConstructor)
    }

    pub fn slot(done: Done<Permit<Self>>) -> Self {
        Self::Slot(close_case(&done), done.result.ok()).outcome(Site::CompletionConstructor)
    }

    pub fn ticket(done: Done<Vacancy<Token>>) -> Self {
        Self::Ticket(close_case(&done), done.result.ok()).outcome(Site::CompletionConstructor)
    }

    /// The second mailbox has handled it, and the first now counts it too.
    pub fn second(message: Self) -> Self {
        [Column::Calls, Column::Accepted].into_iter().for_each(books::count);
        // A bomb would go off during the panic.
        if matches!(message, Self::Letter { .. }) {
            Site::SecondConstructor.maybe_panic_as_call(256);
        }
        Self::Second(Box::new(message))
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

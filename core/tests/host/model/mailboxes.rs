//! The model of mailboxes and their dispatcher.

use std::collections::VecDeque;

use postlude_core::{Figures, Priority, Refusal};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Message {
    pub number: u64,
    /// The mailbox that its handler posts the same number to.
    pub forward: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stage {
    #[default]
    Unregistered,
    Open,
    /// Until this time.
    Draining(u64),
    Discarding,
    Closed,
}

/// All the figures, whichever of them this build keeps.
#[derive(Clone, Copy, Default)]
struct Books {
    capacity: usize,
    peak: usize,
    refused: u64,
    accepted: u64,
    handled: u64,
    discarded: u64,
}

#[derive(Default)]
pub struct Mailbox {
    pub stage: Stage,
    /// How many handlers it has lost.
    pub generation: u32,
    pub holds: u32,
    priority: Priority,
    backlog: VecDeque<Message>,
    /// The generation of each reservation.
    reserved: Vec<u32>,
    figures: Books,
}

impl Mailbox {
    pub fn figures(&self) -> Figures {
        let (mut figures, books) = (Figures::default(), self.figures);
        (figures.capacity, figures.refused) = (books.capacity, books.refused);
        (figures.depth, figures.reserved) = (self.backlog.len(), self.reserved.len());
        #[cfg(feature = "lifecycle")]
        {
            figures.discarded = books.discarded;
        }
        #[cfg(feature = "figures")]
        {
            (figures.peak, figures.accepted, figures.handled) =
                (books.peak, books.accepted, books.handled);
        }
        figures
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.stage, Stage::Draining(_) | Stage::Discarding)
    }

    pub fn expects_work(&self) -> bool {
        let served = self.stage == Stage::Open || self.is_leaving();
        served && (!self.backlog.is_empty() || self.reserved.contains(&self.generation))
    }

    fn admit(&mut self) -> Result<(), Refusal> {
        let used = self.backlog.len() + self.reserved.len();
        let refusal = match self.stage {
            Stage::Unregistered | Stage::Open if used < self.figures.capacity => {
                self.figures.peak = self.figures.peak.max(used + 1);
                return Ok(());
            }
            Stage::Unregistered | Stage::Open => Refusal::Full,
            _ => Refusal::Removed,
        };
        self.figures.refused += 1;
        Err(refusal)
    }

    fn lane(&self) -> Option<Priority> {
        let lane = match self.stage {
            Stage::Open => Some(self.priority),
            Stage::Draining(_) => Some(Priority::High),
            _ => None,
        };
        lane.filter(|_| self.holds == 0 && !self.backlog.is_empty())
    }

    fn close(&mut self) {
        self.figures.discarded += self.backlog.drain(..).count() as u64;
        (self.stage, self.generation, self.holds) = (Stage::Closed, self.generation + 1, 0);
    }
}

pub struct Model {
    pub mailboxes: Vec<Mailbox>,
    pub turn: usize,
    pub now: u64,
    /// Each call that was made: where, and with what number.
    pub calls: Vec<(usize, u64)>,
    /// The mailboxes that wait for a turn, in the order in which they came.
    ready: Vec<(usize, Priority)>,
}

impl Model {
    pub fn new(capacities: &[usize]) -> Self {
        let mailboxes = capacities.iter().map(|&capacity| {
            let mut mailbox = Mailbox::default();
            mailbox.figures.capacity = capacity;
            mailbox
        });
        Self { mailboxes: mailboxes.collect(), turn: 32, now: 0, calls: vec![], ready: vec![] }
    }

    /// Changes a mailbox. If that changes its lane, it goes to the back of the new one.
    pub fn change<R>(&mut self, at: usize, change: impl FnOnce(&mut Mailbox) -> R) -> R {
        let before = self.mailboxes[at].lane();
        let result = change(&mut self.mailboxes[at]);
        if self.mailboxes[at].lane() != before {
            self.send_to_back(at);
        }
        result
    }

    fn send_to_back(&mut self, at: usize) {
        self.ready.retain(|&(other, _)| other != at);
        self.ready.extend(self.mailboxes[at].lane().map(|lane| (at, lane)));
    }

    pub fn register(&mut self, at: usize, priority: Priority) -> bool {
        self.change(at, |mailbox| {
            if mailbox.stage == Stage::Closed {
                let Books { capacity, .. } = std::mem::take(&mut mailbox.figures);
                (mailbox.figures.capacity, mailbox.figures.peak) =
                    (capacity, mailbox.reserved.len());
            } else if mailbox.stage != Stage::Unregistered {
                return false;
            }
            (mailbox.stage, mailbox.priority) = (Stage::Open, priority);
            true
        })
    }

    pub fn post(&mut self, at: usize, message: Message) -> Result<(), Refusal> {
        self.change(at, |mailbox| {
            mailbox.admit()?;
            mailbox.figures.accepted += 1;
            mailbox.backlog.push_back(message);
            Ok(())
        })
    }

    pub fn reserve(&mut self, at: usize) -> Result<u32, Refusal> {
        let mailbox = &mut self.mailboxes[at];
        mailbox.admit()?;
        mailbox.reserved.push(mailbox.generation);
        Ok(mailbox.generation)
    }

    /// Ends a reservation, with an outcome or by cancelling it.
    pub fn finish(&mut self, at: usize, generation: u32, outcome: Option<Message>) {
        self.change(at, |mailbox| {
            let place = mailbox.reserved.iter().position(|&reserved| reserved == generation);
            mailbox.reserved.remove(place.unwrap());
            mailbox.figures.accepted += u64::from(outcome.is_some());
            if generation == mailbox.generation {
                mailbox.backlog.extend(outcome);
            } else {
                mailbox.figures.discarded += u64::from(outcome.is_some());
            }
        });
    }

    pub fn remove(&mut self, at: usize, deadline: Option<u64>) {
        self.change(at, |mailbox| {
            mailbox.stage = match (mailbox.stage, deadline) {
                (Stage::Open, Some(deadline)) => Stage::Draining(deadline),
                (Stage::Draining(earlier), Some(deadline)) => {
                    Stage::Draining(earlier.min(deadline))
                }
                _ => Stage::Discarding,
            }
        });
    }

    fn next(&self) -> Option<(usize, Priority)> {
        self.ready.iter().copied().min_by_key(|&(_, lane)| lane as u8)
    }

    /// Gives one turn of up to `calls`, and returns whether anyone wanted it.
    pub fn give_turn(&mut self, calls: usize) -> bool {
        let Some((at, lane)) = self.next() else { return false };
        for _ in 0..calls {
            let Some(Message { number, forward }) = self.mailboxes[at].backlog.pop_front() else {
                break;
            };
            self.mailboxes[at].figures.handled += 1;
            self.calls.push((at, number));
            if let Some(to) = forward {
                let _ = self.post(to, Message { number, forward: None });
            }
            if self.next().is_some_and(|(_, next)| (next as u8) < lane as u8) {
                break;
            }
        }
        self.send_to_back(at);
        true
    }

    pub fn run(&mut self) {
        let now = self.now;
        self.close_where(|mailbox| match mailbox.stage {
            Stage::Draining(deadline) => deadline <= now,
            stage => stage == Stage::Discarding,
        });
        while self.give_turn(self.turn) {}
        self.close_where(|mailbox| mailbox.is_leaving() && !mailbox.expects_work());
    }

    fn close_where(&mut self, is_over: impl Fn(&Mailbox) -> bool) {
        for at in 0..self.mailboxes.len() {
            if is_over(&self.mailboxes[at]) {
                self.change(at, Mailbox::close);
            }
        }
    }
}

//! One call at a time, in an order that a simulator chooses.
//!
//! It may prefer some mailboxes and pass over others, but only as far as a real runner could. So
//! the choice is always from the highest lane, a limit is served before any call, and no mailbox
//! gets more than a turn's calls while a rival waits.

use super::pass::Pass;
use super::plain::Begun;
use super::shard::ShardHeld;
use super::shards::LANES;
use crate::kernel::header::Header;
use crate::kernel::ready::bits;
use crate::kernel::scheduler::Scheduler;
use crate::kernel::vtable::Runnable;
use crate::options::Priority;
use crate::storage::counted::Borrowed;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::lock::Section;
use crate::time::Instant;

/// The mailbox whose turn comes next.
#[derive(Clone, Copy)]
pub(crate) struct Choice {
    pub(crate) mailbox: usize,
    pub(crate) name: &'static str,
    claim: Claim,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    /// It is first in its lane, so every rival has had a turn since its last.
    First,
    /// It had the last call, and its turn goes on.
    Running,
    /// It goes ahead of one that was passed over, for one call.
    Overtaking,
}

impl ShardHeld<'_> {
    fn highest_lane(&self) -> Option<Priority> {
        LANES.into_iter().find(|&lane| !self.is_empty(lane))
    }
}

impl Scheduler {
    fn highest_lane(&self) -> Option<Priority> {
        self.ready.shards.get(0).lock().highest_lane()
    }

    /// Whether deadlines or shutdown must be served before any call.
    pub(crate) fn must_serve(&self, now: Instant) -> bool {
        self.ready.has(bits::SERVICE | bits::SWEEP)
            || self.may_serve(now)
                && self.highest_lane().is_none_or(|lane| self.outlook.times_above(lane))
    }

    /// Whether a deadline may have come.
    pub(crate) fn may_serve(&self, now: Instant) -> bool {
        self.may_have_deadline() && self.outlook.is_due(now)
    }

    pub(crate) fn earliest_deadline(&self) -> Instant {
        self.next_deadline(Section::enter())
    }

    /// Chooses `running` again if its turn can go on, or else the first that is not `passed_over`.
    pub(crate) fn choose(&self, running: Option<usize>, passed_over: &[usize]) -> Option<Choice> {
        let is_outranked = |lane| self.outlook.polls_above(lane);
        if is_outranked(Priority::Low) && self.highest_lane().is_some_and(is_outranked) {
            self.poll_events(self.read_clock());
        }
        let shard = self.ready.shards.get(0).lock();
        let (lanes, lane) = (shard.lanes(), shard.highest_lane()?);
        let has_calls_left =
            |it: &Borrowed<'_, Header>| usize::from(it.calls_in_turn.load(Relaxed)) < self.turn();
        let queued = |&mailbox: &usize| lanes.find(mailbox, lane);
        let again = running.as_ref().and_then(queued).filter(has_calls_left);
        let wanted = || {
            let unmarked = lanes.iter(lane).find(|it| !passed_over.contains(&it.id()));
            unmarked.or_else(|| passed_over.iter().find_map(queued))
        };
        let first = lanes.iter(lane).next()?;
        let header = again.or_else(|| wanted().filter(has_calls_left)).unwrap_or(first);
        // SAFETY: its token is queued, and the lock keeps it so.
        let name = unsafe { header.name_while_token_is_out() };
        let claim = match again {
            Some(_) => Claim::Running,
            None if header.id() == first.id() => Claim::First,
            None => Claim::Overtaking,
        };
        Some(Choice { mailbox: header.id(), name, claim })
    }
}

impl Runnable<'_> {
    /// A pass with no turn.
    pub(crate) fn serve_only(&self) {
        let pass = Pass::begin(self, self.ready.shards.get(0), 1);
        self.serve_if_due(self.read_clock());
        pass.end();
    }

    /// A pass of one call, if the mailbox still waits in the highest lane. Returns whether its
    /// turn can go on, from the back of that lane.
    pub(crate) fn give_turn(&self, Choice { mailbox, claim, .. }: Choice) -> bool {
        let shard = self.ready.shards.get(0);
        let pass = Pass::begin(self, shard, 1);
        let mut held = shard.lock();
        let lane = held.highest_lane().unwrap_or_default();
        let token = held.remove(|lanes| lanes.take(mailbox, lane));
        drop(held);
        if let Some(token) = token {
            let calls = &token.header().get().calls_in_turn;
            let before = calls.load(Relaxed);
            calls.store(if claim == Claim::First { 1 } else { before.saturating_add(1) }, Relaxed);
            // Its last turn has ended, so a stop that waited for that comes next.
            if claim != Claim::Running && before > 0 {
                let mut locked = token.header().lock();
                locked.approach_stop_unless(|_| false);
                locked.publish_attention();
            }
            Begun::new((token, lane)).finish(&pass);
        }
        let goes_on = claim != Claim::Overtaking
            && shard.length() > 0
            && shard.lock().lanes().last(lane).is_some_and(|last| last.id() == mailbox);
        pass.end();
        goes_on
    }
}

//! Setting what became of the records and the stages against what the reports say.

use std::ops::{AddAssign, Range};

use postlude::{Figures, Report};

use crate::plan::{Care, Plan};
use crate::record::{Fate, take_fate};
use crate::stage::Diary;

/// What a round leaves, once its producers have ended and its stages have been dropped.
pub struct Evidence {
    /// The group's, or each member's if it was dropped.
    pub reports: Vec<Report>,
    pub diaries: Vec<Diary>,
    /// Of the records that each producer made.
    pub ids: Vec<Range<usize>>,
    /// To handlers that are not stages.
    pub other_calls: u64,
    pub slots_out: usize,
}

/// What some rounds did.
#[derive(Debug, Default)]
pub struct Tally {
    pub rounds: u64,
    pub clean_rounds: u64,
    pub handled: u64,
    pub delivered: u64,
    pub lost: u64,
    /// Stages that were dropped with a guard.
    pub overdue: u64,
    pub retries: u64,
    pub acknowledged: u64,
}

impl Evidence {
    pub fn audit(&self, plan: &Plan) -> Tally {
        let Self { reports, diaries, .. } = self;
        let mut tally = Tally {
            rounds: 1,
            clean_rounds: reports.iter().all(Report::is_clean).into(),
            handled: self.count(|diary| diary.calls) + self.other_calls,
            overdue: self.count(|diary| diary.ended_with_guard.into()),
            retries: self.count(|diary| diary.retries),
            acknowledged: self.count(|diary| diary.acknowledged),
            ..Tally::default()
        };
        for id in self.ids.iter().cloned().flatten() {
            match take_fate(id) {
                Fate::Delivered => tally.delivered += 1,
                Fate::Lost => tally.lost += 1,
                Fate::HandedBack => {}
            }
        }
        let (is_clean, panics) =
            (tally.clean_rounds > 0, self.count(|diary| diary.panicked.into()));
        assert_eq!(self.slots_out, 0, "slots never came back");
        assert!(tally.lost == 0 || !is_clean, "a loss went unreported: {reports:?} {diaries:?}");

        // A report that names a stuck handler was made before the end.
        if reports.iter().all(|report| report.stuck.is_empty()) {
            self.check_totals(tally.handled, panics);
            self.check_names();
        }
        if plan.is_generous() {
            self.check_everyone_finished();
        }
        if plan.is_generous() && panics == 0 {
            assert!(tally.lost == 0 && is_clean, "{} were lost: {reports:?}", tally.lost);
            assert_eq!(tally.acknowledged, self.count(|diary| diary.batches), "acknowledgements");
        }
        tally
    }

    fn check_totals(&self, calls: u64, panics: u64) {
        let total = |figure: fn(&Figures) -> u64| -> u64 {
            self.reports.iter().map(|report| figure(&report.totals)).sum()
        };
        assert_eq!(total(|it| it.panicked), panics, "panics");
        assert_eq!(total(|it| it.handled), calls, "handled");
        assert_eq!(total(|it| it.accepted), calls + total(|it| it.discarded), "accepted");
        assert_eq!(total(|it| it.depth as u64), 0, "messages were left behind");
    }

    /// Whoever was cut short is named.
    fn check_names(&self) {
        let reports = &self.reports;
        for diary in self.diaries.iter().filter(|diary| !diary.was_retired()) {
            let is_named = reports.iter().any(|it| it.overdue.contains(&diary.role.name));
            let was_cut_short = diary.ended_with_guard || diary.missed_its_stop();
            assert!(is_named || !was_cut_short, "{diary:?} is not named in {reports:?}");
        }
    }

    fn check_everyone_finished(&self) {
        for report in &self.reports {
            let all_left = report.overdue.is_empty() && report.stuck.is_empty();
            assert!(all_left && !report.timed_out && report.leaked == 0, "{report}");
        }
        for diary in self.diaries.iter().filter(|diary| !diary.was_retired()) {
            assert!(!diary.ended_with_guard && !diary.missed_its_stop(), "{diary:?}");
        }
    }

    fn count(&self, figure: fn(&Diary) -> u64) -> u64 {
        self.diaries.iter().map(figure).sum()
    }
}

impl Diary {
    fn was_retired(&self) -> bool {
        self.panicked && !self.role.is_concurrent
    }

    fn missed_its_stop(&self) -> bool {
        self.role.care != Care::Guard && !self.stopped
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.rounds += other.rounds;
        self.clean_rounds += other.clean_rounds;
        self.handled += other.handled;
        self.delivered += other.delivered;
        self.lost += other.lost;
        self.overdue += other.overdue;
        self.retries += other.retries;
        self.acknowledged += other.acknowledged;
    }
}

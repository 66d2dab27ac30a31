//! Turning figures that come and go into series whose counters only rise.
//!
//! A series' count is the sum over all that have its name: those that are there, and those that have
//! gone. A counter is given what that sum has gained since it was last published. One that is just
//! going may be missed by a reading, and is then counted at the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use metrics::{Key, KeyName, Label, Level, Metadata, Recorder, Unit};

use super::families::{Family, Merge};

const METADATA: Metadata<'static> = Metadata::new("postlude", Level::INFO, None);

/// A name, and whether it is a second mailbox's.
pub(super) type Name = (Arc<str>, bool);

/// For each name, a figure for each family.
pub(super) struct Readings<T: 'static> {
    families: &'static [Family<T>],
    by_name: BTreeMap<Name, Vec<u64>>,
}

impl<T> Readings<T> {
    pub(super) fn new(families: &'static [Family<T>]) -> Self {
        Self { families, by_name: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, name: Name, load: &T) {
        let figures = self.by_name.entry(name).or_insert_with(|| vec![0; self.families.len()]);
        for (figure, Family { merge, read, .. }) in figures.iter_mut().zip(self.families) {
            *figure = match merge {
                Merge::Total | Merge::Sum => figure.saturating_add(read(load)),
                Merge::Most | Merge::Longest => read(load).max(*figure),
            };
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Count {
    gone: u64,
    published: u64,
}

struct Series {
    /// One for each family, though only counters use theirs.
    counts: Vec<Count>,
    /// Nothing had its name at the last reading.
    was_absent: bool,
}

/// What has been published of one kind of thing.
#[derive(Default)]
pub(super) struct Ledger(BTreeMap<Name, Series>);

impl Ledger {
    /// `gone` must have been taken before `present` was read, so that nothing is in both.
    pub(super) fn publish<T>(
        &mut self,
        gone: Readings<T>,
        present: Readings<T>,
        labels: impl Fn(&Name) -> Vec<Label>,
        recorder: &dyn Recorder,
    ) {
        let families = present.families;
        for name in gone.by_name.keys().chain(present.by_name.keys()) {
            let new =
                || Series { counts: vec![Count::default(); families.len()], was_absent: false };
            self.0.entry(name.clone()).or_insert_with(new);
        }
        if !self.0.is_empty() {
            families.iter().for_each(|family| describe(family, recorder));
        }
        self.0.retain(|name, series| {
            let [gone, present] = [&gone, &present].map(|readings| readings.by_name.get(name));
            let (labels, mut is_behind) = (labels(name), false);
            for (index, (family, count)) in families.iter().zip(&mut series.counts).enumerate() {
                let [gone, present] =
                    [gone, present].map(|it| it.map_or(0, |figures| figures[index]));
                let key = Key::from_parts(family.name, labels.clone());
                let gauge = |value| recorder.register_gauge(&key, &METADATA).set(value);
                match family.merge {
                    Merge::Sum | Merge::Most => gauge(present as f64),
                    Merge::Longest => gauge(present as f64 / 1e9),
                    Merge::Total => {
                        count.gone = count.gone.saturating_add(gone);
                        let total = count.gone.saturating_add(present);
                        let gain = total.saturating_sub(count.published);
                        recorder.register_counter(&key, &METADATA).increment(gain);
                        is_behind |= total < count.published;
                        count.published += gain;
                    }
                }
            }
            // A name that nothing has is forgotten once its last counts are in. If its handler was
            // only renamed, they never come.
            let was_absent = std::mem::replace(&mut series.was_absent, present.is_none());
            present.is_some() || is_behind && !was_absent
        });
    }
}

fn describe<T>(family: &Family<T>, recorder: &dyn Recorder) {
    let (name, help) = (KeyName::from_const_str(family.name), family.help.into());
    match family.merge {
        Merge::Total => recorder.describe_counter(name, None, help),
        Merge::Sum | Merge::Most => recorder.describe_gauge(name, None, help),
        Merge::Longest => recorder.describe_gauge(name, Some(Unit::Seconds), help),
    }
}

//! Turning the figures of things that come and go into series whose counters only rise.
//!
//! Each thing's counts are kept as they were when it was last read. What it has gained since goes to
//! the series of the name that it has now, so everything is counted once, whatever is renamed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use metrics::{Key, KeyName, Label, Level, Metadata, Recorder, Unit};

use super::families::{Family, Merge};

const METADATA: Metadata<'static> = Metadata::new("postlude", Level::INFO, None);

/// A name, and whether it is a second mailbox's.
pub(super) type Name = (Arc<str>, bool);
/// Tells the things of one ledger apart.
pub(super) type Id = (usize, u64);
/// One for each family.
type Figures = Vec<u64>;

/// That of one kind of thing.
pub(super) struct Ledger<T: 'static> {
    families: &'static [Family<T>],
    last_read: BTreeMap<Id, Figures>,
    /// What the counters have gained, and the gauges of what has been read, since the last update.
    unpublished: BTreeMap<Name, Figures>,
    /// The names that something has, for the next update and at the last.
    present: BTreeSet<Name>,
    were_present: BTreeSet<Name>,
}

impl<T> Ledger<T> {
    pub(super) fn new(families: &'static [Family<T>]) -> Self {
        let (last_read, unpublished, present, were_present) = Default::default();
        Self { families, last_read, unpublished, present, were_present }
    }

    /// Notes one that is there, once before each [`update`](Self::update), or that `has_gone`. If it
    /// has never been read, it counts from `first`, or else from zero.
    pub(super) fn add(&mut self, id: Id, name: Name, load: &T, first: Option<&T>, has_gone: bool) {
        let families = self.families;
        if has_gone {
            self.count(id, name, load, first);
            self.last_read.remove(&id);
            return;
        }
        self.present.insert(name.clone());
        for (figure, family) in self.count(id, name, load, first).iter_mut().zip(families) {
            match family.merge {
                Merge::Total => {}
                Merge::Sum => *figure = figure.saturating_add((family.read)(load)),
                Merge::Most | Merge::Longest => *figure = (family.read)(load).max(*figure),
            }
        }
    }

    fn count(&mut self, id: Id, name: Name, load: &T, first: Option<&T>) -> &mut Figures {
        let families = self.families;
        let start = || families.iter().map(|family| first.map_or(0, family.read)).collect();
        let last = self.last_read.entry(id).or_insert_with(start);
        let figures = self.unpublished.entry(name).or_insert_with(|| vec![0; families.len()]);
        for ((gain, last), family) in figures.iter_mut().zip(last).zip(families) {
            if family.merge == Merge::Total {
                let now = (family.read)(load).max(*last);
                *gain = gain.saturating_add(now - std::mem::replace(last, now));
            }
        }
        figures
    }

    pub(super) fn update(&mut self) -> Update<T> {
        // The gauges of a name that nothing has any more go to zero.
        for name in std::mem::replace(&mut self.were_present, std::mem::take(&mut self.present)) {
            self.unpublished.entry(name).or_insert_with(|| vec![0; self.families.len()]);
        }
        Update { families: self.families, series: std::mem::take(&mut self.unpublished) }
    }
}

/// What a recorder is to be told.
pub(super) struct Update<T: 'static> {
    families: &'static [Family<T>],
    series: BTreeMap<Name, Figures>,
}

impl<T> Update<T> {
    pub(super) fn publish(self, labels: impl Fn(&Name) -> Vec<Label>, recorder: &dyn Recorder) {
        if !self.series.is_empty() {
            self.families.iter().for_each(|family| describe(family, recorder));
        }
        for (name, figures) in self.series {
            let labels = labels(&name);
            for (family, figure) in self.families.iter().zip(figures) {
                let key = Key::from_parts(family.name, labels.clone());
                let gauge = |value| recorder.register_gauge(&key, &METADATA).set(value);
                match family.merge {
                    Merge::Total => recorder.register_counter(&key, &METADATA).increment(figure),
                    Merge::Sum | Merge::Most => gauge(figure as f64),
                    Merge::Longest => gauge(figure as f64 / 1e9),
                }
            }
        }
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

//! Chooses the step rate of plain videos. A model trains on and labels only one rate, so a video
//! follows the recordings that have a log.

use std::{cmp::Reverse, collections::BTreeMap};

use playtrace_schemas::{
    Rate,
    corpus::{DEFAULT_RATE, Entry, Manifest},
};

use super::work::WorkItem;
use crate::{tasks::catch_panic, timeline::RepairLog};

/// The rates of a corpus's recordings and of a command's inputs, as far as plain videos need them.
pub struct VideoRates {
    /// The rates of the corpus's logged recordings, or else of the first logged input.
    logged: Vec<Rate>,
    /// The rate for a video that the corpus does not have yet.
    chosen: Rate,
}

impl VideoRates {
    /// `items` must be all of the command's inputs, so that every shard makes the same choice.
    pub fn new(manifest: &Manifest, items: &[WorkItem]) -> Self {
        if let Some(rate) = manifest.settings.rate {
            return Self { logged: vec![rate], chosen: rate };
        }
        let entries = || manifest.recordings.iter();
        let mut logged = commonest_first(entries().filter(|entry| !entry.is_plain_video()));
        if logged.is_empty() && items.iter().any(|item| !item.has_log()) {
            logged.extend(items.iter().filter(|item| item.has_log()).find_map(own_rate));
        }
        let chosen =
            logged.first().copied().or_else(|| commonest_first(entries()).first().copied());
        Self { logged, chosen: chosen.unwrap_or(DEFAULT_RATE) }
    }

    /// Returns the rate for a video that replaces the `old` entry. A video keeps its rate as long as
    /// any logged recording has it.
    pub fn for_video(&self, old: Option<&Entry>) -> Rate {
        let is_useful = |rate: &Rate| self.logged.is_empty() || self.logged.contains(rate);
        old.map(|old| old.rate).filter(is_useful).unwrap_or(self.chosen)
    }
}

fn commonest_first<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<Rate> {
    let mut lengths_ns = BTreeMap::<Rate, i64>::new();
    entries.for_each(|entry| *lengths_ns.entry(entry.rate).or_default() += entry.length_ns());
    let mut rates: Vec<Rate> = lengths_ns.keys().copied().collect();
    rates.sort_by_key(|rate| Reverse(lengths_ns[rate]));
    rates
}

/// Returns `None` for an input that cannot be read. Its own turn will report why.
fn own_rate(item: &WorkItem) -> Option<Rate> {
    match item {
        WorkItem::Local(input) => {
            catch_panic(|| Ok(input.open(None, &mut RepairLog::default())?.0.rate)).ok()
        }
        WorkItem::Remote(bundle) => bundle.own_rate(),
    }
}

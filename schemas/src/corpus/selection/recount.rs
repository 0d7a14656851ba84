//! Counts the totals of selected steps, for a summary or a list.

use std::{collections::BTreeMap, ops::Deref, path::Path};

use anyhow::Result;
use rayon::prelude::*;

use crate::corpus::{Entry, LiveFile, Manifest, Stats, Step, StepLedger, read_table};

impl Manifest {
    /// Returns a copy whose statistics, ledgers and counts of screens are of the selected steps
    /// alone. Its entries no longer match their files, so use it only to report those totals.
    pub fn totals_of_selected<P: Deref<Target = Path>>(
        &self,
        find: impl Fn(&LiveFile) -> Result<P> + Sync,
    ) -> Result<Self> {
        let mut totals = self.clone();
        let partial = totals.recordings.par_iter_mut().filter(|entry| entry.selected.is_some());
        partial.try_for_each(|entry| recount(entry, &find(&entry.steps)?))?;
        totals.stats = Stats::sum(totals.recordings.iter().map(|entry| &entry.stats));
        Ok(totals)
    }
}

fn recount(entry: &mut Entry, steps_table: &Path) -> Result<()> {
    let mut stats = Stats::default();
    let mut ledger = StepLedger::default();
    let mut steps_by_screen = BTreeMap::new();
    let mut episode_ids = Vec::new();
    let mut rows = 0..;
    read_table(steps_table, |step: Step| {
        if rows.next().is_some_and(|row| entry.is_selected(row)) {
            stats.count(&step);
            ledger.count(&step);
            step.screen.into_iter().for_each(|id| *steps_by_screen.entry(id).or_default() += 1);
            if episode_ids.last() != Some(&step.episode_id) {
                episode_ids.push(step.episode_id);
            }
        }
        Ok(())
    })?;
    entry.stats = Stats { episodes: episode_ids.len() as u64, ..stats };
    entry.ledger = ledger.rows(entry.rate).collect();
    entry.steps_by_screen = steps_by_screen;
    entry.selected = None;
    Ok(())
}

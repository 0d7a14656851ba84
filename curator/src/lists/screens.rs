//! Counts how often the selected steps show each screen.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use playtrace_schemas::corpus::{Entry, Manifest, read_columns};
use playtrace_storage::{Location, Selected};
use rayon::prelude::*;
use serde::Deserialize;

/// Returns a manifest whose [`Manifest::screens`] are those that the selected steps show, with
/// their shares of those steps.
///
/// A screen is described by the one recording that has its example. That recording need not be
/// selected, so the manifest also has the corpus's other such recordings, with no steps counted.
pub fn manifest_for_screens(location: &Location, selected: &Selected) -> Result<Manifest> {
    let recount = |entry: &Entry| {
        Ok(Entry { steps_by_screen: count_selected(location, entry)?, ..entry.clone() })
    };
    let mut entries: Vec<Entry> =
        selected.manifest.recordings.par_iter().map(recount).collect::<Result<_>>()?;
    let described: HashSet<String> =
        entries.iter().flat_map(|entry| &entry.screens).map(|screen| screen.id.clone()).collect();
    let mut manifest = location.manifest()?;
    for mut entry in std::mem::take(&mut manifest.recordings) {
        entry.screens.retain(|screen| !described.contains(&screen.id));
        entry.steps_by_screen.clear();
        entries.extend((!entry.screens.is_empty()).then_some(entry));
    }
    manifest.recordings = entries;
    Ok(manifest)
}

fn count_selected(location: &Location, entry: &Entry) -> Result<BTreeMap<String, u64>> {
    #[derive(Deserialize)]
    struct Row {
        screen: Option<String>,
    }
    if entry.selected.is_none() || entry.steps_by_screen.is_empty() {
        return Ok(entry.steps_by_screen.clone());
    }
    let mut counts = BTreeMap::new();
    let mut row_numbers = 0..;
    read_columns(&location.verified(&entry.steps)?, Some(&["screen"]), |row: Row| {
        let is_selected = row_numbers.next().is_some_and(|number| entry.is_selected(number));
        if let Some(screen) = row.screen.filter(|_| is_selected) {
            *counts.entry(screen).or_default() += 1;
        }
        Ok(())
    })?;
    Ok(counts)
}

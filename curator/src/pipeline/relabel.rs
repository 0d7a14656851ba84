//! Brings the labels of a corpus's recordings up to date, game by game.

use std::collections::BTreeMap;

use anyhow::Result;
use playtrace_schemas::corpus::Entry;
use playtrace_util::progress::{Failure, Progress};
use rayon::prelude::*;

use super::{transaction::Transaction, upgrade::add_structure};
use crate::{
    annotate::{Annotator, GameSources},
    profiles::Profiles,
    tasks::catch_panic,
};

/// Annotates each recording whose labels are stale, and returns those that failed.
pub fn relabel(txn: &mut Transaction) -> Result<Vec<Failure>> {
    let Transaction { store, manifest, corrections, workers, progress, .. } = txn;
    let profiles = &Profiles::new(manifest);
    let split_by = manifest.settings.split_by;
    let annotator = Annotator { staging: &store.staging, profiles, corrections, split_by };
    let mut games = BTreeMap::<String, Vec<&mut Entry>>::new();
    for entry in manifest.recordings.iter_mut().filter(|entry| entry.evidence.is_some()) {
        games.entry(entry.game.to_lowercase()).or_default().push(entry);
    }
    let mut failed = BTreeMap::new();
    for mut entries in games.into_values() {
        // Annotating an entry can show that its modes are inferred, and so add it to the sample.
        loop {
            let results = workers
                .pool
                .install(|| relabel_game(&mut entries, &failed, &annotator, *progress))?;
            if results.is_empty() {
                break;
            }
            for (id, result) in results {
                match result {
                    Ok(()) => _ = txn.relabelled_ids.insert(id),
                    Err(failure) => _ = failed.insert(id, failure),
                }
            }
        }
    }
    Ok(failed.into_values().collect())
}

/// Returns the id and the outcome of each entry that was stale, and has not `failed` before.
fn relabel_game(
    entries: &mut [&mut Entry],
    failed: &BTreeMap<String, Failure>,
    annotator: &Annotator,
    progress: &dyn Progress,
) -> Result<Vec<(String, Result<(), Failure>)>> {
    let Annotator { staging, corrections, .. } = annotator;
    let lacks_structure = |entry: &&mut &mut Entry| {
        entry.labelling.has_inferred_modes && !entry.labelling.has_structure
    };
    let outdated: Vec<_> = entries.iter_mut().filter(lacks_structure).collect();
    if !outdated.is_empty() {
        progress.stage("upgrading", 0, outdated.len() as u64);
    }
    outdated.into_par_iter().for_each(|entry| {
        if let Err(cause) = catch_panic(|| add_structure(entry, staging)) {
            progress.warn(&format!(
                "{} could not be upgraded, so its labels may be less accurate: {cause:#}",
                entry.id
            ));
        }
        progress.advance("");
    });

    let sources = GameSources::choose(annotator, entries.iter().map(|entry| &**entry))?;
    let mut stale = Vec::new();
    for entry in entries {
        let is_stale = !entry.labelled_files().all(|file| staging.has(file))
            || !corrections.are_applied_to(entry)
            || corrections.files_of(&entry.id) != entry.labelling.correction_files
            || annotator.digest(entry, &sources.digest)? != entry.labelling.digest;
        let has_failed = failed.contains_key(&entry.id);
        stale.extend((is_stale && !has_failed).then_some(entry));
    }
    if stale.is_empty() {
        return Ok(Vec::new());
    }
    progress.stage("labelling", 0, stale.len() as u64);
    let game = sources.read(annotator);
    let annotate = |entry: &mut &mut Entry| {
        let result = catch_panic(|| annotator.annotate(entry, &game));
        progress.advance("");
        (entry.id.clone(), result.map_err(|cause| Failure::new(&entry.source, &cause)))
    };
    Ok(stale.into_par_iter().with_max_len(1).map(annotate).collect())
}

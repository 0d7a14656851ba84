//! Brings the labels of a corpus's recordings up to date, game by game.

use std::collections::BTreeMap;

use anyhow::Result;
use playtrace_schemas::corpus::{Entry, Pack};
use playtrace_util::progress::{Failure, Progress};
use rayon::prelude::*;

use super::{transaction::Transaction, upgrade::add_structure};
use crate::{
    annotate::{Annotator, GameDigest, GameSources},
    profiles::Profiles,
    tasks::catch_panic,
};

/// Annotates each recording whose labels are stale, and returns those that failed.
pub fn relabel(txn: &mut Transaction) -> Result<Vec<Failure>> {
    let Transaction { store, manifest, corrections, workers, progress, input_ids, .. } = txn;
    // Asking the disk about thousands of files takes long. While the packs are intact, a commit needs
    // no packed recording's own tables, so only a command that is meant to mend those checks them.
    let staging = &store.staging;
    let mut packs = manifest.packs.iter().flat_map(Pack::files);
    let trusts_packs = !txn.checks_every_table && packs.all(|file| staging.has(file));
    let has_tables = &|entry: &Entry| {
        trusts_packs && entry.is_packed() && !input_ids.contains(&entry.id)
            || entry.labelled_files().all(|file| staging.has(file))
    };
    let profiles = &Profiles::new(manifest);
    let split_by = manifest.settings.split_by;
    let annotator = Annotator { staging, profiles, corrections, split_by };
    let mut games = BTreeMap::<String, Vec<&mut Entry>>::new();
    for entry in manifest.recordings.iter_mut().filter(|entry| entry.evidence.is_some()) {
        games.entry(entry.game.to_lowercase()).or_default().push(entry);
    }
    let mut failed = BTreeMap::new();
    for mut entries in games.into_values() {
        // Annotating an entry can show that its modes are inferred, and so add it to the sample.
        let inferred = |entries: &[&mut Entry]| -> Vec<bool> {
            entries.iter().map(|entry| entry.labelling.has_inferred_modes).collect()
        };
        loop {
            let inferred_before = inferred(&entries);
            let results = workers.pool.install(|| {
                relabel_game(&mut entries, &failed, has_tables, &annotator, *progress)
            })?;
            for (id, result) in results {
                match result {
                    Ok(()) => _ = txn.relabelled_ids.insert(id),
                    Err(failure) => _ = failed.insert(id, failure),
                }
            }
            if inferred(&entries) == inferred_before {
                break;
            }
        }
    }
    Ok(failed.into_values().collect())
}

/// Returns the id and the outcome of each entry that was stale, and has not `failed` before.
fn relabel_game(
    entries: &mut [&mut Entry],
    failed: &BTreeMap<String, Failure>,
    has_tables: impl Fn(&Entry) -> bool,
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
    let is_stale = |entry: &Entry, game: &GameDigest| {
        let is_current = has_tables(entry)
            && corrections.are_applied_to(entry)
            && corrections.files_of(&entry.id) == entry.labelling.correction_files
            && annotator.digest(entry, game).is_ok_and(|digest| digest == entry.labelling.digest);
        !is_current && !failed.contains_key(&entry.id)
    };
    let stored = sources.stored_digest();
    let was_stale: Vec<bool> = entries.iter().map(|entry| is_stale(entry, &stored)).collect();
    if !was_stale.contains(&true) {
        return Ok(Vec::new());
    }
    // Only the game's model can say which screens a new correction reaches.
    let game = sources.read(annotator);
    let mut stale = Vec::new();
    for (entry, was_stale) in entries.iter_mut().zip(was_stale) {
        entry.labelling.teaches = game.taught_by(&entry.id);
        let is_taught_anew = game.digest.for_entry(entry) != stored.for_entry(entry);
        let is_stale = if is_taught_anew { is_stale(entry, &game.digest) } else { was_stale };
        stale.extend(is_stale.then_some(entry));
    }
    progress.stage("labelling", 0, stale.len() as u64);
    let annotate = |entry: &mut &mut Entry| {
        let result = catch_panic(|| annotator.annotate(entry, &game));
        progress.advance("");
        (entry.id.clone(), result.map_err(|cause| Failure::new(&entry.source, &cause)))
    };
    Ok(stale.into_par_iter().with_max_len(1).map(annotate).collect())
}

//! Stage 4: redoes whatever depends on what has changed, and makes the new manifest the corpus.

use std::{collections::HashSet, mem, thread};

use anyhow::Result;
use playtrace_schemas::{
    corpus::{CorpusSummary, DECODED_FOLDER, Entry, Manifest},
    recording::MODEL_TESTER,
};
use playtrace_util::progress::Failure;
use serde::Serialize;

use super::{relabel::relabel, rules, transaction::Transaction};
use crate::{
    annotate::clips,
    diagnostics::Warnings,
    privacy,
    profiles::Profiles,
    quality::duplicates,
    search,
    store::{InferenceCache, Store, index, packs, remove_path},
    subsets,
    tasks::catch_panic,
};

/// What a command did to a corpus.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The number of inputs that are now in the corpus, new or not.
    pub curated: usize,
    /// The number of those inputs that had to be encoded.
    pub encoded: usize,
    /// The number of other recordings whose tables were made again.
    pub relabelled: usize,
    pub failed: Vec<Failure>,
    /// A summary of the whole corpus, including what it held before.
    #[serde(flatten)]
    pub corpus: CorpusSummary,
}

impl Report {
    /// Adds the counts and the failures of an `earlier` commit by the same command.
    pub(crate) fn include(&mut self, earlier: Self) {
        self.curated += earlier.curated;
        self.encoded += earlier.encoded;
        self.relabelled += earlier.relabelled;
        self.failed.splice(..0, earlier.failed);
    }
}

/// Leaves the corpus as it was if every input failed.
pub fn commit_unless_all_failed(txn: Transaction) -> Result<Report> {
    if txn.unchanged + txn.encoded_ids.len() > 0 || txn.failed.is_empty() {
        return commit(txn);
    }
    let Transaction { store, corrections, mut failed, .. } = txn;
    failed.sort();
    let corpus = CorpusSummary::new(&store.initial_manifest, &corrections);
    Ok(Report { curated: 0, encoded: 0, relabelled: 0, failed, corpus })
}

pub fn commit(mut txn: Transaction) -> Result<Report> {
    update_tables(&mut txn)?;
    finish(txn)
}

/// The first half of [`commit`] stages every table and index that is out of date. The corpus still
/// has the files that those will replace.
pub fn update_tables(txn: &mut Transaction) -> Result<()> {
    txn.manifest.recordings.sort_by(|a, b| a.id.cmp(&b.id));
    for entry in txn.manifest.recordings.iter().filter(|entry| entry.evidence.is_none()) {
        let cause = txn.upgrade_errors.get(&entry.id);
        txn.failed.extend(cause.map(|cause| Failure::new(&entry.source, cause)));
    }
    redact(txn)?;
    drop_inference_for_other_games(txn);
    remove_outdated_decoded_frames(&txn.store, &txn.manifest)?;
    txn.tombstones.write(&mut txn.manifest);
    txn.workers.pool.install(|| duplicates::update(&mut txn.manifest, &txn.store.staging))?;
    txn.workers.pool.install(|| search::update_index(&mut txn.manifest, &txn.store.staging))?;
    index::prune(&mut txn.manifest, &txn.store.staging)?;
    let unlabelled = relabel(txn)?;

    let Transaction { store, manifest, workers, failed, .. } = txn;
    failed.extend(unlabelled);
    workers.pool.install(|| packs::update(manifest, &store.staging))?;
    if let Err(cause) = clips::update(manifest, &store.staging) {
        manifest.clips = None;
        let cause = cause.context("it has no index of clips");
        failed.push(Failure::new(store.staging.location().name(), &cause));
    }
    Ok(())
}

/// The second half of [`commit`] makes the transaction's manifest the corpus.
pub fn finish(mut txn: Transaction) -> Result<Report> {
    let Transaction { store, manifest, workers, failed, progress, .. } = &mut txn;
    failed.extend(subsets::update(manifest, &store.staging, workers, *progress)?);
    if *manifest == store.initial_manifest && store.staging.is_unused() {
        store.clean_up()?;
    } else {
        store.commit(manifest)?;
    }
    if let Err(cause) = search::remove_retired_embeddings(&store.initial_manifest, manifest) {
        progress.warn(&format!("{cause:#}"));
    }
    InferenceCache::open(store.staging.location())?.remove_outdated(manifest)?;
    warn_of_leftovers(&txn);
    warn_of_outdated_inference(&txn);
    warn_of_lost_answers(&txn);

    let Transaction { mut store, manifest, encoded_ids, relabelled_ids, mut failed, .. } = txn;
    failed.sort();
    let report = Report {
        curated: txn.unchanged + encoded_ids.len(),
        encoded: encoded_ids.len(),
        relabelled: relabelled_ids.difference(&encoded_ids).count(),
        failed,
        corpus: CorpusSummary::new(&manifest, &txn.corrections),
    };
    // Freeing large manifests takes a tenth of a small change's time, and no caller need wait for it.
    let manifests = [manifest, mem::take(&mut store.initial_manifest)];
    drop(store);
    thread::spawn(move || drop(manifests));
    Ok(report)
}

/// Applies to each recording's files the privacy rules that they do not follow yet.
fn redact(txn: &mut Transaction) -> Result<()> {
    let progress = txn.progress;
    let profiles = Profiles::new(&txn.manifest);
    let mut all_erased = HashSet::new();
    let mut all_private = HashSet::new();
    for index in 0..txn.manifest.recordings.len() {
        let rules = rules::for_entry(&txn.manifest.recordings[index], txn, &profiles);
        if rules.is_empty() {
            continue;
        }
        let Transaction { store, manifest, workers, failed, .. } = txn;
        let entry = &mut manifest.recordings[index];
        match catch_panic(|| privacy::redact_stored(entry, &rules, &store.staging, workers)) {
            Ok(Some(redacted)) => {
                if redacted.video != entry.video && rules.erased_ns.is_empty() {
                    progress.note(&format!("private text was cut or masked in {}", entry.id));
                }
                if !redacted.footage_files().eq(entry.footage_files()) {
                    store.discard_set_aside(std::slice::from_ref(entry))?;
                }
                *entry = redacted;
            }
            Ok(None) if rules.erased_ns.is_empty() => _ = all_private.insert(entry.id.clone()),
            Ok(None) => _ = all_erased.insert(entry.id.clone()),
            Err(cause) => {
                let cause = cause.context("it still has what was to be erased or masked");
                failed.push(Failure::new(&entry.source, &cause));
            }
        }
    }
    // Another profile may let such a recording in again, so it is dropped but not forgotten.
    txn.manifest.recordings.retain(|entry| !all_private.contains(&entry.id));
    let warnings = Warnings::new(progress);
    for id in &all_private {
        let warning = format!(
            "all of {id} is typing or chat, so it was left out; for a game that is played by \
             typing, set detect_typing = false in its profile"
        );
        warnings.add("private", id, warning);
    }
    if !all_erased.is_empty() {
        for entry in txn.forget_recordings(|entry| all_erased.contains(&entry.id))? {
            progress.note(&format!("no step of {} is left, so it is forgotten", entry.id));
        }
    }
    Ok(())
}

/// Decoded frames are a second copy of the pictures, and must not outlive their video.
fn remove_outdated_decoded_frames(store: &Store, manifest: &Manifest) -> Result<()> {
    let decoded = store.folder().join(DECODED_FOLDER);
    if !decoded.exists() {
        return Ok(());
    }
    let live: HashSet<&String> = manifest.files().map(|file| &file.path).collect();
    let mut videos = store.initial_manifest.recordings.iter().flat_map(|entry| &entry.video);
    if videos.any(|video| !live.contains(&video.path)) {
        remove_path(&decoded)?;
    }
    Ok(())
}

/// Warns of corrections that have no recording, and of what older versions let into the corpus.
fn warn_of_leftovers(Transaction { manifest, corrections, progress, .. }: &Transaction) {
    let warnings = Warnings::new(*progress);
    for id in corrections.recording_ids() {
        if manifest.recordings.binary_search_by(|entry| entry.id.cmp(id)).is_err() {
            let fault = format!("corrections name the recording {id}, which the corpus lacks");
            warnings.add("corrections", id, format!("{fault}; they are kept for it"));
        }
    }
    for Entry { id, origin, .. } in &manifest.recordings {
        if origin.player.is_none() && origin.tester == MODEL_TESTER {
            let remedy = format!("run `playtrace forget CORPUS --recording {id}`");
            let warning = format!("a model played {id}; unless it should train, {remedy}");
            warnings.add("model", id, warning);
        }
    }
    let logged = manifest.recordings.iter().filter(|entry| !entry.is_plain_video());
    let logged_rates: HashSet<i64> = logged.map(|entry| entry.rate.per_second()).collect();
    for Entry { id, source, rate, .. } in &manifest.recordings {
        if !logged_rates.is_empty() && !logged_rates.contains(&rate.per_second()) {
            let fault = format!("{source} has {rate} steps a second, and no logged recording has");
            let remedy = "a model needs one rate, so curate either again with the other's --rate";
            warnings.add("rate", id, format!("{fault}; {remedy}"));
        }
    }
    manifest.unsearched_warning().inspect(|warning| progress.warn(warning));
}

/// A model's answers hold only for the game that a recording was taken to show.
fn drop_inference_for_other_games(Transaction { store, manifest, .. }: &mut Transaction) {
    for old in store.initial_manifest.recordings.iter().filter(|old| old.inferred_input.is_some()) {
        if let Ok(index) = manifest.recordings.binary_search_by(|entry| entry.id.cmp(&old.id))
            && !is_same_game(old, &manifest.recordings[index])
        {
            manifest.recordings[index].set_inferred_input(None);
        }
    }
}

fn is_same_game(one: &Entry, other: &Entry) -> bool {
    one.game.to_lowercase() == other.game.to_lowercase()
}

/// A model's answers hold only for the pictures that it saw.
fn warn_of_outdated_inference(txn: &Transaction) {
    let Transaction { store, manifest, progress, encoded_ids, .. } = txn;
    let warnings = Warnings::new(*progress);
    for old in &store.initial_manifest.recordings {
        let Some(inferred) = &old.inferred_input else { continue };
        let found = manifest.recordings.binary_search_by(|entry| entry.id.cmp(&old.id));
        let Ok(new) = found.map(|index| &manifest.recordings[index]) else { continue };
        let loss = match &new.inferred_input {
            Some(_) if new.video != old.video => "the inferred input beside what was removed",
            None if new.video != old.video || encoded_ids.contains(&old.id) => "its inferred input",
            None if !is_same_game(old, new) => "its inferred input, as its game has changed",
            _ => continue,
        };
        let remedy = format!("run `playtrace label` again, with {}", inferred.model.run);
        warnings.add("inferred", &old.id, format!("{} has lost {loss}; {remedy}", old.source));
    }
}

/// An answer is stored as one step of its screen, so it goes when that step is erased or forgotten.
fn warn_of_lost_answers(Transaction { store, manifest, progress, .. }: &Transaction) {
    let mut screens = store.initial_manifest.recordings.iter().flat_map(|entry| &entry.screens);
    if !screens.any(|screen| screen.answered) {
        return;
    }
    let now = manifest.screens();
    for old in store.initial_manifest.screens().iter().filter(|old| old.screen.answered) {
        let of_game = || now.iter().filter(|new| new.game == old.game);
        let is_kept = of_game().any(|new| {
            new.screen.answered
                && (new.screen.mode, &new.screen.name) == (old.screen.mode, &old.screen.name)
        });
        let has_same_footage =
            manifest.recordings.iter().any(|new| new.evidence == old.entry.evidence);
        if !is_kept && !has_same_footage && of_game().next().is_some() {
            progress.warn(&format!(
                "the answer for the screen {} of {} went with the picture that it was given for; \
                 run `playtrace list CORPUS screens`, and answer again",
                old.screen.id, old.game
            ));
        }
    }
}

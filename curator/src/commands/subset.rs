//! `subset`: freezes a selection of steps under a name, or deletes such a subset.

use std::{collections::HashSet, path::Path};

use anyhow::{Result, bail, ensure};
use playtrace_schemas::corpus::{Entry, Manifest, Selection, Selector, Subset, flag};
use playtrace_util::progress::{Failure, Progress};
use serde::Serialize;

use crate::{
    pipeline::{Transaction, commit, finish, update_tables},
    store::Store,
    subsets,
};

const MAX_NAME_LENGTH: usize = 64;

#[derive(Debug, Serialize)]
pub struct SubsetReport {
    #[serde(flatten)]
    pub subset: Subset,
    /// The recordings whose labels could not be brought up to date first.
    pub failed: Vec<Failure>,
}

/// Applies any saved corrections, and then freezes the chosen steps. No subset has an excluded step.
pub fn freeze_subset(
    corpus: &Path,
    name: &str,
    selection: Selection,
    progress: &dyn Progress,
) -> Result<SubsetReport> {
    let mut txn = Transaction::begin(Store::open(corpus)?, None, progress)?;
    check_subset_name(name, &txn.manifest, corpus)?;
    let corpus = corpus.display();
    update_tables(&mut txn)?;
    let has_spans = selection.from.is_some() || selection.spans.is_some();
    let steps = |manifest: &Manifest| -> u64 {
        manifest.recordings.iter().map(|entry| entry.stats.steps).sum()
    };
    if has_spans && steps(&txn.manifest) != steps(&txn.store.initial_manifest) {
        bail!(
            "{corpus} has saved erasures, which renumber its steps, and no subset was made; apply \
             them with `playtrace curate --out {corpus}`, and then find the spans again"
        );
    }
    let entries = select(&txn, &selection)?;
    let staging = &txn.store.staging;
    let ids: HashSet<&str> = entries.iter().map(|entry| &*entry.id).collect();
    let mut clips = subsets::read_clips(txn.manifest.clips.as_ref(), staging)?;
    clips.retain(|clip| ids.contains(subsets::recording_of(clip)));

    // The description leaves out the spans themselves, and this machine's folders.
    let from = selection.from.as_ref().and_then(|path| path.file_name()).map(Into::into);
    let spans = selection.spans.as_ref().map(|_| Vec::new());
    let selection = Selection { from, spans, ..selection };
    let created = chrono::Utc::now().date_naive().to_string();
    let settings = txn.manifest.settings;
    let mut subset =
        Subset { name: name.into(), created, selection, settings, ..Subset::default() };
    subsets::write(&mut subset, &entries, clips, staging)?;
    txn.manifest.subsets.push(subset.clone());
    txn.manifest.subsets.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(SubsetReport { subset, failed: finish(txn)?.failed })
}

/// Deletes a subset, and with it the files that nothing else uses.
pub fn delete_subset(corpus: &Path, name: &str, progress: &dyn Progress) -> Result<SubsetReport> {
    let mut txn = Transaction::begin(Store::open(corpus)?, None, progress)?;
    let subset = txn.manifest.subset(name, corpus)?.clone();
    txn.manifest.subsets.retain(|subset| subset.name != name);
    Ok(SubsetReport { subset, failed: commit(txn)?.failed })
}

/// A name must be new, and safe to write after `CORPUS@` in a shell and in an address.
pub fn check_subset_name(name: &str, manifest: &Manifest, corpus: &Path) -> Result<()> {
    let corpus = corpus.display();
    ensure!(
        manifest.subsets.iter().all(|subset| subset.name != name),
        "{corpus} already has a subset {name}, and a subset never changes; choose another name, or \
         first run `playtrace subset {corpus} {name} --delete` if no run needs it"
    );
    let is_allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    ensure!(
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(is_allowed)
            && name.chars().count() <= MAX_NAME_LENGTH,
        "{name:?} cannot name a subset; give up to {MAX_NAME_LENGTH} letters, digits, hyphens, \
         underscores and dots, and begin with a letter or a digit"
    );
    Ok(())
}

/// Returns the entries of the chosen steps, as a subset stores them.
fn select(txn: &Transaction, selection: &Selection) -> Result<Vec<Entry>> {
    let mut selection = selection.clone();
    // Looking for excluded steps reads every table, so it is done only if there may be some.
    if txn.corrections.has_exclusions() {
        selection.skip_flags.push(flag::EXCLUDED.into());
    }
    let mut manifests = [txn.manifest.clone()];
    let mut selector = Selector::new(&selection, &manifests)?;
    let staging = &txn.store.staging;
    selector.narrow(&mut manifests[0], &txn.corrections, |file| staging.find(file))?;
    selector.finish()?;
    let [Manifest { mut recordings, .. }] = manifests;
    ensure!(!recordings.is_empty(), "the corpus is empty; add to it with `playtrace curate`");
    for entry in &mut recordings {
        // The corpus's corrections go on changing, and the subset's tables no longer follow them.
        entry.labelling.corrections.clear();
        entry.labelling.correction_files.clear();
        // The tables have the inferred input, and the model's other answers are never needed.
        entry.inferred_input.iter_mut().for_each(|inferred| inferred.file = None);
        entry.input_audit = None;
    }
    Ok(recordings)
}

//! Checks a corpus: its manifest, its corrections, its stray files, and each recording's files.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, anyhow, bail, ensure};
use playtrace_schemas::{
    corpus::{Entry, Index, Manifest, Pack, Stats, Subset},
    document::Document,
};
use playtrace_storage::{Corpus, Location};
use playtrace_util::progress::{Failure, Progress};
use rayon::prelude::*;
use serde::Serialize;

use super::tables::{self, LocalFiles};
use crate::{
    diagnostics::Warnings,
    store::{self, Journal, OUTDATED, REBUILD, Tombstones, layout, packs},
    tasks::catch_panic,
};

const MAX_ATTEMPTS: usize = 10;
const REMAKE: &str = "delete it, and run `playtrace curate --out CORPUS`, which makes it again";
const RESTORE_SUBSET: &str = "a subset needs it, so restore it from a copy, or delete the subset";

/// What was checked, and the faults that were found.
#[derive(Debug, Default, Serialize)]
pub struct VerifyReport {
    pub recordings: usize,
    pub files: usize,
    pub steps: u64,
    /// The number of recordings that have corrections which are saved and not yet applied.
    pub pending_corrections: usize,
    pub failed: Vec<Failure>,
}

/// A writer may replace files while they are checked, so faults count only if the manifest has not
/// changed meanwhile.
pub fn verify(path: &Path, progress: &dyn Progress) -> Result<VerifyReport> {
    // A subset shares most of its files with its corpus, so the whole corpus is checked.
    let Corpus { location: corpus, subset } = Corpus::open(path)?;
    let path = &*corpus.name();
    for _ in 0..MAX_ATTEMPTS {
        let manifest = corpus.manifest()?;
        subset.iter().try_for_each(|name| manifest.subset(name, path).map(drop))?;
        let report = check(path, &corpus, &manifest, progress)?;
        if report.failed.is_empty() || corpus.manifest()? == manifest {
            return Ok(report);
        }
    }
    bail!("another playtrace keeps changing {}; verify it once that has finished", path.display())
}

fn check(
    path: &Path,
    corpus: &Location,
    manifest: &Manifest,
    progress: &dyn Progress,
) -> Result<VerifyReport> {
    manifest.unsearched_warning().inspect(|warning| progress.warn(warning));
    let mut objects = BTreeMap::new();
    let names = if let Location::Remote(bucket, _) = corpus {
        objects.extend(bucket.list()?.into_iter().map(|object| (object.name.clone(), object)));
        objects.keys().cloned().collect()
    } else {
        store::file_names(corpus)?
    };
    let mut failed = check_strays(corpus, layout::strays(&names, manifest), progress)?;
    if let Err(cause) = check_manifest(manifest) {
        failed.push(Failure::new(path.join(Manifest::FILE), &cause));
    }
    let mut fail = |cause| failed.push(Failure::new(path, &cause));
    let pending_corrections = check_corrections(corpus, manifest, progress).map_err(&mut fail);

    progress.stage("verifying", 0, manifest.recordings.len() as u64);
    let check = |entry: &Entry| {
        let files = LocalFiles::fetch(corpus, &objects, entry.files());
        let episodes = catch_panic(|| tables::check(&files?, manifest, entry));
        progress.advance("");
        episodes
    };
    let results: Vec<_> = manifest.recordings.par_iter().with_max_len(1).map(check).collect();
    let are_all_sound = results.iter().all(Result::is_ok);
    let episodes: Vec<_> =
        results.into_iter().flat_map(|result| result.map_err(&mut fail)).flatten().collect();
    if let Some(clips) = &manifest.clips {
        let checked = LocalFiles::fetch(corpus, &objects, [&clips.file]).and_then(|files| {
            files.check_checksum(&clips.file)?;
            if are_all_sound {
                let count = tables::count_clips(&files, &clips.file, &episodes)?;
                let fault = format!("{} has {count} clips, not {}", clips.file.path, clips.count);
                ensure!(count == clips.count, "{fault}; curate again");
            }
            Ok(())
        });
        checked.unwrap_or_else(&mut fail);
    }
    let packs = manifest.packs.iter().flat_map(Pack::files);
    for file in packs.chain(manifest.indexes.values().flat_map(Index::files)) {
        let checked = LocalFiles::fetch(corpus, &objects, [file])
            .and_then(|files| files.check_checksum_with_remedy(file, REMAKE));
        checked.unwrap_or_else(&mut fail);
    }
    for file in manifest.subsets.iter().flat_map(Subset::files).chain(&manifest.retained) {
        let checked = LocalFiles::fetch(corpus, &objects, [file])
            .and_then(|files| files.check_checksum_with_remedy(file, RESTORE_SUBSET));
        checked.unwrap_or_else(&mut fail);
    }
    Ok(VerifyReport {
        recordings: manifest.recordings.len(),
        files: manifest.files().count(),
        steps: manifest.stats.steps,
        pending_corrections: pending_corrections.unwrap_or(0),
        failed,
    })
}

fn check_strays(
    corpus: &Location,
    strays: Vec<&String>,
    progress: &dyn Progress,
) -> Result<Vec<Failure>> {
    // The journal is read after the listing, so that it explains the files of a commit under way.
    let journal = Journal::read(corpus)?;
    let mut failed = Vec::new();
    // In a bucket, two writers may store their backups in either order, so the backup proves nothing.
    if let Location::Disk(folder) = corpus
        && journal.is_empty()
        && store::has_outdated_manifest(folder)?
    {
        failed.push(Failure::new(folder, &anyhow!("{OUTDATED}; {REBUILD}")));
    }
    let warnings = Warnings::new(progress);
    for name in strays {
        let path = corpus.name().join(name);
        if journal.lists(name) {
            let fault = "belongs to a curation that is running or was cut off";
            let warning = format!("{} {fault}; curate again to clear it", path.display());
            warnings.add("journal", name, warning);
        } else if layout::is_ours(name) {
            failed.push(Failure::new(path, &anyhow!("corpus.json does not name it; {REBUILD}")));
        } else {
            let fault = "it is not part of the corpus, yet a glob would read it";
            failed.push(Failure::new(path, &anyhow!("{fault}; move it away")));
        }
    }
    Ok(failed)
}

fn check_manifest(manifest: &Manifest) -> Result<()> {
    let entries = &manifest.recordings;
    let is_sorted = entries.is_sorted_by(|a, b| a.id < b.id);
    ensure!(is_sorted, "its recordings are repeated or out of order; {REBUILD}");
    ensure!(
        tables::are_close(&manifest.stats, &Stats::sum(entries.iter().map(|entry| &entry.stats))),
        "its totals are not those of its recordings; {REBUILD}"
    );
    ensure!(
        packs::are_current(manifest),
        "its packs do not have its recordings' tables; {REBUILD}"
    );
    let tombstones = Tombstones::read(manifest)?;
    for Entry { id, tester, .. } in entries {
        let is_forgotten = tombstones.has_tester(tester) || tombstones.has_recording(id);
        ensure!(!is_forgotten, "it has {id}, which was forgotten; run `playtrace forget` again");
    }
    Ok(())
}

/// Returns the number of recordings whose corrections wait to be applied.
fn check_corrections(
    corpus: &Location,
    manifest: &Manifest,
    progress: &dyn Progress,
) -> Result<usize> {
    let corrections = corpus.corrections()?;
    corrections.ensure_none_lost(manifest, &corpus.name())?;
    let pending = corrections.pending(manifest).count();
    if pending > 0 {
        progress.warn(&format!(
            "recordings whose corrections are saved and not yet applied: {pending}; playtrace \
             honours their exclusions already, and `playtrace curate --out {}` writes them into the \
             tables",
            corpus.name().display()
        ));
    }
    Ok(pending)
}

//! `verify`: checks every checksum and invariant of a corpus or a run, or that a recording reads
//! whole.

mod copies;
mod recording;
mod run;
mod tables;

use std::{collections::HashMap, path::Path};

use anyhow::{Result, anyhow, bail, ensure};
use playtrace_schemas::{
    corpus::{Clip, Entry, Episode, LiveFile, Manifest, Stats, read_table},
    document::Document,
    folder::{FolderKind, is_remote},
};
use playtrace_util::progress::Progress;
use rayon::prelude::*;
use serde::Serialize;

use crate::{
    Failure,
    commands::forget::Tombstones,
    guarded,
    store::{OUTDATED, REBUILD},
};
use copies::Copies;

#[derive(Debug, Default, Serialize)]
pub struct Verified {
    pub recordings: usize,
    pub files: usize,
    pub steps: u64,
    /// The number of recordings that have corrections which are saved and not yet applied.
    pub pending_corrections: usize,
    pub failed: Vec<Failure>,
}

/// Changes nothing, and takes no lock.
pub fn verify(path: &Path, progress: &dyn Progress) -> Result<Verified> {
    match if is_remote(path) { FolderKind::Corpus } else { FolderKind::detect(path)? } {
        FolderKind::Corpus | FolderKind::CorpusWithoutManifest => {
            corpus_beside_writers(path, progress)
        }
        FolderKind::Run => run::verify(path),
        _ => Ok(recording::verify_all(path, progress)),
    }
}

/// A writer replaces files while they are checked, so faults count only if the manifest has not
/// changed meanwhile.
fn corpus_beside_writers(folder: &Path, progress: &dyn Progress) -> Result<Verified> {
    const MAX_ATTEMPTS: usize = 10;
    for _ in 0..MAX_ATTEMPTS {
        let (copies, manifest) = Copies::open(folder)?;
        let verified = corpus(folder, &copies, &manifest, progress)?;
        if verified.failed.is_empty() || copies.place.manifest()? == manifest {
            return Ok(verified);
        }
    }
    bail!("another playtrace keeps changing {}; verify it once that has finished", folder.display())
}

/// Returns the number of recordings whose corrections wait to be applied.
fn check_corrections(
    copies: &Copies,
    manifest: &Manifest,
    progress: &dyn Progress,
) -> Result<usize> {
    let corrections = copies.place.corrections()?;
    let corpus = copies.place.name();
    corrections.ensure_none_lost(manifest, &corpus)?;
    let pending = corrections.pending(manifest).count();
    if pending > 0 {
        progress.warn(&format!(
            "recordings whose corrections are saved and not yet applied: {pending}; playtrace \
             honours their exclusions already, and `playtrace curate --out {}` writes them into the \
             tables",
            corpus.display()
        ));
    }
    Ok(pending)
}

fn check_strays(
    copies: &Copies,
    manifest: &Manifest,
    progress: &dyn Progress,
) -> Result<Vec<Failure>> {
    let corpus = copies.place.name();
    let mut failed = Vec::new();
    let (strays, journal) = copies.strays(manifest)?;
    if journal.is_empty() && copies.has_outdated_manifest()? {
        failed.push(Failure::new(&corpus, &anyhow!("{OUTDATED}; {REBUILD}")));
    }
    for stray in strays {
        let path = corpus.join(&stray.name);
        if journal.lists(&stray.name) {
            progress.warn(&format!(
                "{} belongs to a curation that is running or was cut off; curate again to clear it",
                path.display()
            ));
            continue;
        }
        let cause = match stray.is_ours {
            true => anyhow!("corpus.json does not name it; {REBUILD}"),
            false => {
                anyhow!("it is not part of the corpus, yet a glob would read it; move it away")
            }
        };
        failed.push(Failure::new(path, &cause));
    }
    Ok(failed)
}

fn corpus(
    folder: &Path,
    copies: &Copies,
    manifest: &Manifest,
    progress: &dyn Progress,
) -> Result<Verified> {
    manifest.unsearched_warning().inspect(|warning| progress.warn(warning));
    let mut failed = check_strays(copies, manifest, progress)?;
    failed.extend(
        totals(manifest).err().map(|cause| Failure::new(folder.join(Manifest::FILE), &cause)),
    );
    let pending_corrections = check_corrections(copies, manifest, progress)
        .map_err(|cause| failed.push(Failure::new(folder, &cause)))
        .unwrap_or(0);
    progress.stage("verifying", 0, manifest.recordings.len() as u64);
    let check = |entry: &Entry| {
        let check = |folder: &Path| guarded(|| tables::check(folder, manifest, entry));
        let episodes = copies.with(entry.files(), check);
        progress.advance("");
        episodes.map_err(|cause| Failure::new(folder, &cause))
    };
    let (mut episodes, failed_before) = (HashMap::new(), failed.len());
    for checked in manifest.recordings.par_iter().with_max_len(1).map(check).collect::<Vec<_>>() {
        match checked {
            Ok(found) => episodes
                .extend(found.into_iter().map(|episode| (episode.episode_id.clone(), episode))),
            Err(failure) => failed.push(failure),
        }
    }
    if let Some(clips) = &manifest.clips {
        let checked = copies.with([&clips.file], |folder| match failed.len() == failed_before {
            true => count_clips(folder, &clips.file, &episodes).and_then(|count| {
                ensure!(
                    count == clips.count,
                    "{} has {count} clips, not {}; curate again",
                    clips.file.path,
                    clips.count
                );
                Ok(())
            }),
            false => clips.file.verified_in(folder).map(drop),
        });
        failed.extend(checked.err().map(|cause| Failure::new(folder, &cause)));
    }
    Ok(Verified {
        recordings: manifest.recordings.len(),
        files: manifest.files().count(),
        steps: manifest.stats.steps,
        pending_corrections,
        failed,
    })
}

fn totals(manifest: &Manifest) -> Result<()> {
    let entries = &manifest.recordings;
    ensure!(
        entries.is_sorted_by(|a, b| a.id < b.id),
        "its recordings are repeated or out of order; {REBUILD}"
    );
    ensure!(
        tables::are_alike(&manifest.stats, &Stats::sum(entries.iter().map(|entry| &entry.stats))),
        "its totals are not those of its recordings; {REBUILD}"
    );
    let tombstones = Tombstones::read(manifest)?;
    if let Some(entry) = entries
        .iter()
        .find(|entry| tombstones.has_tester(&entry.tester) || tombstones.has_recording(&entry.id))
    {
        bail!("it has {}, which was forgotten; run `playtrace forget` again", entry.id);
    }
    Ok(())
}

/// Each must lie within an episode, around its anchor, and in that episode's split.
fn count_clips(folder: &Path, file: &LiveFile, episodes: &HashMap<String, Episode>) -> Result<u64> {
    let (path, mut count) = (file.verified_in(folder)?, 0);
    read_table(&path, |clip: Clip| {
        let end = u64::from(clip.start) + u64::from(clip.steps);
        let fits = |episode: &Episode| end <= episode.steps.into() && clip.split == episode.split;
        let is_sound = episodes.get(&clip.episode_id).is_some_and(fits)
            && (clip.start.into()..end).contains(&clip.anchor.into());
        ensure!(
            is_sound,
            "row {count} of {} does not fit its episode; delete that file, and curate again",
            path.display()
        );
        count += 1;
        Ok(())
    })?;
    Ok(count)
}

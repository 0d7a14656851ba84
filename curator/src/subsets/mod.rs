//! Keeps a corpus's subsets as they were frozen, whatever else a commit changes.
//!
//! A subset stores the entries of its recordings, which name the files that they had at the time.
//! When a recording gets new files, the old ones that a subset names stay in the corpus. Only what
//! is erased or forgotten leaves a subset, and [`erasure`] removes that.

mod erasure;
mod recovery;

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use playtrace_schemas::corpus::{
    Clip, Clips, Entry, FrozenRecording, LiveFile, Manifest, Subset, read_columns, read_table,
};
use playtrace_util::progress::{Failure, Progress};
use serde::Deserialize;

use crate::{
    encode::Workers,
    ids::short_hash,
    store::{AUDIO, EVIDENCE, SUBSETS, StagedTable, Staging, VIDEO, layout::FileName},
};
pub use recovery::recover;

/// A subset's table of recordings is named after the subset. Its table of clips has this suffix too.
const CLIPS_SUFFIX: &str = "-clips";

/// Removes erased and forgotten play from the subsets, and lists in the manifest the files that
/// only subsets use. Returns the recordings from which such play could not be removed.
pub fn update(
    manifest: &mut Manifest,
    staging: &Staging,
    workers: &Workers,
    progress: &dyn Progress,
) -> Result<Vec<Failure>> {
    if manifest.subsets.is_empty() {
        manifest.retained.clear();
        return Ok(Vec::new());
    }
    let in_use: HashSet<&str> =
        manifest.recordings.iter().flat_map(Entry::files).map(LiveFile::name).collect();
    let mut subsets = manifest.subsets.clone();
    let mut retired = BTreeMap::new();
    let mut failed = Vec::new();
    for subset in &mut subsets {
        let mut files = files_outside(&in_use, subset, staging)?;
        if files.iter().any(is_footage) {
            let eraser = erasure::Eraser { recordings: &manifest.recordings, staging, workers };
            let name = subset.name.clone();
            failed.extend(eraser.update(subset, progress).with_context(|| unreadable(&name))?);
            files = files_outside(&in_use, subset, staging)?;
        }
        retired.extend(files.into_iter().map(|file| (file.path.clone(), file)));
    }
    let already: HashSet<&str> = manifest.retained.iter().map(|file| &*file.path).collect();
    let retain = |file: LiveFile| match is_footage(&file) {
        true => Ok(file),
        false if already.contains(&*file.in_folder(LiveFile::RETAINED).path) => {
            Ok(file.in_folder(LiveFile::RETAINED))
        }
        false => match locate(&file, staging) {
            Some(found) => staging.relocate(&found, LiveFile::RETAINED),
            // `verify` reports the loss, which must not stop every later change to the corpus.
            None => Ok(file.in_folder(LiveFile::RETAINED)),
        },
    };
    manifest.retained = retired.into_values().map(retain).collect::<Result<_>>()?;
    manifest.subsets = subsets;
    Ok(failed)
}

/// Stages a subset's tables, and brings its description up to date with them.
pub fn write(
    subset: &mut Subset,
    entries: &[Entry],
    clips: Vec<Clip>,
    staging: &Staging,
) -> Result<()> {
    let mut recordings = StagedTable::create(staging)?;
    entries
        .iter()
        .try_for_each(|entry| recordings.push(FrozenRecording::new(&subset.name, entry)?))?;
    // A file's name keeps only ASCII letters and digits, so two subsets could otherwise share one.
    let stem = format!("{}-{}", subset.name, &short_hash(&subset.name)[..8]);
    subset.file = recordings.seal(staging, SUBSETS, &stem)?;
    subset.count(entries);

    let count = clips.len() as u64;
    let mut table = StagedTable::create(staging)?;
    clips.into_iter().try_for_each(|clip| table.push(clip))?;
    let file = table.seal(staging, SUBSETS, &format!("{stem}{CLIPS_SUFFIX}"))?;
    subset.clips = Some(Clips { file, count, digest: String::new() });
    Ok(())
}

pub fn read_clips(clips: Option<&Clips>, staging: &Staging) -> Result<Vec<Clip>> {
    let mut rows = Vec::new();
    if let Some(clips) = clips {
        read_table(&staging.find(&clips.file)?, |clip| {
            rows.push(clip);
            Ok(())
        })?;
    }
    Ok(rows)
}

/// Returns the recording that a row of the `clips` table is of.
pub fn recording_of(clip: &Clip) -> &str {
    Entry::id_from_episode(&clip.episode_id).unwrap_or_default()
}

/// Returns those of a subset's files whose names are not `in_use` by the corpus's recordings.
fn files_outside(
    in_use: &HashSet<&str>,
    subset: &Subset,
    staging: &Staging,
) -> Result<Vec<LiveFile>> {
    #[derive(Deserialize)]
    struct Row {
        files: Vec<LiveFile>,
    }
    let mut outside = Vec::new();
    let mut add = |row: Row| {
        outside.extend(row.files.into_iter().filter(|file| !in_use.contains(file.name())));
        Ok(())
    };
    let read =
        staging.find(&subset.file).and_then(|path| read_columns(&path, Some(&["files"]), &mut add));
    read.with_context(|| unreadable(&subset.name))?;
    Ok(outside)
}

fn unreadable(name: &str) -> String {
    format!(
        "the subset {name} cannot be read, and the corpus was not changed; restore its files from a \
         copy, or give it up with `playtrace subset CORPUS {name} --delete`"
    )
}

/// Whether a file is video, audio or evidence. Those stay where they are, since no glob reads them.
fn is_footage(file: &LiveFile) -> bool {
    FileName::parse(&file.path).is_some_and(|name| [VIDEO, AUDIO, EVIDENCE].contains(&name.kind))
}

/// Finds a table in any of the folders that it may have been moved to.
fn locate(file: &LiveFile, staging: &Staging) -> Option<LiveFile> {
    file.places().into_iter().find(|place| staging.has(place))
}

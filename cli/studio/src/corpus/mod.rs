//! A corpus's views. Each reads the corpus as it is now, so other commands may change it meanwhile.

pub mod apply;
mod changes;
pub mod edits;
pub mod episode;
pub mod overview;
mod placement;
pub mod prompt;
pub mod queue;
pub mod search;
pub mod status;
pub mod survey;

use std::{
    ops::Range,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    corpus::{Correction, Corrections, Entry, LiveFile, Manifest, StepTime, read_rows, sha256_of},
    document::Document,
};

use crate::{
    locked,
    places::{Kind, Place, Stamp},
};

#[derive(Default)]
pub struct State {
    manifest: Mutex<Option<(Stamp, Arc<Manifest>)>>,
    survey: survey::Survey,
    /// Held while a correction is saved, so that tabs take turns and none starts to apply.
    job: Mutex<Option<apply::Job>>,
    /// The corrections that this studio has removed, so that undo can restore them.
    removed: Mutex<Vec<Correction>>,
}

pub fn manifest(place: &Place) -> Result<Arc<Manifest>> {
    place.expect(Kind::Corpus)?;
    let (mut known, stamp) = (locked(&place.corpus.manifest), place.stamp(Manifest::FILE)?);
    let manifest = match known.take().filter(|(known, _)| *known == stamp) {
        Some((_, manifest)) => manifest,
        None => Arc::new(Manifest::read(&place.folder)?),
    };
    *known = Some((stamp, manifest.clone()));
    Ok(manifest)
}

pub fn corrections(place: &Place) -> Result<Corrections> {
    let folder = place.file(Correction::FOLDER)?;
    if folder.is_dir() {
        for entry in fs_err::read_dir(folder)? {
            place.file(entry?.path())?;
        }
    }
    Corrections::read(&place.folder)
}

/// A hash that changes whenever a step's number might come to mean another moment or picture.
fn footage_digest(Entry { video, rate, stats, .. }: &Entry) -> String {
    let video = video.as_ref().map(|file| &file.sha256);
    sha256_of(format!("{video:?} {rate} {} {}", stats.steps, stats.episodes).as_bytes())[..16]
        .into()
}

/// The times of some rows of a recording's steps table.
fn step_times(place: &Place, entry: &Entry, rows: Range<usize>) -> Result<Vec<StepTime>> {
    let path = table_of(place, &entry.steps)?;
    let mut times = Vec::new();
    read_rows(&path, Some(&StepTime::COLUMNS), Some(rows.clone()), |time| {
        times.push(time);
        Ok(())
    })?;
    ensure!(
        times.len() == rows.len(),
        "{} lacks steps; curate its recording again",
        path.display()
    );
    Ok(times)
}

fn path_of(place: &Place, file: &LiveFile) -> Result<PathBuf> {
    place.file(file.found_in(&place.folder)?)
}

/// Against its checksum, which for a video would take too long.
fn table_of(place: &Place, file: &LiveFile) -> Result<PathBuf> {
    path_of(place, file)?;
    file.verified_in(&place.folder)
}

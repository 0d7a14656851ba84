//! Saving and removing corrections. They reach the tables when they are applied.

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    corpus::{Correction, Corrections, Entry, StepTime, read_rows, sha256_of},
    folder::WriteLock,
};
use serde::Deserialize;

use super::{
    apply::Job,
    corrections,
    episode::{Located, locate},
    table_of,
};
use crate::{
    Conflict,
    episode::{Change, Edits, Placed, Span},
    locked,
    places::Place,
};

const CHANGED: Conflict = Conflict(
    "Another tab or program has changed this recording's corrections, which are shown now. \
     Nothing was saved; repeat the edit if it is still right.",
);
const CURATED: Conflict =
    Conflict("This recording has been curated again. Nothing was saved; reload the page.");

#[derive(Deserialize)]
pub struct Edit {
    id: String,
    revision: String,
    span: Span,
    #[serde(flatten)]
    change: Change,
}

#[derive(Deserialize)]
pub struct Removal {
    id: String,
    revision: String,
    number: usize,
}

pub fn of_episode(place: &Place, id: &str) -> Result<Edits> {
    of(place, &locate(place, id)?)
}

pub fn of(place: &Place, located: &Located) -> Result<Edits> {
    let (all, entry) = (corrections(place)?, &located.entry);
    let stored = all.of(&entry.id);
    let step_times = if stored.is_empty() { Vec::new() } else { step_times(place, located)? };
    let placed = |(number, correction): (usize, &Correction)| {
        let Correction { start_ns, end_ns, mode, exclude, task, .. } = correction.clone();
        // An exclusion also holds for the step that it starts within.
        let lead_ns = if exclude == Some(true) { entry.rate.start_ns(1) - 1 } else { 0 };
        let span = [start_ns.saturating_sub(lead_ns), end_ns]
            .map(|edge_ns| step_times.partition_point(|step| step.t_ns < edge_ns));
        (span[0] < span[1]).then_some(Placed {
            number,
            span,
            change: Change { mode, exclude, task },
        })
    };
    Ok(Edits {
        revision: format!("{}.{}", footage_digest(entry), all.digest_of(&entry.id)),
        corrections: stored.iter().enumerate().filter_map(placed).collect(),
    })
}

pub fn add(place: &Place, Edit { id, revision, span, change }: Edit) -> Result<Edits> {
    let Change { mode, exclude, task } = change;
    ensure!(
        mode.is_some() || exclude.is_some() || task.is_some(),
        "give a mode, or exclude, or a task"
    );
    changing(place, &id, &revision, |located| {
        let (entry, steps) = (&located.entry, located.row.within(span)?);
        let unchanged =
            Correction::of_steps(&entry.id, &step_times(place, located)?, entry.rate, steps);
        Correction { mode, exclude, task, ..unchanged }.append(&place.folder)
    })
}

pub fn remove(place: &Place, Removal { id, revision, number }: &Removal) -> Result<Edits> {
    changing(place, id, revision, |located| {
        Corrections::remove(&place.folder, &located.entry.id, *number)
    })
}

fn changing(
    place: &Place,
    id: &str,
    revision: &str,
    change: impl FnOnce(&Located) -> Result<()>,
) -> Result<Edits> {
    let job = locked(&place.corpus.job);
    ensure!(
        !matches!(*job, Some(Job::Running { .. })),
        "Nothing was saved, as corrections are being applied; repeat the edit when that has ended."
    );
    let _lock = WriteLock::try_take(&place.folder)?.with_context(|| {
        let folder = place.folder.display();
        format!("Nothing was saved, as another playtrace is writing to {folder}; wait for it.")
    })?;
    let located = locate(place, id)?;
    let seen = revision.strip_prefix(&(footage_digest(&located.entry) + ".")).context(CURATED)?;
    ensure!(seen == corrections(place)?.digest_of(&located.entry.id), CHANGED);
    change(&located).context("nothing was saved")?;
    of(place, &located)
}

/// It changes whenever a step's number might come to mean another moment.
fn footage_digest(Entry { video, rate, stats, .. }: &Entry) -> String {
    let video = video.as_ref().map(|file| &file.sha256);
    sha256_of(format!("{video:?} {rate} {} {}", stats.steps, stats.episodes).as_bytes())[..16]
        .into()
}

fn step_times(place: &Place, Located { entry, rows, .. }: &Located) -> Result<Vec<StepTime>> {
    let (path, mut step_times) = (table_of(place, &entry.steps)?, Vec::new());
    read_rows(&path, Some(&StepTime::COLUMNS), Some(rows.clone()), |time| {
        step_times.push(time);
        Ok(())
    })?;
    ensure!(
        step_times.len() == rows.len(),
        "{} lacks steps; curate its recording again",
        path.display()
    );
    Ok(step_times)
}

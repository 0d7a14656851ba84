//! Saving, removing and restoring corrections. They reach the tables when they are applied.

use anyhow::{Context, Result, ensure};
use playtrace_schemas::corpus::{Correction, Corrections};
use playtrace_util::WriteLock;
use serde::{Deserialize, Serialize};

use super::{
    apply::Job,
    corrections,
    episode::{Located, locate},
    footage_digest, manifest, placement, step_times,
};
use crate::{
    Conflict,
    episode::{Change, Edits, Span},
    locked,
    places::Place,
};

const CHANGED: Conflict = Conflict(
    "Another tab or program has changed this recording's corrections, which are shown now. \
     Nothing was saved; repeat the edit if it is still right.",
);
const CURATED: Conflict =
    Conflict("This recording has been curated again. Nothing was saved; reload the page.");
const ERASURE_IS_FINAL: &str = "an erasure cannot be taken back";

#[derive(Deserialize)]
pub struct EditRequest {
    id: String,
    revision: String,
    operation: Operation,
}

/// A `number` is a position among the recording's corrections.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Operation {
    Add {
        span: Span,
        change: Change,
    },
    Remove {
        number: usize,
    },
    /// `removal` is an index into the corrections that this studio has removed.
    Restore {
        number: usize,
        removal: usize,
    },
}

#[derive(Serialize)]
pub struct Saved {
    edits: Edits,
    /// The operation that undoes this one.
    inverse: Operation,
}

pub fn of_episode(place: &Place, id: &str) -> Result<Edits> {
    read(place, &locate(place, id)?)
}

pub fn read(place: &Place, Located { entry, rows, .. }: &Located) -> Result<Edits> {
    let all = corrections(place)?;
    let stored = all.for_recording(&entry.id);
    let steps =
        if stored.is_empty() { Vec::new() } else { step_times(place, entry, rows.clone())? };
    Ok(Edits {
        revision: format!("{}.{}", footage_digest(entry), all.digest_of(&entry.id)),
        corrections: placement::place_all(stored, &steps, entry.rate),
        task: placement::main_task(stored, &steps).unwrap_or(&entry.task).into(),
    })
}

pub fn save(place: &Place, EditRequest { id, revision, operation }: EditRequest) -> Result<Saved> {
    let job = locked(&place.corpus.job);
    ensure!(
        !matches!(*job, Some(Job::Running { .. })),
        "Nothing was saved, as corrections are being applied; repeat the edit when that has ended."
    );
    let _lock = WriteLock::try_take(&place.folder)?.with_context(|| {
        let folder = place.folder.display();
        format!("Nothing was saved, as another playtrace is writing to {folder}; wait for it.")
    })?;
    let located = locate(place, &id)?;
    let all = corrections(place)?;
    // A new file could take the name of a lost one, and the loss would never be noticed.
    all.ensure_none_lost(&*manifest(place)?, &place.folder).context("Nothing was saved")?;
    let seen = revision.strip_prefix(&(footage_digest(&located.entry) + ".")).context(CURATED)?;
    ensure!(seen == all.digest_of(&located.entry.id), CHANGED);

    let target = Target { place, located: &located, stored: all.for_recording(&located.entry.id) };
    let inverse = match operation {
        Operation::Add { span, change } => target.add(span, change),
        Operation::Remove { number } => target.remove(number),
        Operation::Restore { number, removal } => target.restore(number, removal),
    };
    Ok(Saved { inverse: inverse.context("Nothing was saved")?, edits: read(place, &located)? })
}

/// The episode that is edited, in a locked corpus. Each method returns its own inverse.
struct Target<'a> {
    place: &'a Place,
    located: &'a Located,
    /// The corrections of the episode's recording.
    stored: &'a [Correction],
}

impl Target<'_> {
    fn add(&self, span: Span, Change { mode, exclude, task }: Change) -> Result<Operation> {
        ensure!(
            mode.is_some() || exclude.is_some() || task.is_some(),
            "give a mode, an exclusion or a task"
        );
        let task = task.map(|task| task.trim().to_owned());
        ensure!(
            task.as_ref().is_none_or(|task| task.chars().any(char::is_alphanumeric)),
            "the task is blank; write what the player is doing"
        );
        let Located { entry, row, rows, .. } = self.located;
        let steps = step_times(self.place, entry, rows.clone())?;
        let unchanged = Correction::for_steps(&entry.id, &steps, entry.rate, row.within(span)?);
        let overlaps_erasure = self.stored.iter().any(|stored| {
            stored.erase && stored.start_ns < unchanged.end_ns && unchanged.start_ns < stored.end_ns
        });
        ensure!(
            !(overlaps_erasure && exclude == Some(false)),
            "some of these steps are being erased, and {ERASURE_IS_FINAL}"
        );
        Correction { mode, exclude, task, ..unchanged }.append(&self.place.folder)?;
        Ok(Operation::Remove { number: self.stored.len() })
    }

    fn remove(&self, number: usize) -> Result<Operation> {
        let correction = self.stored.get(number).context(CHANGED)?;
        ensure!(!correction.erase, ERASURE_IS_FINAL);
        Corrections::remove(&self.place.folder, &correction.recording_id, number)?;
        let mut removed = locked(&self.place.corpus.removed);
        removed.push(correction.clone());
        Ok(Operation::Restore { number, removal: removed.len() - 1 })
    }

    /// The correction goes back to its old position, since a later correction overrides it.
    fn restore(&self, number: usize, removal: usize) -> Result<Operation> {
        let recording_id = &self.located.entry.id;
        let correction = locked(&self.place.corpus.removed).get(removal).cloned();
        let correction = correction
            .filter(|it| it.recording_id == *recording_id && number <= self.stored.len())
            .context(CHANGED)?;
        let mut restored = self.stored.to_vec();
        restored.insert(number, correction);
        // Repeating the last line makes room, and changes no label if the studio is then killed.
        restored[self.stored.len()].append(&self.place.folder)?;
        let mut restored = restored.into_iter();
        Corrections::rewrite(&self.place.folder, |line| {
            if line.recording_id == *recording_id
                && let Some(next) = restored.next()
            {
                *line = next;
            }
            true
        })?;
        Ok(Operation::Remove { number })
    }
}

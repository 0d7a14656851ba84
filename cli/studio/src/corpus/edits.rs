//! Saves, removes and restores corrections. They reach the tables when they are applied.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    Mode,
    corpus::{Correction, Corrections},
};
use playtrace_util::WriteLock;
use serde::{Deserialize, Serialize};

use super::{
    placement,
    reader::{StoredEpisode, footage_digest, revision},
    state::{ApplyJob, Corpus},
};
use crate::{
    folder::{Conflict, lock},
    player::episode::{Change, Edits, Span},
};

const STALE_EDIT: Conflict = Conflict(
    "Another tab or program has changed this recording's corrections, which are shown now. \
     Nothing was saved; repeat the edit if it is still right.",
);
const FOOTAGE_CHANGED: Conflict =
    Conflict("This recording has been curated again. Nothing was saved; reload the page.");
const SCREENS_CHANGED: Conflict =
    Conflict("This game's screens have been grouped again, and are shown now. Nothing was saved.");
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
    /// The request's episode must be the one that has the screen's example.
    Answer {
        screen: String,
        mode: Mode,
        name: Option<String>,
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

#[derive(Deserialize)]
pub struct EpisodeIds {
    ids: Vec<String>,
}

#[derive(Serialize)]
pub struct EditResponse {
    edits: Edits,
    /// The operation that undoes this one.
    inverse: Operation,
}

pub fn list(corpus: &Corpus, id: &str) -> Result<Edits> {
    read(corpus, &corpus.reader.find_episode(id)?)
}

/// Returns the edits of several episodes, by their ids.
pub fn list_all(
    corpus: &Corpus,
    EpisodeIds { ids }: EpisodeIds,
) -> Result<BTreeMap<String, Edits>> {
    let all = corpus.reader.corrections()?;
    let edits =
        |id: String| Ok((id.clone(), among(&all, corpus, &corpus.reader.find_episode(&id)?)?));
    ids.into_iter().map(edits).collect()
}

pub fn read(corpus: &Corpus, episode: &StoredEpisode) -> Result<Edits> {
    among(&corpus.reader.corrections()?, corpus, episode)
}

fn among(all: &Corrections, corpus: &Corpus, episode: &StoredEpisode) -> Result<Edits> {
    let StoredEpisode { entry, row, rows } = episode;
    let stored = all.for_recording(&entry.id);
    let steps = if stored.is_empty() {
        Vec::new()
    } else {
        corpus.reader.step_times(entry, rows.clone())?
    };
    // The row's task may be that of a correction which has been removed since. In a subset, it holds.
    let own_task = if corpus.reader.subset_name().is_some() { &row.task } else { &entry.task };
    Ok(Edits {
        revision: revision(entry, all),
        corrections: placement::place(stored, &steps, entry.rate),
        task: placement::main_task(stored, &steps).unwrap_or(own_task).into(),
    })
}

pub fn save(corpus: &Corpus, request: EditRequest) -> Result<EditResponse> {
    corpus.reader.ensure_writable()?;
    let job = lock(&corpus.job);
    ensure!(
        !matches!(*job, Some(ApplyJob::Running { .. })),
        "Nothing was saved, as corrections are being applied; repeat the edit when that has ended."
    );
    let path = &corpus.reader.folder.path;
    let _write_lock = WriteLock::try_take(path)?.with_context(|| {
        let path = path.display();
        format!("Nothing was saved, as another playtrace is writing to {path}; wait for it.")
    })?;
    let episode = &corpus.reader.find_episode(&request.id)?;
    let all = corpus.reader.corrections()?;
    // A new file could take the name of a lost one, and the loss would never be noticed.
    all.ensure_none_lost(&*corpus.reader.manifest()?, path).context("Nothing was saved")?;
    let seen = request.revision.strip_prefix(&(footage_digest(&episode.entry) + "."));
    ensure!(seen.context(FOOTAGE_CHANGED)? == all.digest_of(&episode.entry.id), STALE_EDIT);

    let editor = Editor { corpus, path, episode, stored: all.for_recording(&episode.entry.id) };
    let inverse = match request.operation {
        Operation::Add { span, change } => editor.add(span, change),
        Operation::Answer { screen, mode, name } => editor.answer(&screen, mode, name),
        Operation::Remove { number } => editor.remove(number),
        Operation::Restore { number, removal } => editor.restore(number, removal),
    };
    // A conflict's own message already says that nothing was saved.
    let inverse = inverse.map_err(|cause| match cause.is::<Conflict>() {
        true => cause,
        false => cause.context("Nothing was saved"),
    })?;
    Ok(EditResponse { inverse, edits: read(corpus, episode)? })
}

/// Edits one episode of a locked corpus. Each method returns the operation that undoes it.
struct Editor<'a> {
    corpus: &'a Corpus,
    path: &'a Path,
    episode: &'a StoredEpisode,
    /// The corrections of the episode's recording.
    stored: &'a [Correction],
}

impl Editor<'_> {
    fn add(&self, span: Span, Change { mode, exclude, task, note }: Change) -> Result<Operation> {
        let has_change = mode.is_some() || exclude.is_some() || task.is_some() || note.is_some();
        ensure!(has_change, "the edit is empty; give a mode, an exclusion, a task or a note");
        let task = task.map(|task| task.trim().to_owned());
        let note = note.map(|note| note.trim().to_owned());
        let is_blank = task.as_ref().is_some_and(|task| !task.chars().any(char::is_alphanumeric));
        ensure!(!is_blank, "the task is blank; write what the player is doing");
        let StoredEpisode { entry, row, rows, .. } = self.episode;
        let steps = self.corpus.reader.step_times(entry, rows.clone())?;
        let base = Correction::for_steps(&entry.id, &steps, entry.rate, row.check_span(span)?);
        let overlaps_erasure = self.stored.iter().any(|stored| {
            stored.erase && stored.start_ns < base.end_ns && base.start_ns < stored.end_ns
        });
        ensure!(
            !(overlaps_erasure && exclude == Some(false)),
            "some of these steps are being erased, and {ERASURE_IS_FINAL}"
        );
        Correction { mode, exclude, task, note, ..base }.append(self.path)?;
        Ok(Operation::Remove { number: self.stored.len() })
    }

    fn answer(&self, id: &str, mode: Mode, name: Option<String>) -> Result<Operation> {
        let manifest = self.corpus.reader.manifest()?;
        let screens = manifest.screens();
        let summary = screens
            .iter()
            .find(|summary| summary.screen.id == id && summary.entry.id == self.episode.entry.id);
        summary.context(SCREENS_CHANGED)?.answer(mode, name).append(self.path)?;
        Ok(Operation::Remove { number: self.stored.len() })
    }

    fn remove(&self, number: usize) -> Result<Operation> {
        let correction = self.stored.get(number).context(STALE_EDIT)?;
        ensure!(!correction.erase, ERASURE_IS_FINAL);
        Corrections::remove(self.path, &correction.recording_id, number)?;
        let mut removed = lock(&self.corpus.removed);
        removed.push(correction.clone());
        Ok(Operation::Restore { number, removal: removed.len() - 1 })
    }

    /// The correction goes back to its old position, since a later correction overrides it.
    fn restore(&self, number: usize, removal: usize) -> Result<Operation> {
        let recording_id = &self.episode.entry.id;
        let correction = lock(&self.corpus.removed).get(removal).cloned();
        let correction = correction
            .filter(|old| old.recording_id == *recording_id && number <= self.stored.len())
            .context(STALE_EDIT)?;
        let mut restored = self.stored.to_vec();
        restored.insert(number, correction);
        // Repeating the last line makes room, and changes no label if the studio is then killed.
        restored[self.stored.len()].append(self.path)?;
        let mut restored = restored.into_iter();
        Corrections::rewrite(self.path, |line| {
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

//! Lists what applying corrections changed in a corpus's tables: modes, exclusions and tasks.
//!
//! A commit deletes the tables that it replaces, so a [`Snapshot`] reads the old labels first.
//! `correct` and the studio's Apply page both show the resulting [`Changes`].

mod annotations;
mod modes;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    ops::{Deref, Range},
    path::Path,
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    Mode,
    corpus::{Correction, Corrections, Entry, LiveFile, Manifest},
};
use rayon::prelude::*;
use serde::Serialize;

use annotations::Annotations;
pub use annotations::task_at;
use modes::Modes;

const MAX_LISTED_PER_KIND: usize = 60;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Changes {
    /// A kind of change that did not occur is absent.
    pub totals: BTreeMap<ChangeKind, ChangeTotal>,
    /// The longest spans of each kind, with the longest first.
    pub spans: Vec<ChangedSpan>,
    pub erased_steps: u64,
    /// Each of these sentences names changes that could not be listed.
    pub unlisted: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct ChangeTotal {
    pub spans: usize,
    pub steps: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChangedSpan {
    pub recording_id: String,
    pub episode_id: String,
    /// The first step of the span.
    pub step: usize,
    pub steps: usize,
    pub kind: ChangeKind,
    /// A change of mode has the old mode in `from`, and the new one in `to`.
    pub from: Option<Mode>,
    pub to: Option<Mode>,
    pub task: Option<String>,
}

/// The first four kinds are changes of mode, named by their cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// A correction covers the steps.
    Correction,
    /// The steps show a screen that has been answered.
    ScreenAnswer,
    /// Nobody gave the steps' mode, and the labeller now infers another.
    Inferred,
    /// The correction or answer that gave the old mode has been removed.
    Undo,
    Excluded,
    Included,
    TaskAdded,
    TaskRemoved,
    /// A saved task that is in no table, because its steps are flagged and so make no clip.
    TaskUnused,
}

/// The labels of the recordings that a corpus's pending corrections can change.
pub struct Snapshot {
    old: HashMap<String, OldRecording>,
}

struct OldRecording {
    entry: Entry,
    modes: Option<Modes>,
    /// These are read only if its own corrections are pending, as nothing else changes them.
    annotations: Option<Annotations>,
}

impl Snapshot {
    /// Reads the recordings whose corrections are pending. If those corrections can change modes,
    /// it also reads the modes of their games' other recordings. `find` fetches a file.
    pub fn take<P: Deref<Target = Path>>(
        manifest: &Manifest,
        corrections: &Corrections,
        find: impl Fn(&LiveFile) -> Result<P> + Sync,
    ) -> Self {
        // An unreadable table is no error here, because the curation may replace it.
        let read_modes = |entry: &Entry| Modes::read(&find(&entry.steps).ok()?).ok();
        let read_if_pending = |entry: &Entry| {
            let is_pending = !corrections.are_applied_to(entry);
            OldRecording {
                entry: entry.clone(),
                modes: is_pending.then(|| read_modes(entry)).flatten(),
                annotations: is_pending.then(|| Annotations::read(entry, &find).ok()).flatten(),
            }
        };
        let mut all: Vec<_> = manifest.recordings.par_iter().map(read_if_pending).collect();

        let can_relabel_game = |OldRecording { entry, modes, .. }: &&OldRecording| {
            let teaches = |line: &Correction| line.mode.is_some() || line.erase;
            modes.as_ref().is_some_and(|modes| {
                modes.has_given_modes() || corrections.for_recording(&entry.id).iter().any(teaches)
            })
        };
        let game = |old: &OldRecording| old.entry.game.to_lowercase();
        let games: HashSet<String> = all.iter().filter(can_relabel_game).map(game).collect();
        all.par_iter_mut()
            .filter(|old| old.modes.is_none() && games.contains(&game(old)))
            .for_each(|old| old.modes = read_modes(&old.entry));
        Self { old: all.into_iter().map(|old| (old.entry.id.clone(), old)).collect() }
    }

    /// Reads those recordings of the `old` manifest whose corrections are pending, or whose steps
    /// the `new` manifest replaces. The old files must still be there.
    pub fn of_changed<P: Deref<Target = Path>>(
        old: &Manifest,
        new: &Manifest,
        corrections: &Corrections,
        find: impl Fn(&LiveFile) -> Result<P> + Sync,
    ) -> Self {
        let kept: HashSet<&str> = new.recordings.iter().map(|entry| entry.steps.name()).collect();
        let read = |entry: &Entry| {
            let is_pending = !corrections.are_applied_to(entry);
            (is_pending || !kept.contains(entry.steps.name())).then(|| OldRecording {
                entry: entry.clone(),
                modes: find(&entry.steps).and_then(|table| Modes::read(&table)).ok(),
                annotations: is_pending.then(|| Annotations::read(entry, &find).ok()).flatten(),
            })
        };
        let changed = old.recordings.par_iter().filter_map(read);
        Self { old: changed.map(|old| (old.entry.id.clone(), old)).collect() }
    }

    /// Compares the snapshot with the corpus after the commit. It reads a table only if its
    /// checksum has changed, or if its recording's corrections were pending.
    pub fn changes<P: Deref<Target = Path>>(
        &self,
        manifest: &Manifest,
        corrections: &Corrections,
        find: impl Fn(&LiveFile) -> Result<P> + Sync,
    ) -> Changes {
        let mut changes = Changes::default();
        let steps_before = self.old.values().map(|old| old.entry.stats.steps).sum::<u64>();
        let mut steps_after = 0;
        let mut unread = 0;
        for entry in &manifest.recordings {
            let id = &entry.id;
            let Some(old) = self.old.get(id) else { continue };
            steps_after += entry.stats.steps;
            unread +=
                usize::from(old.modes.is_none() && old.entry.steps.sha256 != entry.steps.sha256);
            match old.compare(entry, corrections.for_recording(id), &find) {
                Ok(spans) => changes.spans.extend(spans),
                Err(cause) => {
                    changes.unlisted.push(format!("The changes to {id} are not listed: {cause:#}."))
                }
            }
        }
        if unread > 0 {
            changes.unlisted.push(format!(
                "The tables of {unread} of the recordings were out of date for another reason, and \
                 were made again. Their changes are not listed."
            ));
        }
        changes.erased_steps = steps_before.saturating_sub(steps_after);
        changes.spans.sort_by_key(|span| Reverse(span.steps));
        changes.spans.retain(|span| {
            let total = changes.totals.entry(span.kind).or_default();
            total.spans += 1;
            total.steps += span.steps;
            total.spans <= MAX_LISTED_PER_KIND
        });
        changes
    }
}

impl OldRecording {
    /// Fails if steps have been erased or renumbered, since they then cannot be paired.
    fn compare<P: Deref<Target = Path>>(
        &self,
        entry: &Entry,
        corrections: &[Correction],
        find: &impl Fn(&LiveFile) -> Result<P>,
    ) -> Result<Vec<ChangedSpan>> {
        let numbering = |Entry { rate, stats, .. }: &Entry| (*rate, stats.steps, stats.episodes);
        ensure!(
            numbering(entry) == numbering(&self.entry),
            "some of its steps were erased or moved"
        );
        let mut log = ChangeLog { entry, spans: Vec::new() };
        if let Some(old) =
            self.modes.as_ref().filter(|_| self.entry.steps.sha256 != entry.steps.sha256)
        {
            old.compare(&Modes::read(&find(&entry.steps)?)?, &mut log);
        }
        if let Some(old) = &self.annotations {
            old.compare(&Annotations::read(entry, find)?, corrections, &mut log);
        }
        Ok(log.spans)
    }
}

/// Collects the changes to one recording.
struct ChangeLog<'a> {
    entry: &'a Entry,
    spans: Vec<ChangedSpan>,
}

impl ChangeLog<'_> {
    fn span(&self, episode_id: String, steps: Range<usize>, kind: ChangeKind) -> ChangedSpan {
        ChangedSpan {
            recording_id: self.entry.id.clone(),
            episode_id,
            step: steps.start,
            steps: steps.len(),
            kind,
            from: None,
            to: None,
            task: None,
        }
    }

    /// Joins the span to the last one if it continues that.
    fn push(&mut self, span: ChangedSpan) {
        let continues = |last: &&mut ChangedSpan| {
            (&last.episode_id, last.step + last.steps) == (&span.episode_id, span.step)
                && (last.kind, last.from, last.to) == (span.kind, span.from, span.to)
                && last.task == span.task
        };
        match self.spans.last_mut().filter(continues) {
            Some(last) => last.steps += span.steps,
            None => self.spans.push(span),
        }
    }
}

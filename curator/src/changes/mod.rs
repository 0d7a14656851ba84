//! Lists what applying corrections changed in a corpus's tables: modes, exclusions and tasks.
//!
//! A commit deletes the tables that it replaces, so the [`Changes`] are listed just before it.
//! `correct` and the studio's Apply page both show them.

mod annotations;
mod modes;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    ops::{Deref, Range},
    path::Path,
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    Mode,
    corpus::{Corrections, Entry, LiveFile, Manifest},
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
}

impl Changes {
    /// Compares the recordings whose corrections were pending in the `old` manifest, or whose steps
    /// the `new` one replaces. `find` fetches a file of either.
    pub(crate) fn between<P: Deref<Target = Path>>(
        old: &Manifest,
        new: &Manifest,
        corrections: &Corrections,
        find: impl Fn(&LiveFile) -> Result<P> + Sync,
    ) -> Self {
        let by_id: HashMap<&str, &Entry> =
            new.recordings.iter().map(|own| (&*own.id, own)).collect();
        let compare = |old: &Entry| {
            let new = *by_id.get(&*old.id)?;
            let was_pending = !corrections.are_applied_to(old);
            (was_pending || old.steps.sha256 != new.steps.sha256)
                .then(|| (new, compare_recording(old, new, was_pending, &find)))
        };
        let mut changes = Self::default();
        for (entry, result) in old.recordings.par_iter().filter_map(compare).collect::<Vec<_>>() {
            let unlisted =
                |cause| format!("The changes to {} are not listed: {cause:#}.", entry.id);
            match result {
                Ok(spans) => changes.spans.extend(spans),
                Err(cause) => changes.unlisted.push(unlisted(cause)),
            }
        }
        let steps = |manifest: &Manifest| -> u64 {
            manifest.recordings.iter().map(|entry| entry.stats.steps).sum()
        };
        changes.erased_steps = steps(old).saturating_sub(steps(new));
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

/// Fails if steps have been erased or renumbered, since they then cannot be paired. Only pending
/// corrections change exclusions and tasks.
fn compare_recording<P: Deref<Target = Path>>(
    old: &Entry,
    new: &Entry,
    was_pending: bool,
    find: &impl Fn(&LiveFile) -> Result<P>,
) -> Result<Vec<ChangedSpan>> {
    let numbering = |Entry { rate, stats, .. }: &Entry| (*rate, stats.steps, stats.episodes);
    ensure!(numbering(new) == numbering(old), "some of its steps were erased or moved");
    let mut log = ChangeLog { entry: new, spans: Vec::new() };
    if old.steps.sha256 != new.steps.sha256 {
        let modes = |entry: &Entry| Modes::read(&find(&entry.steps)?);
        modes(old)?.compare(&modes(new)?, &mut log);
    }
    if was_pending {
        let annotations = |entry| Annotations::read(entry, find);
        annotations(old)?.compare(&annotations(new)?, &mut log);
    }
    Ok(log.spans)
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

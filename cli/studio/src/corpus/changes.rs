//! Lists what a curation changed in a recording's tables: its modes, exclusions and tasks.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Clip, Correction, Entry, flag, read_columns, read_table},
};
use serde::{Deserialize, Serialize};

use super::{
    placement,
    reader::{Reader, footage_digest},
    summary::{Summaries, Summary},
};
use crate::player::episode::Span;

const MAX_LISTED_PER_KIND: usize = 60;
/// The `event` of a clip that a correction's task makes.
const TASK_EVENT: &str = "task";

#[derive(Clone, Serialize)]
pub struct ChangeReport {
    relabelled: usize,
    faults: Vec<String>,
    /// A kind of change that did not occur is absent.
    totals: BTreeMap<ChangeKind, Total>,
    changes: Vec<ChangedSpan>,
}

#[derive(Clone, Default, Serialize)]
struct Total {
    spans: usize,
    steps: usize,
}

impl ChangeReport {
    /// Counts all the changes, and keeps the longest of each kind.
    pub fn new(relabelled: usize, faults: Vec<String>, mut changes: Vec<ChangedSpan>) -> Self {
        let length = |change: &ChangedSpan| change.span[1] - change.span[0];
        changes.sort_by_key(|change| (change.kind, Reverse(length(change))));
        let mut totals = BTreeMap::<_, Total>::new();
        changes.retain(|change| {
            let total = totals.entry(change.kind).or_default();
            total.spans += 1;
            total.steps += length(change);
            total.spans <= MAX_LISTED_PER_KIND
        });
        Self { relabelled, faults, totals, changes }
    }
}

#[derive(Clone, Serialize)]
pub struct ChangedSpan {
    episode_id: String,
    footage: String,
    span: Span,
    rate: Rate,
    kind: ChangeKind,
    /// A change of mode has the old mode and the new one here.
    modes: Option<[Option<Mode>; 2]>,
    task: Option<String>,
}

/// The first three kinds are changes of mode, named by their cause.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum ChangeKind {
    Classifier,
    Correction,
    Undo,
    Excluded,
    Included,
    TaskAdded,
    TaskRemoved,
    /// A saved task that is in no table, because its steps are flagged and so make no clip.
    TaskUnused,
}

/// A recording's labels, read before curation replaces its tables.
pub struct Snapshot {
    footage: String,
    modes: Option<Arc<Summary>>,
    /// These are read only if its corrections wait to be applied, as nothing else changes them.
    annotations: Option<Annotations>,
}

struct Annotations {
    steps: Vec<AnnotatedStep>,
    tasks: BTreeSet<TaskSpan>,
}

struct AnnotatedStep {
    episode: u64,
    step: usize,
    t_ns: i64,
    is_excluded: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TaskSpan {
    episode_id: String,
    span: Span,
    task: String,
}

impl Snapshot {
    pub fn take(summaries: &Summaries, entry: &Entry, is_pending: bool) -> Self {
        // An unreadable table is no error here, because the curation may replace it.
        let annotations = is_pending.then(|| Annotations::read(&summaries.reader, entry).ok());
        let footage = footage_digest(entry);
        Self { footage, modes: summaries.get(entry), annotations: annotations.flatten() }
    }

    /// Fails if steps have been erased or renumbered, since they then cannot be paired.
    pub fn changes(
        &self,
        summaries: &Summaries,
        entry: &Entry,
        corrections: &[Correction],
    ) -> Result<Vec<ChangedSpan>> {
        ensure!(footage_digest(entry) == self.footage, "some of its steps were erased or moved");
        let mut log = ChangeLog { entry, footage: &self.footage, corrections, changes: Vec::new() };
        if let (Some(old), Some(new)) = (&self.modes, summaries.get(entry)) {
            log.compare_modes(&summaries.reader, old, &new)?;
        }
        if let Some(old) = &self.annotations {
            let new = Annotations::read(&summaries.reader, entry)?;
            log.compare_exclusions(old, &new);
            log.compare_tasks(old, &new);
            log.find_unused_tasks(&new);
        }
        Ok(log.changes)
    }
}

impl Annotations {
    fn read(reader: &Reader, entry: &Entry) -> Result<Self> {
        #[derive(Deserialize)]
        struct Columns {
            step: usize,
            t_ns: i64,
            flags: Vec<String>,
        }
        let mut steps = Vec::<AnnotatedStep>::new();
        let table = reader.verified_path(&entry.steps)?;
        read_columns(&table, Some(&["step", "t_ns", "flags"]), |Columns { step, t_ns, flags }| {
            let episode = steps.last().map_or(0, |last| last.episode + u64::from(step == 0));
            let is_excluded = flags.iter().any(|name| name == flag::EXCLUDED);
            steps.push(AnnotatedStep { episode, step, t_ns, is_excluded });
            Ok(())
        })?;

        let mut tasks = BTreeSet::new();
        for row in reader.episodes(entry)?.into_iter().filter(|row| row.task != entry.task) {
            let span = [0, row.steps];
            tasks.insert(TaskSpan { episode_id: row.episode_id, span, task: row.task });
        }
        if let Some(events) = &entry.events {
            read_table(&reader.verified_path(events)?, |clip: Clip| {
                if clip.event == TASK_EVENT {
                    let span = [clip.start, clip.start + clip.steps].map(|step| step as usize);
                    tasks.insert(TaskSpan { episode_id: clip.episode_id, span, task: clip.task });
                }
                Ok(())
            })?;
        }
        Ok(Self { steps, tasks })
    }
}

struct ChangeLog<'a> {
    entry: &'a Entry,
    footage: &'a str,
    corrections: &'a [Correction],
    changes: Vec<ChangedSpan>,
}

impl ChangeLog<'_> {
    fn change(&self, episode_id: String, span: Span, kind: ChangeKind) -> ChangedSpan {
        let footage = self.footage.into();
        let rate = self.entry.rate;
        ChangedSpan { episode_id, footage, span, rate, kind, modes: None, task: None }
    }

    /// Joins the change to the last one if it continues that.
    fn push(&mut self, change: ChangedSpan) {
        let continues = |last: &&mut ChangedSpan| {
            (&last.episode_id, last.span[1], last.kind, last.modes, &last.task)
                == (&change.episode_id, change.span[0], change.kind, change.modes, &change.task)
        };
        match self.changes.last_mut().filter(continues) {
            Some(last) => last.span[1] = change.span[1],
            None => self.changes.push(change),
        }
    }

    fn compare_modes(&mut self, reader: &Reader, old: &Summary, new: &Summary) -> Result<()> {
        let Self { entry, corrections, .. } = *self;
        let mut steps = Vec::new();
        for after in &new.labels {
            let [start, end] = after.span.map(|step| (after.episode, step));
            let first = old.labels.partition_point(|old| (old.episode, old.span[1]) <= start);
            let overlapping =
                old.labels[first..].iter().take_while(|old| (old.episode, old.span[0]) < end);
            for before in overlapping.filter(|before| before.mode != after.mode) {
                if steps.is_empty() && !corrections.is_empty() {
                    steps = reader.step_times(entry, 0..entry.stats.steps as usize)?;
                }
                let first_step = steps.get(before.rows().start.max(after.rows().start));
                let is_corrected = first_step.is_some_and(|&step| {
                    placement::has_corrected_mode(corrections, step, entry.rate)
                });
                let kind = if is_corrected {
                    ChangeKind::Correction
                } else if before.confidence == 1.0 {
                    ChangeKind::Undo
                } else {
                    ChangeKind::Classifier
                };
                let span = [before.span[0].max(after.span[0]), before.span[1].min(after.span[1])];
                let episode_id = entry.episode_id(after.episode.into());
                let change = self.change(episode_id, span.map(|step| step as usize), kind);
                self.push(ChangedSpan { modes: Some([before.mode, after.mode]), ..change });
            }
        }
        Ok(())
    }

    fn compare_exclusions(&mut self, old: &Annotations, new: &Annotations) {
        for (before, after) in old.steps.iter().zip(&new.steps) {
            if before.is_excluded != after.is_excluded {
                let kind =
                    if after.is_excluded { ChangeKind::Excluded } else { ChangeKind::Included };
                let episode_id = self.entry.episode_id(after.episode);
                self.push(self.change(episode_id, [after.step, after.step + 1], kind));
            }
        }
    }

    fn compare_tasks(&mut self, old: &Annotations, new: &Annotations) {
        let added = new.tasks.difference(&old.tasks).map(|task| (task, ChangeKind::TaskAdded));
        let removed = old.tasks.difference(&new.tasks).map(|task| (task, ChangeKind::TaskRemoved));
        for (TaskSpan { episode_id, span, task }, kind) in added.chain(removed) {
            let change = self.change(episode_id.clone(), *span, kind);
            self.push(ChangedSpan { task: Some(task.clone()), ..change });
        }
    }

    fn find_unused_tasks(&mut self, tables: &Annotations) {
        for &AnnotatedStep { episode, step, t_ns, .. } in &tables.steps {
            let task = placement::task_at(self.corrections, t_ns);
            let Some(task) = task.filter(|task| *task != self.entry.task) else { continue };
            let episode_id = self.entry.episode_id(episode);
            let is_stored = tables.tasks.iter().any(|stored| {
                stored.episode_id == episode_id
                    && stored.task == task
                    && (stored.span[0]..stored.span[1]).contains(&step)
            });
            if !is_stored {
                let change = self.change(episode_id, [step, step + 1], ChangeKind::TaskUnused);
                self.push(ChangedSpan { task: Some(task.into()), ..change });
            }
        }
    }
}

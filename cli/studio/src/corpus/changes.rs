//! What a curation changed in a recording's tables: its modes, exclusions and tasks.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Clip, Correction, Entry, flag, read_columns, read_table},
};
use serde::{Deserialize, Serialize};

use super::{
    episode::episodes_of,
    footage_digest, placement, step_times,
    survey::{self, Digest},
    table_of,
};
use crate::{episode::Span, places::Place};

/// The `event` of a clip that a correction's task makes.
const TASK_EVENT: &str = "task";

#[derive(Clone, Serialize)]
pub struct Changed {
    episode_id: String,
    footage: String,
    pub span: Span,
    rate: Rate,
    pub kind: Kind,
    /// For a change of mode, the old one and the new one.
    modes: Option<[Option<Mode>; 2]>,
    task: Option<String>,
}

/// The first three are changes of mode, by their cause.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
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
    modes: Option<Arc<Digest>>,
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
    pub fn take(place: &Place, entry: &Entry, is_pending: bool) -> Self {
        Self {
            footage: footage_digest(entry),
            modes: survey::digest_of(place, entry),
            // Curation may mend a table that cannot be read, so that must not stop it.
            annotations: is_pending.then(|| Annotations::read(place, entry).ok()).flatten(),
        }
    }

    /// Returns nothing if steps have been erased or renumbered, since they then cannot be paired.
    pub fn changes(
        &self,
        place: &Place,
        entry: &Entry,
        corrections: &[Correction],
    ) -> Result<Option<Vec<Changed>>> {
        if footage_digest(entry) != self.footage {
            return Ok(None);
        }
        let mut log = ChangeLog { entry, footage: &self.footage, changes: Vec::new() };
        if let (Some(old), Some(new)) = (&self.modes, survey::digest_of(place, entry)) {
            log.compare_modes(place, old, &new, corrections)?;
        }
        if let Some(old) = &self.annotations {
            let new = Annotations::read(place, entry)?;
            log.compare_exclusions(old, &new);
            log.compare_tasks(old, &new);
            log.find_unused_tasks(&new, corrections);
        }
        Ok(Some(log.changes))
    }
}

impl Annotations {
    fn read(place: &Place, entry: &Entry) -> Result<Self> {
        #[derive(Deserialize)]
        struct Columns {
            step: usize,
            t_ns: i64,
            flags: Vec<String>,
        }
        let mut steps = Vec::<AnnotatedStep>::new();
        let table = table_of(place, &entry.steps)?;
        read_columns(&table, Some(&["step", "t_ns", "flags"]), |Columns { step, t_ns, flags }| {
            let episode = steps.last().map_or(0, |last| last.episode + u64::from(step == 0));
            let is_excluded = flags.iter().any(|name| name == flag::EXCLUDED);
            steps.push(AnnotatedStep { episode, step, t_ns, is_excluded });
            Ok(())
        })?;

        let mut tasks = BTreeSet::new();
        for row in episodes_of(place, entry)?.into_iter().filter(|row| row.task != entry.task) {
            let span = [0, row.steps];
            tasks.insert(TaskSpan { episode_id: row.episode_id, span, task: row.task });
        }
        if let Some(events) = &entry.events {
            read_table(&table_of(place, events)?, |clip: Clip| {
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
    changes: Vec<Changed>,
}

impl ChangeLog<'_> {
    fn change(&self, episode_id: String, span: Span, kind: Kind) -> Changed {
        let footage = self.footage.into();
        Changed { episode_id, footage, span, rate: self.entry.rate, kind, modes: None, task: None }
    }

    /// Joins the change to the last one if it continues that.
    fn push(&mut self, change: Changed) {
        let continues = |last: &&mut Changed| {
            (&last.episode_id, last.span[1], last.kind, last.modes, &last.task)
                == (&change.episode_id, change.span[0], change.kind, change.modes, &change.task)
        };
        match self.changes.last_mut().filter(continues) {
            Some(last) => last.span[1] = change.span[1],
            None => self.changes.push(change),
        }
    }

    fn compare_modes(
        &mut self,
        place: &Place,
        old: &Digest,
        new: &Digest,
        corrections: &[Correction],
    ) -> Result<()> {
        let entry = self.entry;
        let mut steps = Vec::new();
        for now in &new.labels {
            let from = old
                .labels
                .partition_point(|then| (then.episode, then.span[1]) <= (now.episode, now.span[0]));
            let overlapping = old.labels[from..]
                .iter()
                .take_while(|then| (then.episode, then.span[0]) < (now.episode, now.span[1]));
            for then in overlapping.filter(|then| then.mode != now.mode) {
                if steps.is_empty() && !corrections.is_empty() {
                    steps = step_times(place, entry, 0..entry.stats.steps as usize)?;
                }
                let first_step = steps.get(then.rows().start.max(now.rows().start));
                let is_corrected = first_step.is_some_and(|&step| {
                    placement::has_corrected_mode(corrections, step, entry.rate)
                });
                let kind = if is_corrected {
                    Kind::Correction
                } else if then.confidence == 1.0 {
                    Kind::Undo
                } else {
                    Kind::Classifier
                };
                let span = [then.span[0].max(now.span[0]), then.span[1].min(now.span[1])];
                let episode_id = entry.episode_id(now.episode.into());
                let change = self.change(episode_id, span.map(|step| step as usize), kind);
                self.push(Changed { modes: Some([then.mode, now.mode]), ..change });
            }
        }
        Ok(())
    }

    fn compare_exclusions(&mut self, old: &Annotations, new: &Annotations) {
        for (then, now) in old.steps.iter().zip(&new.steps) {
            if then.is_excluded != now.is_excluded {
                let kind = if now.is_excluded { Kind::Excluded } else { Kind::Included };
                let episode_id = self.entry.episode_id(now.episode);
                self.push(self.change(episode_id, [now.step, now.step + 1], kind));
            }
        }
    }

    fn compare_tasks(&mut self, old: &Annotations, new: &Annotations) {
        let added = new.tasks.difference(&old.tasks).map(|task| (task, Kind::TaskAdded));
        let removed = old.tasks.difference(&new.tasks).map(|task| (task, Kind::TaskRemoved));
        for (TaskSpan { episode_id, span, task }, kind) in added.chain(removed) {
            let change = self.change(episode_id.clone(), *span, kind);
            self.push(Changed { task: Some(task.clone()), ..change });
        }
    }

    fn find_unused_tasks(&mut self, tables: &Annotations, corrections: &[Correction]) {
        for &AnnotatedStep { episode, step, t_ns, .. } in &tables.steps {
            let task = placement::task_at(corrections, t_ns);
            let Some(task) = task.filter(|task| *task != self.entry.task) else { continue };
            let episode_id = self.entry.episode_id(episode);
            let is_stored = tables.tasks.iter().any(|stored| {
                stored.episode_id == episode_id
                    && stored.task == task
                    && (stored.span[0]..stored.span[1]).contains(&step)
            });
            if !is_stored {
                let change = self.change(episode_id, [step, step + 1], Kind::TaskUnused);
                self.push(Changed { task: Some(task.into()), ..change });
            }
        }
    }
}

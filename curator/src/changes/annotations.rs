//! Compares the exclusions and tasks in two versions of a recording's tables.

use std::{collections::BTreeSet, ops::Deref, path::Path};

use anyhow::Result;
use playtrace_schemas::corpus::{
    Clip, Correction, Entry, Episode, LiveFile, flag, read_columns, read_table,
};
use serde::Deserialize;

use super::{ChangeKind, ChangeLog, ChangedSpan};
use crate::annotate::clips::TASK;

pub struct Annotations {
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
    start: usize,
    end: usize,
    task: String,
}

/// Returns the task that a recording's corrections give to the step that starts at `t_ns`.
pub fn task_at(corrections: &[Correction], t_ns: i64) -> Option<&str> {
    let mut covering = corrections.iter().rev().filter(|correction| correction.covers(t_ns));
    covering.find_map(|correction| correction.task.as_deref())
}

impl Annotations {
    pub fn read<P: Deref<Target = Path>>(
        entry: &Entry,
        find: &impl Fn(&LiveFile) -> Result<P>,
    ) -> Result<Self> {
        #[derive(Deserialize)]
        struct Columns {
            step: usize,
            t_ns: i64,
            flags: Vec<String>,
        }
        let mut steps = Vec::<AnnotatedStep>::new();
        let table = find(&entry.steps)?;
        read_columns(&table, Some(&["step", "t_ns", "flags"]), |Columns { step, t_ns, flags }| {
            let episode = steps.last().map_or(0, |last| last.episode + u64::from(step == 0));
            let is_excluded = flags.iter().any(|name| name == flag::EXCLUDED);
            steps.push(AnnotatedStep { episode, step, t_ns, is_excluded });
            Ok(())
        })?;

        let mut tasks = BTreeSet::new();
        read_table(&find(&entry.episodes)?, |Episode { episode_id, steps, task, .. }| {
            if task != entry.task {
                tasks.insert(TaskSpan { episode_id, start: 0, end: steps as usize, task });
            }
            Ok(())
        })?;
        if let Some(events) = &entry.events {
            read_table(
                &find(events)?,
                |Clip { episode_id, start, steps, event, task, .. }| {
                    if event == TASK {
                        let end = (start + steps) as usize;
                        tasks.insert(TaskSpan { episode_id, start: start as usize, end, task });
                    }
                    Ok(())
                },
            )?;
        }
        Ok(Self { steps, tasks })
    }

    pub(super) fn compare(&self, new: &Self, corrections: &[Correction], log: &mut ChangeLog) {
        self.compare_exclusions(new, log);
        self.compare_tasks(new, log);
        new.find_unused_tasks(corrections, log);
    }

    fn compare_exclusions(&self, new: &Self, log: &mut ChangeLog) {
        for (before, after) in self.steps.iter().zip(&new.steps) {
            if before.is_excluded != after.is_excluded {
                let kind =
                    if after.is_excluded { ChangeKind::Excluded } else { ChangeKind::Included };
                let episode_id = log.entry.episode_id(after.episode);
                log.push(log.span(episode_id, after.step..after.step + 1, kind));
            }
        }
    }

    fn compare_tasks(&self, new: &Self, log: &mut ChangeLog) {
        let added = new.tasks.difference(&self.tasks).map(|task| (task, ChangeKind::TaskAdded));
        let removed = self.tasks.difference(&new.tasks).map(|task| (task, ChangeKind::TaskRemoved));
        for (TaskSpan { episode_id, start, end, task }, kind) in added.chain(removed) {
            let span = log.span(episode_id.clone(), *start..*end, kind);
            log.push(ChangedSpan { task: Some(task.clone()), ..span });
        }
    }

    fn find_unused_tasks(&self, corrections: &[Correction], log: &mut ChangeLog) {
        for &AnnotatedStep { episode, step, t_ns, .. } in &self.steps {
            let task = task_at(corrections, t_ns);
            let Some(task) = task.filter(|task| *task != log.entry.task) else { continue };
            let episode_id = log.entry.episode_id(episode);
            let is_stored = self.tasks.iter().any(|stored| {
                stored.episode_id == episode_id
                    && stored.task == task
                    && (stored.start..stored.end).contains(&step)
            });
            if !is_stored {
                let span = log.span(episode_id, step..step + 1, ChangeKind::TaskUnused);
                log.push(ChangedSpan { task: Some(task.into()), ..span });
            }
        }
    }
}

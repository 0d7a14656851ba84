//! Compares the exclusions and tasks in two versions of a recording's tables.

use std::{ops::Deref, path::Path};

use anyhow::Result;
use playtrace_schemas::corpus::{
    Correction, Entry, Episode, LiveFile, flag, read_columns, read_table,
};
use serde::Deserialize;

use super::{ChangeKind, ChangeLog, ChangedSpan};

pub struct Annotations(Vec<AnnotatedStep>);

struct AnnotatedStep {
    episode: u64,
    step: usize,
    is_excluded: bool,
    /// The task of the step's span or episode, unless that is the one that its source gave.
    task: Option<String>,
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
            #[serde(default)]
            span_task: Option<String>,
        }
        let mut episode_tasks = Vec::new();
        read_table(&find(&entry.episodes)?, |episode: Episode| {
            episode_tasks.push(episode.task);
            Ok(())
        })?;
        let mut steps = Vec::<AnnotatedStep>::new();
        let columns = ["step", "t_ns", "flags", "span_task"];
        read_columns(&find(&entry.steps)?, Some(&columns), |row: Columns| {
            let Columns { step, t_ns, flags, span_task } = row;
            let episode = steps.last().map_or(0, |last| last.episode + u64::from(step == 0));
            let is_excluded = flags.iter().any(|name| name == flag::EXCLUDED);
            let task = span_task.or_else(|| episode_tasks.get(episode as usize).cloned());
            let task = task.filter(|task| task != entry.task_at(t_ns));
            steps.push(AnnotatedStep { episode, step, is_excluded, task });
            Ok(())
        })?;
        Ok(Self(steps))
    }

    /// Logs the exclusions first and then the tasks, so that each kind's steps join into spans.
    pub(super) fn compare(&self, new: &Self, log: &mut ChangeLog) {
        let pairs = || self.0.iter().zip(&new.0);
        let mut push = |at: &AnnotatedStep, kind, task: Option<&String>| {
            let span = log.span(log.entry.episode_id(at.episode), at.step..at.step + 1, kind);
            log.push(ChangedSpan { task: task.cloned(), ..span });
        };
        for (_, after) in pairs().filter(|(before, after)| before.is_excluded != after.is_excluded)
        {
            let kind = if after.is_excluded { ChangeKind::Excluded } else { ChangeKind::Included };
            push(after, kind, None);
        }
        for (before, after) in pairs().filter(|(before, after)| before.task != after.task) {
            match &after.task {
                Some(task) => push(after, ChangeKind::TaskAdded, Some(task)),
                None => push(after, ChangeKind::TaskRemoved, before.task.as_ref()),
            }
        }
    }
}

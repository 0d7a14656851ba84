//! The part of a selection that needs the steps table: modes, screens, tasks and flags.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::{Selection, SelectionError};
use crate::{
    Mode,
    corpus::{Corrections, Entry, Episode, flag, read_batches},
};

pub struct StepFilter<'a> {
    selection: &'a Selection,
    /// Each pair holds the wanted values and then the skipped ones.
    screens: [Vec<Name>; 2],
    tasks: [Vec<Name>; 2],
}

/// A screen or a task. Not every one is in the manifest, so only the steps can prove one unknown.
struct Name {
    text: String,
    is_seen: AtomicBool,
}

impl Name {
    fn matches(&self, value: Option<&str>) -> bool {
        let is_match = value == Some(&self.text);
        if is_match && !self.is_seen.load(Relaxed) {
            self.is_seen.store(true, Relaxed);
        }
        is_match
    }
}

/// The columns that were not read keep their defaults.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Row<'a> {
    step: u32,
    t_ns: i64,
    mode: Option<Mode>,
    screen: Option<&'a str>,
    screen_name: Option<&'a str>,
    span_task: Option<&'a str>,
    #[serde(borrow)]
    flags: Vec<&'a str>,
}

impl<'a> StepFilter<'a> {
    pub fn new(selection: &'a Selection, entries: &[&Entry]) -> Result<Self> {
        let screens = |given: &[String]| -> Result<Vec<Name>> {
            given.iter().map(|text| resolve_screen(text, entries)).collect()
        };
        let tasks = |given: &[String]| -> Vec<Name> {
            let is_listed = |text: &String| entries.iter().any(|entry| entry.task == *text);
            let name = |text: &String| Name { text: text.clone(), is_seen: is_listed(text).into() };
            given.iter().map(name).collect()
        };
        Ok(Self {
            selection,
            screens: [screens(&selection.screens)?, screens(&selection.skip_screens)?],
            tasks: [tasks(&selection.tasks), tasks(&selection.skip_tasks)],
        })
    }

    pub fn admits_all(&self) -> bool {
        self.columns().is_empty()
    }

    /// Returns whether each row of a recording's steps `table` passes. Tasks and exclusions count
    /// as soon as they are saved.
    pub fn test(
        &self,
        table: &Path,
        entry: &Entry,
        episodes: &[Episode],
        corrections: &Corrections,
    ) -> Result<Vec<bool>> {
        let own = self.selection;
        let mut episodes = episodes.iter();
        let mut episode = None;
        let mut test = |row: Row| {
            episode = if row.step == 0 { episodes.next() } else { episode };
            let task = corrections.task_at(entry, row.t_ns).or(row.span_task);
            let task = task.or(episode.map(|episode: &Episode| &*episode.task));
            let has_flag = |name: &String| {
                row.flags.contains(&name.as_str())
                    || name == flag::EXCLUDED && corrections.exclude(entry, row.t_ns)
            };
            let is_screen = |name: &Name| name.matches(row.screen) || name.matches(row.screen_name);
            passes_all(&self.screens, is_screen)
                & passes_all(&self.tasks, |name| name.matches(task))
                && passes(&own.modes, &own.skip_modes, |mode| row.mode == Some(*mode))
                && passes(&own.flags, &own.skip_flags, has_flag)
        };
        let mut results = Vec::with_capacity(entry.stats.steps.min(1 << 24) as usize);
        read_batches(table, Some(&[&["step", "t_ns"], &self.columns()[..]].concat()), |batch| {
            let rows: Vec<Row> = serde_arrow::from_record_batch(batch)?;
            results.extend(rows.into_iter().map(&mut test));
            Ok(())
        })?;
        Ok(results)
    }

    pub fn ensure_all_seen(&self) -> Result<(), SelectionError> {
        let lists = [
            ("screen", &self.screens, "`playtrace list CORPUS screens` gives the screens"),
            (
                "task",
                &self.tasks,
                "`playtrace search CORPUS --text WORDS` finds tasks by their words",
            ),
        ];
        for (kind, names, hint) in lists {
            if let Some(name) = names.iter().flatten().find(|name| !name.is_seen.load(Relaxed)) {
                let remedy = format!("check its spelling and the other filters; {hint}");
                return Err(SelectionError::UnknownName { kind, name: name.text.clone(), remedy });
            }
        }
        Ok(())
    }

    fn columns(&self) -> Vec<&'static str> {
        let own = self.selection;
        let screens = own.screens.len() + own.skip_screens.len();
        let counts = [
            ("mode", own.modes.len() + own.skip_modes.len()),
            ("screen", screens),
            ("screen_name", screens),
            ("span_task", own.tasks.len() + own.skip_tasks.len()),
            ("flags", own.flags.len() + own.skip_flags.len()),
        ];
        counts.into_iter().filter(|(_, count)| *count > 0).map(|(column, _)| column).collect()
    }
}

/// Whether something `matches` one of the `wanted` values, if there are any, and no `skipped` one.
pub fn passes<T>(wanted: &[T], skipped: &[T], matches: impl Fn(&T) -> bool) -> bool {
    (wanted.is_empty() || wanted.iter().any(&matches)) && !skipped.iter().any(&matches)
}

/// Like [`passes`], but tries every name, so that each one that occurs is seen.
fn passes_all(lists: &[Vec<Name>; 2], matches: impl Fn(&Name) -> bool) -> bool {
    let [wanted, skipped] =
        lists.each_ref().map(|list| list.iter().filter(|own| matches(own)).count());
    (lists[0].is_empty() || wanted > 0) && skipped == 0
}

/// A name that someone gave to a screen comes before a prefix of an id.
fn resolve_screen(given: &str, entries: &[&Entry]) -> Result<Name> {
    let mut screens = entries.iter().flat_map(|entry| &entry.screens);
    if screens.any(|screen| screen.name.as_deref() == Some(given)) {
        return Ok(Name { text: given.into(), is_seen: true.into() });
    }
    let ids = entries.iter().flat_map(|entry| entry.steps_by_screen.keys());
    let ids: BTreeSet<&String> = ids.filter(|id| id.starts_with(given)).collect();
    ensure!(
        ids.len() <= 1,
        "several screens' ids begin with {given}; give more of the one you mean"
    );
    let text = ids.first().map_or(given, |id| id).into();
    Ok(Name { text, is_seen: (!ids.is_empty()).into() })
}

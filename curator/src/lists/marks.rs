//! Lists the marks that testers made with the hotkey.

use std::path::Path;

use anyhow::{Context, Result};
use arrow_array::{Array, ListArray, cast::AsArray};
use chrono::{DateTime, SecondsFormat};
use playtrace_schemas::{
    corpus::{Corrections, Entry, Manifest, Step, column, flag, read_batches, read_rows},
    seconds,
};
use playtrace_storage::{Location, Selected};
use rayon::prelude::*;
use serde::Serialize;

use crate::{align::MARK, timeline::MARK_WITHOUT_STEP};

#[derive(Clone, Debug, Serialize)]
pub struct MarkRow {
    pub episode_id: String,
    pub step: u32,
    pub recording_id: String,
    /// The start of the mark's step, on the recording's clock.
    pub t_ns: i64,
    /// The same moment, counted from the recording's start.
    pub seconds: f64,
    /// The same moment on the wall clock, in UTC, such as `2026-03-14T19:02:11Z`.
    pub time: Option<String>,
    pub game: String,
    pub tester: String,
    pub build: Option<String>,
    pub note: Option<String>,
    /// Whether a correction excludes the mark's step, so that no clip shows it.
    pub excluded: bool,
}

/// Returns a row for each mark in the selected steps, with the oldest recording first.
pub fn marks(location: &Location, selected: &Selected) -> Result<Vec<MarkRow>> {
    let may_have_marks = |entry: &&Entry| entry.usage.as_ref().is_none_or(|own| own.marks > 0);
    let mut entries: Vec<_> = selected.manifest.recordings.iter().filter(may_have_marks).collect();
    entries.sort_by_key(|entry| entry.origin.details.as_ref().and_then(|own| own.start_unix_ns));
    let marks_of = |entry: &Entry| {
        recording_marks(&location.verified(&entry.steps)?, entry, &selected.corrections)
    };
    let rows: Vec<_> = entries.into_par_iter().map(marks_of).collect::<Result<_>>()?;
    Ok(rows.into_iter().flatten().collect())
}

/// Counts the marks that are in the sources and in no step, because the play around them is not.
pub fn lost_marks(manifest: &Manifest) -> u64 {
    manifest.recordings.iter().filter_map(|entry| entry.repairs.get(MARK_WITHOUT_STEP)).sum()
}

fn recording_marks(table: &Path, entry: &Entry, corrections: &Corrections) -> Result<Vec<MarkRow>> {
    let mut numbers = marked_rows(table)?;
    numbers.retain(|&number| entry.is_selected(number));
    if numbers.is_empty() {
        return Ok(Vec::new());
    }
    let clock = RecordingClock::new(entry, table)?;
    let mut rows = Vec::new();
    for number in numbers {
        let step = read_step(table, number)?;
        let mut saved = corrections.for_recording(&entry.id).iter();
        if saved.any(|line| line.erase && line.exclusion_at(step.t_ns, entry.rate).is_some()) {
            continue;
        }
        let note = corrections.note_at(entry, step.t_ns).or(step.note.as_deref());
        rows.push(MarkRow {
            episode_id: step.episode_id.clone(),
            step: step.step,
            recording_id: entry.id.clone(),
            t_ns: step.t_ns,
            seconds: clock.seconds_at(step.t_ns),
            time: clock.wall_time_at(step.t_ns),
            game: entry.game.clone(),
            tester: entry.tester.clone(),
            build: entry.build().map(String::from),
            note: note.filter(|note| !note.is_empty()).map(String::from),
            excluded: step.has_flag(flag::EXCLUDED) || corrections.exclude(entry, step.t_ns),
        });
    }
    Ok(rows)
}

/// Returns the number of a row once for each mark that it has.
fn marked_rows(table: &Path) -> Result<Vec<u32>> {
    let mut numbers = Vec::new();
    let mut first_row = 0;
    read_batches(table, Some(&["marks"]), |batch| {
        let lists: &ListArray = column(batch, "marks")?;
        for row in (0..lists.len()).filter(|&row| lists.value_length(row) > 0) {
            let names = lists.value(row);
            let names = names.as_string_opt::<i32>().context("its marks are not text")?;
            let marks = names.iter().filter(|name| *name == Some(MARK));
            numbers.extend(marks.map(|_| first_row + row as u32));
        }
        first_row += lists.len() as u32;
        Ok(())
    })?;
    Ok(numbers)
}

fn read_step(table: &Path, row: u32) -> Result<Step> {
    let mut found = None;
    read_rows(table, None, Some(row as usize..row as usize + 1), |step| {
        found = Some(step);
        Ok(())
    })?;
    found.with_context(|| format!("{} has no row {row}; curate it again", table.display()))
}

/// Turns the times of a recording's steps into those that people use.
pub struct RecordingClock {
    start_ns: i64,
    start_unix_ns: Option<i64>,
}

impl RecordingClock {
    /// A recording whose source gives no start begins at the first row of its steps `table`.
    pub fn new(entry: &Entry, table: &Path) -> Result<Self> {
        let details = entry.origin.details.clone().unwrap_or_default();
        Ok(match details.start_ns {
            Some(start_ns) => Self { start_ns, start_unix_ns: details.start_unix_ns },
            None => Self { start_ns: read_step(table, 0)?.t_ns, start_unix_ns: None },
        })
    }

    pub fn seconds_at(&self, t_ns: i64) -> f64 {
        seconds(t_ns.saturating_sub(self.start_ns))
    }

    pub fn wall_time_at(&self, t_ns: i64) -> Option<String> {
        let unix_ns = self.start_unix_ns?.checked_add(t_ns.checked_sub(self.start_ns)?)?;
        Some(DateTime::from_timestamp_nanos(unix_ns).to_rfc3339_opts(SecondsFormat::Secs, true))
    }
}

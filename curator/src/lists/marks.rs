//! Lists the marks that testers made with the hotkey.

use std::path::Path;

use anyhow::{Context, Result};
use arrow_array::{Array, ListArray, cast::AsArray};
use playtrace_schemas::corpus::{Corrections, Entry, Manifest, column, flag, read_batches};
use playtrace_storage::{Location, Selected};
use rayon::prelude::*;
use serde::Serialize;

use super::clock::{RecordingClock, read_step};
use crate::timeline::{MARK, MARK_WITHOUT_STEP};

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

/// Counts the marks that are in the sources and in no step, because their play is private or damaged.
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
        if is_erased(corrections, entry, step.t_ns) {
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

/// Returns whether a saved correction erases a step that the tables still have.
pub fn is_erased(corrections: &Corrections, entry: &Entry, t_ns: i64) -> bool {
    let mut saved = corrections.for_recording(&entry.id).iter();
    saved.any(|line| line.erase && line.exclusion_at(t_ns, entry.rate).is_some())
}

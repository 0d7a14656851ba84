//! Turns the times of a recording's steps into those that people use.

use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, SecondsFormat};
use playtrace_schemas::{
    corpus::{Entry, Step, read_rows},
    seconds,
};

#[derive(Clone, Copy)]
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

/// Formats a time within a recording as a video player does: `2:05.25`, or `1:02:05.25`.
pub fn clock_time(seconds: f64) -> String {
    let hundredths = (100.0 * seconds).round() as u64;
    let minutes = hundredths / 6000;
    let rest = format!("{:02}.{:02}", hundredths / 100 % 60, hundredths % 100);
    match minutes / 60 {
        0 => format!("{minutes}:{rest}"),
        hours => format!("{hours}:{:02}:{rest}", minutes % 60),
    }
}

pub(super) fn read_step(table: &Path, row: u32) -> Result<Step> {
    let mut found = None;
    read_rows(table, None, Some(row as usize..row as usize + 1), |step| {
        found = Some(step);
        Ok(())
    })?;
    found.with_context(|| format!("{} has no row {row}; curate it again", table.display()))
}

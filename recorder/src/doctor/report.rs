//! The doctor's findings, as `playtrace doctor --json` prints them.

use anyhow::Result;
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub checks: Vec<Check>,
    pub sync: Option<SyncMeasurement>,
    /// The programs that have a window, as a profile names them.
    pub programs: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

/// The offset from a key's recorded time to the time of the first frame that shows the key.
#[derive(Debug, PartialEq, Serialize)]
pub struct SyncMeasurement {
    pub taps: usize,
    pub median_ms: f64,
    pub p99_ms: f64,
    pub min_ms: f64,
    /// The median slope of the offset over the test.
    pub drift_ms_per_minute: f64,
}

/// The status and detail of one check. An error counts as a failed check.
pub type Finding = Result<(Status, String)>;

impl Report {
    pub fn failures(&self) -> usize {
        self.checks.iter().filter(|check| check.status == Status::Failed).count()
    }

    pub(super) fn add(&mut self, name: &'static str, finding: Finding) {
        let (status, detail) =
            finding.unwrap_or_else(|cause| (Status::Failed, format!("{cause:#}")));
        self.checks.push(Check { name, status, detail });
    }
}

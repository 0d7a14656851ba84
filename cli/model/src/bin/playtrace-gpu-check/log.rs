//! Carries a part's results to the first process. Each result is written as a line of JSON as soon
//! as it is known, so that it outlasts a crash.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Result, ensure};
use playtrace_cli::finding::Finding;
use playtrace_trainer::Difference;
use serde::{Deserialize, Serialize};
use serde_json::Value;

static FILE: OnceLock<File> = OnceLock::new();

#[derive(Serialize, Deserialize)]
pub enum Entry {
    Finding(Finding),
    /// An object, which is merged into the report's JSON.
    Figures(Value),
}

impl From<Finding> for Entry {
    fn from(finding: Finding) -> Self {
        Self::Finding(finding)
    }
}

fn path(scratch: &Path, part: &str) -> PathBuf {
    scratch.join(format!("{part}.jsonl"))
}

pub fn open(scratch: &Path, part: &str) -> Result<()> {
    let file = File::create(path(scratch, part))?;
    FILE.get_or_init(|| file);
    Ok(())
}

/// Leaves out a line that a crash has cut off.
pub fn read(scratch: &Path, part: &str) -> Vec<Entry> {
    let text = fs::read_to_string(path(scratch, part)).unwrap_or_default();
    text.lines().flat_map(serde_json::from_str).collect()
}

pub fn add(entry: impl Into<Entry>) {
    let line = serde_json::to_string(&entry.into()).expect("an entry is plain data") + "\n";
    let mut file = FILE.get().expect("the part has opened its log");
    file.write_all(line.as_bytes()).expect("the temporary folder has room");
}

pub fn figures(figures: Value) {
    add(Entry::Figures(figures));
}

/// Runs one check. If it fails or panics, that is its finding, and the part goes on.
pub fn check(name: &str, work: impl FnOnce() -> Result<String>) {
    add(Finding::new(name, playtrace_torch::attempt(work).flatten()));
}

/// Adds a finding that passes if the difference is within its tolerance.
pub fn difference(difference: Difference) {
    figures(serde_json::json!({ "differences": [&difference] }));
    let Difference { of, relative, tolerance } = difference;
    check(&of, || {
        let detail = format!("differ by {relative:.1e}, of at most {tolerance:.0e}");
        ensure!(relative <= tolerance, detail);
        Ok(detail)
    });
}

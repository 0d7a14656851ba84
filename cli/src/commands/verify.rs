//! `playtrace verify`.

use std::path::Path;

use anyhow::Result;
use playtrace_cli::{
    output::{Facts, Format, fail_with},
    terminal::Terminal,
};
use playtrace_curator::VerifyReport;

use crate::describe::corpus::add_pending;

pub fn run(path: &Path, format: Format) -> Result<()> {
    let verified = playtrace_curator::verify(path, &Terminal::default())?;
    format.print(&verified, describe)?;
    fail_with(&verified.failed, "faults found")
}

fn describe(verified: &VerifyReport) -> String {
    let VerifyReport { recordings, files, steps, pending_corrections, failed } = verified;
    let mut facts = Facts::default();
    // A run has neither recordings nor steps.
    if *recordings > 0 || *files == 0 {
        facts.add("recordings", recordings).add("steps", steps);
    }
    facts.add("files", files);
    add_pending(&mut facts, *pending_corrections);
    facts.add("verdict", if failed.is_empty() { "intact" } else { "FAULTY" }).text()
}

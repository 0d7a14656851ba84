//! `playtrace rebuild`.

use std::path::Path;

use anyhow::Result;
use playtrace_cli::{
    output::{Format, fail_with},
    terminal::Terminal,
};

use crate::describe;

pub fn run(corpus: &Path, format: Format) -> Result<()> {
    let report = playtrace_curator::rebuild(corpus, &Terminal::default())?;
    format.print(&report, describe::corpus::report)?;
    fail_with(&report.failed, "corpus.json is rebuilt; recordings that must be curated again")
}

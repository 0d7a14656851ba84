//! `playtrace merge`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use clap::Args;
use playtrace_cli::{
    output::{Format, fail_with},
    terminal::Terminal,
};

use crate::describe_corpus;

#[derive(Args)]
pub struct MergeArgs {
    /// What the parts had as --out
    pub corpus: PathBuf,
    /// Threads that label [default: one for each core]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

pub fn run(MergeArgs { corpus, jobs }: &MergeArgs, format: Format) -> Result<()> {
    let report = playtrace_curator::merge(corpus, jobs.map(Into::into), &Terminal::default())?;
    format.print(&report, describe_corpus::report)?;
    fail_with(&report.failed, "inputs that failed")
}

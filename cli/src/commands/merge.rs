//! `playtrace merge`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use clap::Args;
use playtrace_cli::{
    output::{Format, fail_with},
    terminal::Terminal,
};

use crate::describe;

#[derive(Args)]
pub struct MergeArgs {
    /// The corpus that each `curate --part` was given as --out, or that each `label --part` was given
    pub corpus: PathBuf,
    /// The number of threads that label recordings [default: one for each core]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

pub fn run(MergeArgs { corpus, jobs }: &MergeArgs, format: Format) -> Result<()> {
    let report = playtrace_curator::merge(corpus, jobs.map(Into::into), &Terminal::default())?;
    format.print(&report, describe::corpus::report)?;
    describe::screens::warn_if_doubtful(&report.corpus, corpus);
    fail_with(&report.failed, "inputs that failed")
}

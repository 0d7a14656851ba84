//! `forget`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use playtrace_cli::{
    output::{Facts, Format, fail_with},
    terminal::Terminal,
};
use playtrace_curator::Forgotten;

#[derive(Args)]
pub struct ForgetArgs {
    /// Corpora, and the runs that were trained on them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// As in the episodes table
    #[arg(long, value_name = "ID")]
    tester: String,
}

pub fn run(ForgetArgs { paths, tester }: &ForgetArgs, format: Format) -> Result<()> {
    let forgotten = playtrace_curator::forget(paths, tester, &Terminal::default())?;
    format.print(&forgotten, describe)?;
    fail_with(&forgotten.failed, "the tester is gone; recordings that could not be relabelled")
}

fn describe(Forgotten { recordings, steps, runs, .. }: &Forgotten) -> String {
    Facts::default()
        .add(
            "removed",
            format_args!("recordings: {recordings}; steps: {steps}; runs' caches: {runs}"),
        )
        .add("not removed", "the source recordings, and any other copy of a corpus")
        .text()
}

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
    /// Corpora, and the runs that were trained on them; runs alone need no other option
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The person whose recordings are to go, as in the episodes table
    #[arg(long, value_name = "ID", conflicts_with = "recording")]
    tester: Option<String>,
    /// One recording_id, or any unique start of one
    #[arg(long, value_name = "ID")]
    recording: Option<String>,
}

pub fn run(ForgetArgs { paths, tester, recording }: &ForgetArgs, format: Format) -> Result<()> {
    let terminal = Terminal::default();
    let forgotten = match (tester, recording) {
        (Some(tester), _) => playtrace_curator::forget(paths, tester, &terminal),
        (None, Some(id)) => playtrace_curator::forget_recording(paths, id, &terminal),
        (None, None) => playtrace_curator::clear_runs(paths, &terminal),
    }?;
    format.print(&forgotten, describe)?;
    fail_with(&forgotten.failed, "the play is gone; recordings that could not be relabelled")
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

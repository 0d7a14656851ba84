//! `playtrace forget`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use playtrace_cli::{
    output::{Facts, Format, fail_with},
    terminal::Terminal,
};
use playtrace_curator::ForgetReport;

#[derive(Args)]
pub struct ForgetArgs {
    /// Corpora, and the runs that were trained on them. If only runs are named, no other option is needed
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The tester whose recordings are to be removed, as named in the episodes table
    #[arg(long, value_name = "ID", conflicts_with = "recording")]
    tester: Option<String>,
    /// The recording to remove: its recording_id, or any unique prefix of that
    #[arg(long, value_name = "ID")]
    recording: Option<String>,
}

pub fn run(ForgetArgs { paths, tester, recording }: &ForgetArgs, format: Format) -> Result<()> {
    let terminal = Terminal::default();
    let report = match (tester, recording) {
        (Some(tester), _) => playtrace_curator::forget(paths, tester, &terminal),
        (None, Some(id)) => playtrace_curator::forget_recording(paths, id, &terminal),
        (None, None) => playtrace_curator::clear_runs(paths, &terminal),
    }?;
    format.print(&report, describe)?;
    fail_with(&report.failed, "the play is gone; recordings that could not be relabelled")
}

fn describe(ForgetReport { recordings, steps, runs, .. }: &ForgetReport) -> String {
    let removed = format!("recordings: {recordings}; steps: {steps}; runs' caches: {runs}");
    let kept = "the source recordings, and any other copy of a corpus";
    Facts::default().add("removed", removed).add("not removed", kept).text()
}

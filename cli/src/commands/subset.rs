//! `playtrace subset`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use playtrace_cli::{
    output::{Facts, Format, duration, fail_with},
    selection_args::SelectionArgs,
    terminal::Terminal,
};
use playtrace_curator::{SubsetReport, delete_subset, freeze_subset};
use playtrace_schemas::{corpus::Selection, seconds};

#[derive(Args)]
pub struct SubsetArgs {
    /// The corpus, on a disk or at s3://
    corpus: PathBuf,
    /// The subset's name. Other commands then read the subset as CORPUS@NAME
    name: String,
    /// Delete the subset of this name. The corpus keeps its recordings
    #[arg(long)]
    delete: bool,
    #[command(flatten)]
    filters: SelectionArgs,
}

pub fn run(SubsetArgs { corpus, name, delete, filters }: SubsetArgs, format: Format) -> Result<()> {
    let selection = Selection::from(filters);
    let terminal = Terminal::default();
    let report = if delete {
        ensure!(selection.is_everything(), "--delete removes a whole subset; give it no filters");
        delete_subset(&corpus, &name, &terminal)?
    } else {
        freeze_subset(&corpus, &name, selection, &terminal)?
    };
    let address =
        format!("{}@{name}", corpus.to_string_lossy().trim_end_matches(std::path::is_separator));
    format.print(&report, |SubsetReport { subset, .. }| {
        let length = duration(seconds(subset.duration_ns));
        Facts::default()
            .add(if delete { "deleted" } else { "frozen" }, &address)
            .add("recordings", subset.recordings)
            .add("steps", format_args!("{}, {length}", subset.steps))
            .text()
    })?;
    fail_with(&report.failed, "recordings that could not be brought up to date")
}

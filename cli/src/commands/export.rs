//! `playtrace export` writes a corpus as a LeRobot data set, or a copy of a run that can be shared.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, Args};
use indicatif::DecimalBytes;
use playtrace_cli::{
    output::{Facts, Format, duration},
    selection_args::TrainingSelectionArgs,
    terminal::Terminal,
};
use playtrace_curator::{ExportOptions, ExportReport, LeRobotVersion, RunExportReport};
use playtrace_schemas::{
    corpus::Selection,
    folder::{FolderKind, is_remote},
};

use crate::args::one_of;

#[derive(Args)]
pub struct ExportArgs {
    /// The corpus or the subset (CORPUS@NAME) to export, or a run to copy without its real frames and keys
    #[arg(value_name = "CORPUS|RUN")]
    source: PathBuf,
    /// The format for a corpus: LeRobot up to 0.3 reads v2.1, and later releases read v3
    #[arg(long, value_parser = one_of(&[("lerobot-v2.1", LeRobotVersion::V2), ("lerobot-v3", LeRobotVersion::V3)]))]
    format: Option<LeRobotVersion>,
    /// The folder to write into, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What each row holds: raw keys and mouse counts, or the actions that the GameWAM authors' loader reads
    #[arg(long = "layout", value_name = "LAYOUT", default_value = "raw", action = ArgAction::Set, value_parser = one_of(&[("raw", false), ("gamewam", true)]))]
    gamewam: bool,
    #[command(flatten)]
    filters: TrainingSelectionArgs,
}

pub fn run(args: ExportArgs, format: Format) -> Result<()> {
    let ExportArgs { source, format: version, out, gamewam, filters } = args;
    let selection = Selection::from(filters);
    let name = source.display();
    let kind = if is_remote(&source) { FolderKind::Corpus } else { FolderKind::detect(&source)? };
    if kind == FolderKind::Run {
        ensure!(
            version.is_none() && !gamewam && selection == Selection::default(),
            "{name} holds a run, to which the options for a corpus do not apply; give only --out"
        );
        return format.print(&playtrace_curator::export_run(&source, &out)?, describe_run);
    }
    ensure!(
        [FolderKind::Corpus, FolderKind::Subset].contains(&kind),
        "{name} {}; give a corpus, as made by `playtrace curate`, or a run",
        kind.predicate()
    );
    let version = version.with_context(|| {
        format!("{name} holds a corpus; give --format lerobot-v3 or --format lerobot-v2.1")
    })?;
    let export = ExportOptions { corpus: source, out, version, gamewam, selection };
    format.print(&playtrace_curator::export(&export, &Terminal::default())?, describe_corpus)
}

fn describe_run(RunExportReport { files, bytes }: &RunExportReport) -> String {
    Facts::default()
        .add("exported", format_args!("{}, in {}", files.join(", "), DecimalBytes(*bytes)))
        .add("left out", "all real frames and input, the optimiser's state, and the scores")
        .add("kept", "the names of the keys and the tasks that the model knows")
        .text()
}

fn describe_corpus(exported: &ExportReport) -> String {
    let ExportReport { episodes, steps, seconds, frames_encoded, left_out, .. } = exported;
    let copied = steps - frames_encoded;
    let mut facts = Facts::default();
    facts
        .add("exported", format_args!("{steps} steps, {}", duration(*seconds)))
        .add("episodes", episodes)
        .add("frames", format_args!("{copied} copied, {frames_encoded} encoded again"));
    for (reason, steps) in left_out {
        facts.add("left out", format_args!("{reason}: {steps} steps"));
    }
    facts.text()
}

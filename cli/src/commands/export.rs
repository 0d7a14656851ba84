//! `playtrace export` writes a corpus as a LeRobot data set, or a copy of a run that can be shared.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, Args};
use indicatif::DecimalBytes;
use playtrace_cli::{
    output::{Facts, Format},
    terminal::Terminal,
};
use playtrace_curator::{ExportOptions, ExportReport, LeRobotVersion, RunExportReport};
use playtrace_schemas::{
    corpus::{Split, flag},
    folder::{self, FolderKind},
};

use crate::args::one_of;
use playtrace_cli::output::duration;

#[derive(Args)]
pub struct ExportArgs {
    /// The corpus to export, or a run to copy without its real frames and keys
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
    /// Export only this game
    #[arg(long, value_name = "NAME")]
    game: Option<String>,
    /// Export only this split
    #[arg(long, value_parser = one_of(&[("train", Split::Train), ("val", Split::Val), ("test", Split::Test)]))]
    split: Option<Split>,
    /// Also export steps with these flags, which are known to be wrong
    #[arg(long, value_name = "FLAG,…", value_delimiter = ',', value_parser = flag::KNOWN_WRONG)]
    keep_flags: Vec<String>,
}

pub fn run(args: ExportArgs, format: Format) -> Result<()> {
    let ExportArgs { source, format: version, out, gamewam, game, split, keep_flags } = args;
    let name = source.display();
    if FolderKind::detect(&source)? == FolderKind::Run {
        let has_filter = game.is_some() || split.is_some() || !keep_flags.is_empty();
        ensure!(
            version.is_none() && !gamewam && !has_filter,
            "{name} holds a run, to which the options for a corpus do not apply; give only --out"
        );
        return format.print(&playtrace_curator::export_run(&source, &out)?, describe_run);
    }
    let remedy = "give a corpus, as made by `playtrace curate`, or a run";
    folder::expect(&source, FolderKind::Corpus, remedy)?;
    let version = version.with_context(|| {
        format!("{name} holds a corpus; give --format lerobot-v3 or --format lerobot-v2.1")
    })?;
    let export = ExportOptions { corpus: source, out, version, gamewam, game, split, keep_flags };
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
    let ExportReport { episodes, steps, seconds, frames_encoded, left_out } = exported;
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

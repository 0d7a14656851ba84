//! `export`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgAction, Args};
use playtrace_cli::{
    output::{Facts, Format},
    terminal::Terminal,
};
use playtrace_curator::{Export, Exported, Version};
use playtrace_schemas::corpus::Split;

use crate::{args::one_of, describe::duration};

#[derive(Args)]
pub struct ExportArgs {
    /// The corpus's folder
    corpus: PathBuf,
    /// v2.1 is for LeRobot up to 0.3, and v3 for later ones
    #[arg(long, value_parser = one_of(&[("lerobot-v2.1", Version::V2), ("lerobot-v3", Version::V3)]))]
    format: Version,
    /// A new or empty folder
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Raw keys and counts, or the actions that the GameWAM authors' loader reads
    #[arg(long, default_value = "raw", action = ArgAction::Set, value_parser = one_of(&[("raw", false), ("gamewam", true)]))]
    layout: bool,
    /// Only this game
    #[arg(long, value_name = "NAME")]
    game: Option<String>,
    /// Only this split
    #[arg(long, value_parser = one_of(&[("train", Split::Train), ("val", Split::Val), ("test", Split::Test)]))]
    split: Option<Split>,
}

impl From<ExportArgs> for Export {
    fn from(ExportArgs { corpus, format, out, layout, game, split }: ExportArgs) -> Self {
        Self { corpus, out, version: format, gamewam: layout, game, split }
    }
}

pub fn run(args: ExportArgs, format: Format) -> Result<()> {
    format.print(&playtrace_curator::export(&args.into(), &Terminal::default())?, describe)
}

fn describe(Exported { episodes, steps, seconds, frames_encoded, left_out }: &Exported) -> String {
    let mut facts = Facts::default();
    facts
        .add("exported", format_args!("{steps} steps, {}", duration(*seconds)))
        .add("episodes", episodes)
        .add(
            "frames",
            format_args!("{} copied, {frames_encoded} encoded again", steps - frames_encoded),
        );
    for (reason, steps) in left_out {
        facts.add("left out", format_args!("{reason}: {steps} steps"));
    }
    facts.text()
}

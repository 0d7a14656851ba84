//! `playtrace correct`.

use std::{ops::RangeInclusive, path::PathBuf};

use anyhow::Result;
use clap::{ArgGroup, Args};
use playtrace_cli::{
    output::{Format, fail_with},
    terminal::Terminal,
};
use playtrace_curator::Edit;
use playtrace_schemas::Mode;
use playtrace_util::progress::Progress;

use crate::{args::one_of, describe_corpus};

#[derive(Args)]
#[command(group(ArgGroup::new("edit").required(true).multiple(true).args(["mode", "exclude", "include", "task", "erase"])))]
pub struct CorrectArgs {
    /// The corpus's folder
    pub corpus: PathBuf,
    /// An episode_id, or any unique start of one
    #[arg(long, value_name = "ID")]
    episode: String,
    /// Both are included [default: the whole episode]
    #[arg(long, value_name = "FIRST-LAST", value_parser = steps)]
    steps: Option<RangeInclusive<u32>>,
    /// What their pictures show; the game's other steps are relabelled by what this teaches
    #[arg(long, value_parser = one_of(&[("gameplay", Mode::Gameplay), ("gui", Mode::Gui)]))]
    mode: Option<Mode>,
    /// Flag them as excluded, which keeps them out of training and clips
    #[arg(long, conflicts_with = "include")]
    exclude: bool,
    /// Undo --exclude
    #[arg(long)]
    include: bool,
    /// What the player was doing
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Remove them for good from the tables, the evidence and the video; the source keeps them
    #[arg(long, conflicts_with_all = ["mode", "exclude", "include", "task"])]
    erase: bool,
}

impl From<CorrectArgs> for Edit {
    fn from(
        CorrectArgs { episode, steps, mode, exclude, include, task, erase, .. }: CorrectArgs,
    ) -> Self {
        Self {
            episode_id: episode,
            steps,
            mode,
            exclude: (exclude || include).then_some(exclude),
            task,
            erase,
        }
    }
}

fn steps(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range =
        first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| first..=last);
    range
        .filter(|range| !range.is_empty())
        .ok_or("give a step, or the first and the last, as in 120-180")
}

pub fn run(args: CorrectArgs, format: Format) -> Result<()> {
    let (corpus, erases) = (args.corpus.clone(), args.erase);
    let terminal = Terminal::default();
    let report = playtrace_curator::correct(&corpus, args.into(), &terminal)?;
    if erases && report.failed.is_empty() {
        terminal.note(
            "the steps are erased, and the recording's later episodes may have new numbers; its \
             source and any export still have them, and `playtrace forget RUN` clears a run's copies",
        );
    }
    format.print(&report, describe_corpus::report)?;
    fail_with(&report.failed, "the correction is stored; recordings that could not be relabelled")
}

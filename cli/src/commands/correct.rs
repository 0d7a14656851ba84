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

use crate::{args::one_of, describe};

#[derive(Args)]
#[command(group(ArgGroup::new("edit").required(true).multiple(true).args(["mode", "exclude", "include", "task", "erase"])))]
pub struct CorrectArgs {
    /// The corpus's folder
    pub corpus: PathBuf,
    /// The episode to correct: its episode_id, or any unique prefix of that
    #[arg(long, value_name = "ID")]
    episode: String,
    /// The steps to correct, including the first and the last [default: the whole episode]
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_steps)]
    steps: Option<RangeInclusive<u32>>,
    /// The mode that the steps' pictures show. The game's other steps are relabelled by what this teaches
    #[arg(long, value_parser = one_of(&[("gameplay", Mode::Gameplay), ("gui", Mode::Gui)]))]
    mode: Option<Mode>,
    /// Flag the steps as excluded, which keeps them out of training and clips
    #[arg(long, conflicts_with = "include")]
    exclude: bool,
    /// Undo --exclude
    #[arg(long)]
    include: bool,
    /// What the player was doing during the steps
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// Remove the steps for good from the tables, the evidence and the video. The source keeps them
    #[arg(long, conflicts_with_all = ["mode", "exclude", "include", "task"])]
    erase: bool,
}

fn parse_steps(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("give a step, or the first and the last, as in 120-180"),
    }
}

pub fn run(args: CorrectArgs, format: Format) -> Result<()> {
    let CorrectArgs { corpus, episode, steps, mode, exclude, include, task, erase } = args;
    let exclude = (exclude || include).then_some(exclude);
    let edit = Edit { episode_id: episode, steps, mode, exclude, task, erase };
    let terminal = Terminal::default();
    let report = playtrace_curator::correct(&corpus, edit, &terminal)?;
    if erase && report.failed.is_empty() {
        terminal.note(
            "the steps are erased, and the recording's later episodes may have new numbers; its \
             source and any export still have them, and `playtrace forget RUN` clears a run's copies",
        );
    }
    format.print(&report, describe::corpus::report)?;
    fail_with(&report.failed, "the correction is stored; recordings that could not be relabelled")
}

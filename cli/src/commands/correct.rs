//! `playtrace correct`.

use std::{ops::RangeInclusive, path::PathBuf};

use anyhow::Result;
use clap::{ArgGroup, Args};
use playtrace_cli::{
    output::{Format, fail_with},
    terminal::Terminal,
};
use playtrace_curator::{Edit, ScreenEdit, correct_screen, correct_steps};
use playtrace_schemas::Mode;
use playtrace_util::progress::Progress;

use crate::{
    args::{one_of, parse_steps},
    describe,
};

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).args(["episode", "screen"])))]
#[command(group(ArgGroup::new("edit").required(true).multiple(true).args(["mode", "name", "exclude", "include", "task", "note", "erase"])))]
pub struct CorrectArgs {
    /// The corpus's folder
    pub corpus: PathBuf,
    /// The episode to correct: its episode_id, or any unique prefix of that
    #[arg(long, value_name = "ID")]
    episode: Option<String>,
    /// The screen to settle in every recording: its id from `list CORPUS screens`, or any unique prefix of that
    #[arg(long, value_name = "ID", conflicts_with_all = ["steps", "exclude", "include", "task", "note", "erase"])]
    screen: Option<String>,
    /// The steps to correct, including the first and the last [default: the whole episode]
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_steps)]
    steps: Option<RangeInclusive<u32>>,
    /// The mode that the steps or the screen show. A correction of steps also spreads to the game's look-alike pictures
    #[arg(long, value_parser = one_of(&[("gameplay", Mode::Gameplay), ("gui", Mode::Gui)]))]
    mode: Option<Mode>,
    /// The screen's name, such as "inventory", or "" for none. Without --mode, this confirms the screen's present mode
    #[arg(long, value_name = "TEXT", conflicts_with = "episode")]
    name: Option<String>,
    /// Flag the steps as excluded, which keeps them out of training and clips
    #[arg(long, conflicts_with = "include")]
    exclude: bool,
    /// Undo --exclude
    #[arg(long)]
    include: bool,
    /// What the player was doing during the steps
    #[arg(long, value_name = "TEXT")]
    task: Option<String>,
    /// A note on the steps, such as what went wrong at a mark, or "" to remove one. `list marks` and clips show it
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Remove the steps for good from the tables, the evidence and the video. The source keeps them
    #[arg(long, conflicts_with_all = ["mode", "exclude", "include", "task", "note"])]
    erase: bool,
}

pub fn run(args: CorrectArgs, format: Format) -> Result<()> {
    let CorrectArgs {
        corpus,
        episode,
        screen,
        steps,
        mode,
        name,
        exclude,
        include,
        task,
        note,
        erase,
    } = args;
    let terminal = Terminal::default();
    let corrected = match screen {
        Some(screen_id) => correct_screen(&corpus, ScreenEdit { screen_id, mode, name }, &terminal),
        None => {
            let episode_id = episode.expect("clap requires an episode or a screen");
            let exclude = (exclude || include).then_some(exclude);
            correct_steps(
                &corpus,
                Edit { episode_id, steps, mode, exclude, task, note, erase },
                &terminal,
            )
        }
    }?;
    let report = &corrected.report;
    if erase && report.failed.is_empty() {
        terminal.note(
            "the steps are erased, and the recording's later episodes may have new numbers; its \
             source and any export still have them, and `playtrace forget RUN` clears a run's copies",
        );
    }
    format.print(&corrected, |corrected| {
        describe::corpus::report(report) + &describe::changes::correction(corrected)
    })?;
    describe::screens::warn_if_doubtful(&report.corpus, &corpus);
    fail_with(&report.failed, "the correction is stored; recordings that could not be relabelled")
}

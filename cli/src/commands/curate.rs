//! `playtrace curate`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use playtrace_cli::{
    output::{Format, fail_with, name_failures},
    terminal::Terminal,
};
use playtrace_curator::{Options, Part, Prepared};
use playtrace_recorder::Settings;
use playtrace_schemas::{Rate, Size, corpus::SplitBy};

use crate::{args::one_of, describe_corpus};

#[derive(Args)]
pub struct CurateArgs {
    /// Recordings (playtrace, VPT, OWAMcap, OWL Control or LeRobot), or folders or s3:// prefixes to
    /// search for them; with none, the corpus is brought up to date with its corrections
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// A new folder, or a corpus to add to, on a disk or at s3://
    #[arg(long, value_name = "CORPUS")]
    out: PathBuf,
    /// Steps a second [default: the corpus's; at first 20, or that of a source that comes in steps]
    #[arg(long, value_name = "HZ", requires = "inputs")]
    rate: Option<Rate>,
    /// Stretch pictures to this size [default: the corpus's, at first 224x224]
    #[arg(long, value_name = "WxH", requires = "inputs")]
    size: Option<Size>,
    /// The game's name, or its profile, in place of the one in each input; built in are minecraft,
    /// minetest, doom and generic. A profile's chats and masks are removed from the corpus for good
    #[arg(long, value_name = "NAME|FILE.toml")]
    game: Option<String>,
    /// The team's settings, whose games apply to testers' recordings [default: playtrace.toml, here or beside playtrace]
    #[arg(long, value_name = "FILE", requires = "inputs")]
    config: Option<PathBuf>,
    /// Who played, in place of the tester in each input
    #[arg(long, value_name = "ID", requires = "inputs")]
    tester: Option<String>,
    /// What they were asked to do, in place of the task in each input
    #[arg(long, value_name = "TEXT", requires = "inputs")]
    task: Option<String>,
    /// The camera of a LeRobot data set [default: one that the corpus was given before, or a colour one]
    #[arg(long, value_name = "NAME", requires = "inputs")]
    camera: Option<String>,
    /// Ignore the modes that an engine logged, infer them, and report how well the two agree
    #[arg(long, conflicts_with = "no_infer_modes")]
    infer_modes: bool,
    /// Undo --infer-modes, which holds until then
    #[arg(long)]
    no_infer_modes: bool,
    /// Move input by the lag that the sync audit measures
    #[arg(long, conflicts_with = "no_fix_sync")]
    fix_sync: bool,
    /// Undo --fix-sync, which holds until then
    #[arg(long)]
    no_fix_sync: bool,
    /// Also take in recordings that `play --window` made of a model's own play
    #[arg(long, requires = "inputs")]
    model_play: bool,
    /// What must never be in two splits [default: the corpus's, at first recording]
    #[arg(long, value_name = "UNIT", value_parser = one_of(&[("recording", SplitBy::Recording), ("tester", SplitBy::Tester)]))]
    split_by: Option<SplitBy>,
    /// The most event clips to index [default: the corpus's, at first 200000]
    #[arg(long, value_name = "N")]
    clips: Option<u32>,
    /// Threads that decode and encode [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Do only the Ith of N shares, from 1, and leave it for `merge`
    #[arg(long, value_name = "I/N", requires = "inputs")]
    pub part: Option<Part>,
}

impl TryFrom<CurateArgs> for Options {
    type Error = anyhow::Error;

    fn try_from(args: CurateArgs) -> Result<Self> {
        let config = match args.config {
            None if !args.inputs.is_empty() => Settings::find_file()?,
            given => given,
        };
        let team_profiles =
            config.map(|file| Settings::read(&file)).transpose()?.map(|team| team.games);
        let switch = |on: bool, off: bool| (on || off).then_some(on);
        Ok(Self {
            inputs: args.inputs,
            out: args.out,
            rate: args.rate,
            size: args.size,
            game: args.game,
            team_profiles,
            tester: args.tester,
            task: args.task,
            camera: args.camera,
            infer_modes: switch(args.infer_modes, args.no_infer_modes),
            fix_sync: switch(args.fix_sync, args.no_fix_sync),
            model_play: args.model_play,
            split_by: args.split_by,
            clip_budget: args.clips,
            jobs: args.jobs.map(NonZeroUsize::get),
        })
    }
}

pub fn run(args: CurateArgs, format: Format) -> Result<()> {
    match args.part {
        Some(part) => curate_part(&args.try_into()?, part, format),
        None => curate(&args.try_into()?, format),
    }
}

fn curate_part(options: &Options, part: Part, format: Format) -> Result<()> {
    let prepared = playtrace_curator::curate_part(options, part, &Terminal::default())?;
    format.print(&prepared, |prepared| {
        let (Prepared { recordings, encoded, .. }, out) = (prepared, options.out.display());
        format!(
            "part {part} has {recordings} recordings, and encoded {encoded}; once all parts have \
             ended, run `playtrace merge {out}`"
        )
    })?;
    fail_with(&prepared.failed, "inputs that failed")
}

fn curate(options: &Options, format: Format) -> Result<()> {
    let report = playtrace_curator::curate(options, &Terminal::default())?;
    name_failures(&report.failed);
    format.print(&report, |report| match report.curated == 0 && !options.inputs.is_empty() {
        true => "nothing was curated".into(),
        false => describe_corpus::report(report),
    })?;
    let (failed, curated) = (report.failed.len(), report.curated);
    ensure!(failed == 0, "inputs that failed: {failed}; curated: {curated}");
    Ok(())
}

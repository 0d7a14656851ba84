//! `playtrace curate`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use playtrace_cli::{
    output::{Format, fail_with, name_failures},
    terminal::Terminal,
};
use playtrace_curator::{Options, Shard, ShardReport};
use playtrace_recorder::Settings;
use playtrace_schemas::{Rate, Size, corpus::SplitBy};

use crate::{args::one_of, describe};

#[derive(Args)]
pub struct CurateArgs {
    /// Recordings (playtrace, VPT, OWAMcap, OWL Control or LeRobot), videos with no log, or folders
    /// or s3:// prefixes to search for them. With no input, the corpus is brought up to date with its
    /// corrections
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// A new folder, or a corpus to add to, on a disk or at s3://
    #[arg(long, value_name = "CORPUS")]
    out: PathBuf,
    /// Steps per second [default: the corpus's; at first 20, or the rate of a source that is already in steps]
    #[arg(long, value_name = "HZ", requires = "inputs")]
    rate: Option<Rate>,
    /// Stretch the pictures to this size [default: the corpus's, at first 224x224]
    #[arg(long, value_name = "WxH", requires = "inputs")]
    size: Option<Size>,
    /// The game's name, or its profile, in place of the one in each input. The built-in games are minecraft,
    /// minetest, doom and generic. The chats and masked areas that a profile lists are removed from the corpus for good
    #[arg(long, value_name = "NAME|FILE.toml")]
    game: Option<String>,
    /// The team's settings, whose game profiles apply to testers' recordings [default: playtrace.toml, here or beside playtrace]
    #[arg(long, value_name = "FILE", requires = "inputs")]
    config: Option<PathBuf>,
    /// Who played, in place of the tester in each input
    #[arg(long, value_name = "ID", requires = "inputs")]
    tester: Option<String>,
    /// What the tester was asked to do, in place of the task in each input
    #[arg(long, value_name = "TEXT", requires = "inputs")]
    task: Option<String>,
    /// The camera to read from a LeRobot data set [default: one that the corpus was given before, or a colour one]
    #[arg(long, value_name = "NAME", requires = "inputs")]
    camera: Option<String>,
    /// Ignore the modes that an engine logged, infer them, and report how well the two agree
    #[arg(long, conflicts_with = "no_infer_modes")]
    infer_modes: bool,
    /// Undo --infer-modes, which otherwise stays on for the recordings that it was given for
    #[arg(long)]
    no_infer_modes: bool,
    /// Shift the input in time by the lag that the sync audit measures
    #[arg(long, conflicts_with = "no_fix_sync")]
    fix_sync: bool,
    /// Undo --fix-sync, which otherwise stays on for the recordings that it was given for
    #[arg(long)]
    no_fix_sync: bool,
    /// Also take in recordings that `play --window` made of a model's own play
    #[arg(long, requires = "inputs")]
    model_play: bool,
    /// The unit that is never shared between the train, val and test splits [default: the corpus's, at first recording]
    #[arg(long, value_name = "UNIT", value_parser = one_of(&[("recording", SplitBy::Recording), ("tester", SplitBy::Tester)]))]
    split_by: Option<SplitBy>,
    /// The maximum number of event clips to index [default: the corpus's, at first 200000]
    #[arg(long, value_name = "N")]
    clips: Option<u32>,
    /// The number of threads that decode and encode [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Encode only the Ith of N shares of the inputs, counting from 1, and leave the result for `merge`
    #[arg(long, value_name = "I/N", requires = "inputs")]
    pub part: Option<Shard>,
}

fn options(args: CurateArgs) -> Result<Options> {
    let config = match args.config {
        None if !args.inputs.is_empty() => Settings::find_file()?,
        given => given,
    };
    let team_profiles =
        config.map(|file| Settings::read(&file)).transpose()?.map(|team| team.games);
    let switch = |on: bool, off: bool| (on || off).then_some(on);
    Ok(Options {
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

pub fn run(args: CurateArgs, format: Format) -> Result<()> {
    match args.part {
        Some(shard) => curate_shard(&options(args)?, shard, format),
        None => curate(&options(args)?, format),
    }
}

fn curate_shard(options: &Options, shard: Shard, format: Format) -> Result<()> {
    let report = playtrace_curator::curate_shard(options, shard, &Terminal::default())?;
    format.print(&report, |ShardReport { recordings, encoded, .. }| {
        format!(
            "part {shard} has {recordings} recordings, and encoded {encoded}; once all parts have \
             ended, run `playtrace merge {}`",
            options.out.display()
        )
    })?;
    fail_with(&report.failed, "inputs that failed")
}

fn curate(options: &Options, format: Format) -> Result<()> {
    let report = playtrace_curator::curate(options, &Terminal::default())?;
    name_failures(&report.failed);
    format.print(&report, |report| match report.curated == 0 && !options.inputs.is_empty() {
        true => "nothing was curated".into(),
        false => describe::corpus::report(report),
    })?;
    describe::screens::warn_if_doubtful(&report.corpus, &options.out);
    let failed = report.failed.len();
    ensure!(failed == 0, "inputs that failed: {failed}; curated: {}", report.curated);
    Ok(())
}

//! `curate`, `merge`, `correct` and `rebuild`.

use std::{
    num::NonZeroUsize,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use playtrace_cli::{
    output::{Facts, Format, fail_with, name_failures},
    terminal::Terminal,
};
use playtrace_curator::{Edit, Options, Part, Prepared, Report};
use playtrace_recorder::Settings;
use playtrace_schemas::{Mode, Rate, Size, corpus::SplitBy};
use playtrace_util::progress::Progress;

use crate::{args::one_of, describe_corpus::corpus};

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

#[derive(Args)]
pub struct MergeArgs {
    /// What the parts had as --out
    pub corpus: PathBuf,
    /// Threads that label [default: one for each core]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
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

pub fn merge(MergeArgs { corpus, jobs }: &MergeArgs, format: Format) -> Result<()> {
    let report = playtrace_curator::merge(corpus, jobs.map(Into::into), &Terminal::default())?;
    format.print(&report, describe)?;
    fail_with(&report.failed, "inputs that failed")
}

fn curate(options: &Options, format: Format) -> Result<()> {
    let report = playtrace_curator::curate(options, &Terminal::default())?;
    name_failures(&report.failed);
    format.print(&report, |report| match report.curated == 0 && !options.inputs.is_empty() {
        true => "nothing was curated".into(),
        false => describe(report),
    })?;
    let (failed, curated) = (report.failed.len(), report.curated);
    ensure!(failed == 0, "inputs that failed: {failed}; curated: {curated}");
    Ok(())
}

pub fn correct(args: CorrectArgs, format: Format) -> Result<()> {
    let (corpus, erases) = (args.corpus.clone(), args.erase);
    let terminal = Terminal::default();
    let report = playtrace_curator::correct(&corpus, args.into(), &terminal)?;
    if erases && report.failed.is_empty() {
        terminal.note(
            "the steps are erased, and the recording's later episodes may have new numbers; its \
             source and any export still have them, and `playtrace forget RUN` clears a run's copies",
        );
    }
    format.print(&report, describe)?;
    fail_with(&report.failed, "the correction is stored; recordings that could not be relabelled")
}

pub fn rebuild(corpus: &Path, format: Format) -> Result<()> {
    let report = playtrace_curator::rebuild(corpus, &Terminal::default())?;
    format.print(&report, describe)?;
    fail_with(&report.failed, "corpus.json is rebuilt; recordings that must be curated again")
}

fn describe(Report { curated, encoded, relabelled, corpus: summary, .. }: &Report) -> String {
    let work = format!(
        "{encoded} encoded, {relabelled} relabelled, of {}",
        summary.recordings.max(*curated)
    );
    corpus(summary) + &Facts::default().add("this time", work).text()
}

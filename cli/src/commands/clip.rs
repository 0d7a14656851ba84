//! `playtrace clip`.

use std::{ops::RangeInclusive, path::PathBuf};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use playtrace_cli::{
    output::{Format, fail_with},
    selection_args::SelectionArgs,
    terminal::Terminal,
};
use playtrace_curator::clip::{ClipOptions, ClipReport, ClipTarget, write_clip, write_mark_clips};
use playtrace_schemas::corpus::Selection;
use playtrace_storage::Corpus;

use crate::{args::parse_steps, describe};

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).args(["marks", "episode"])))]
pub struct ClipArgs {
    /// The corpus or CORPUS@NAME, on a disk or at s3://
    corpus: PathBuf,
    /// Write a clip of every mark that passes the filters
    #[arg(long)]
    marks: bool,
    /// Write a clip of this episode: its episode_id, or any unique prefix of that
    #[arg(long, value_name = "ID")]
    episode: Option<String>,
    /// The steps to show, including the first and the last [default: the whole episode]
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_steps, conflicts_with = "marks")]
    steps: Option<RangeInclusive<u32>>,
    /// The folder for the clips. Other files in it are left alone
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Where the source recordings are, if they have moved since they were curated. It can be repeated
    #[arg(long, value_name = "DIR")]
    sources: Vec<PathBuf>,
    /// How much to show before each mark
    #[arg(long, value_name = "SECONDS", default_value_t = ClipOptions::SECONDS_BEFORE_MARK, value_parser = parse_seconds, conflicts_with = "episode")]
    before: f64,
    /// How much to show after each mark
    #[arg(long, value_name = "SECONDS", default_value_t = ClipOptions::SECONDS_AFTER_MARK, value_parser = parse_seconds, conflicts_with = "episode")]
    after: f64,
    #[command(flatten)]
    filters: SelectionArgs,
}

fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=3600.0).contains(seconds));
    seconds.ok_or("give a number of seconds from 0 to 3600")
}

pub fn run(args: ClipArgs, format: Format) -> Result<()> {
    let ClipArgs { corpus, episode, steps, out, sources, before, after, filters, .. } = args;
    let selection = Selection::from(filters);
    ensure!(
        episode.is_none() || selection.is_everything(),
        "filters choose among marks; leave them out, or give --marks in place of --episode"
    );
    let span = episode.map(|episode_id| ClipTarget::Span { episode_id, steps });
    let options = ClipOptions {
        sources,
        seconds_before_mark: before,
        seconds_after_mark: after,
        ..ClipOptions::new(out)
    };
    let corpus = Corpus::open(&corpus)?;
    let terminal = Terminal::default();
    let report = corpus.read(&selection, |selected| match &span {
        Some(span) => {
            let clip = write_clip(&corpus.location, &selected, span, &options)?;
            Ok(ClipReport { clips: vec![clip], ..ClipReport::default() })
        }
        None => write_mark_clips(&corpus.location, &selected, &options, &terminal),
    })?;
    drop(terminal);
    format.print(&report, describe::marks::clips)?;
    describe::marks::note_shortfalls(&report);
    fail_with(&report.failed, "clips that could not be written")
}

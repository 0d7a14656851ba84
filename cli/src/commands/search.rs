//! `playtrace search`.

use std::{
    collections::HashMap,
    env,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, builder::NonEmptyStringValueParser, value_parser};
use playtrace_cli::{
    output::{Format, fail_with},
    selection_args::SelectionArgs,
    terminal::Terminal,
};
use playtrace_curator::{
    SubsetReport, check_subset_name, freeze_subset,
    search::{
        DEFAULT_LIMIT, Found, Hit, PictureModel, Query, Search, UnusableImage, check_hits_file,
        search, write_hits_file,
    },
};
use playtrace_schemas::corpus::Selection;
use playtrace_storage::Corpus;
use playtrace_util::progress::Progress;
use serde::Serialize;

use crate::describe::corpus::columns;

/// A PNG file of the largest picture that can be decoded is smaller than this.
const MAX_IMAGE_BYTES: u64 = 300 << 20;

#[derive(Args)]
#[command(group = ArgGroup::new("query").required(true).args(["image", "text", "like", "rare"]))]
pub struct SearchArgs {
    /// The corpus or CORPUS@NAME, on a disk or at s3://
    corpus: PathBuf,
    /// Find the moments that look like this PNG or JPEG screenshot
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// Find these words in tasks, notes and screens' names, and in the pictures themselves
    #[arg(long, value_name = "WORDS")]
    text: Option<String>,
    /// Find the moments that look like a step of this episode
    #[arg(long, value_name = "EPISODE", requires = "step", value_parser = NonEmptyStringValueParser::new())]
    like: Option<String>,
    /// The step of the episode that --like names
    #[arg(long, value_name = "N", conflicts_with_all = ["image", "text", "rare"])]
    step: Option<u32>,
    /// Find the footage that is least like the rest of its game
    #[arg(long)]
    rare: bool,
    /// The most hits to give
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT as u32, value_parser = value_parser!(u32).range(1..))]
    limit: u32,
    /// Leave out the hits that score less than this, from 0 to 1
    #[arg(long, value_name = "SCORE", default_value_t = 0.0, value_parser = parse_score)]
    min_score: f32,
    /// For --text, how many pictures the image-text model sees; 0 needs no model
    #[arg(long, value_name = "N", default_value_t = PictureModel::DEFAULT_PICTURES, conflicts_with_all = ["image", "like", "rare"])]
    pictures: usize,
    /// For --text, a SigLIP model on Hugging Face, or its folder
    #[arg(long, value_name = "NAME|DIR", default_value = PictureModel::DEFAULT_NAME, conflicts_with_all = ["image", "like", "rare"])]
    model: String,
    /// Freeze the hits as the subset CORPUS@NAME
    #[arg(long, value_name = "NAME")]
    subset: Option<String>,
    /// Write the hits as spans for --from, in CSV or, if the name ends in .parquet, in Parquet
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    filters: SelectionArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    found: Found,
    #[serde(skip_serializing_if = "Option::is_none")]
    subset: Option<SubsetReport>,
}

pub fn run(args: SearchArgs, format: Format) -> Result<()> {
    let terminal = Terminal::default();
    let corpus = Corpus::open(&args.corpus)?;
    args.out.as_deref().map(check_hits_file).transpose()?;
    if let Some(name) = &args.subset {
        check_subset_name(name, &corpus.location.manifest()?, &corpus.location.name())?;
    }
    let request = Search {
        query: query(&args)?,
        selection: args.filters.into(),
        limit: args.limit as usize,
        min_score: args.min_score,
    };
    let found = search(&corpus, &request, &terminal).map_err(|cause| match &args.image {
        Some(file) if cause.is::<UnusableImage>() => cause.context(file.display().to_string()),
        _ => cause,
    })?;
    found.skipped.iter().for_each(|sentence| terminal.warn(sentence));
    args.out.map(|path| write_hits_file(&path, &found.hits)).transpose()?;
    let subset = args.subset.map(|name| freeze(&corpus, &name, &found.hits, &terminal));
    let report = Report { found, subset: subset.transpose()? };
    format.print(&report, |report| describe(report, &corpus))?;
    let failed = report.subset.map(|subset| subset.failed).unwrap_or_default();
    fail_with(&failed, "recordings that could not be brought up to date")
}

fn query(args: &SearchArgs) -> Result<Query> {
    if let Some(file) = &args.image {
        return read_image(file).map(Query::Image);
    }
    if let Some(text) = args.text.clone() {
        let executable = env::current_exe()?;
        let model = PictureModel { executable, name: args.model.clone(), pictures: args.pictures };
        return Ok(Query::Words { text, model: Some(model) });
    }
    Ok(match args.like.clone().zip(args.step) {
        Some((episode_id, step)) => Query::Like { episode_id, step },
        None => Query::Rare,
    })
}

fn read_image(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = fs_err::File::open(path);
    let read = file.and_then(|file| file.take(MAX_IMAGE_BYTES).read_to_end(&mut bytes));
    read.context("--image needs a PNG or JPEG file").map(|_| bytes)
}

/// The hits of a search in a subset are frozen in its corpus, with the labels that they have there.
fn freeze(corpus: &Corpus, name: &str, hits: &[Hit], terminal: &Terminal) -> Result<SubsetReport> {
    ensure!(!hits.is_empty(), "there are no hits, so the subset {name} was not made");
    let whole = corpus.location.name();
    if corpus.subset.is_some() {
        let [frozen, current] =
            [corpus.select(&Selection::default())?.manifest, corpus.location.manifest()?]
                .map(|manifest| manifest.recordings.into_iter().map(|own| (own.id, own.evidence)))
                .map(HashMap::<_, _>::from_iter);
        let has_changed = |id: &&String| frozen.get(*id) != current.get(*id);
        if let Some(id) = hits.iter().map(|hit| &hit.recording_id).find(has_changed) {
            anyhow::bail!(
                "{id} has been curated again since {} was frozen, so the subset {name} was not \
                 made; search {} itself",
                corpus.name().display(),
                whole.display()
            );
        }
    }
    let spans = Some(hits.iter().map(Hit::span).collect());
    freeze_subset(&whole, name, Selection { spans, ..Selection::default() }, terminal)
}

fn describe(Report { found, subset }: &Report, corpus: &Corpus) -> String {
    if found.hits.is_empty() {
        return "no hits".into();
    }
    let has_text = found.hits.iter().any(|hit| hit.matched.is_some());
    let header =
        ["score", "episode", "step", "steps", "game", if has_text { "matched" } else { "" }];
    let rows = found.hits.iter().map(|hit| {
        [
            format!("{:.3}", hit.score),
            hit.episode_id.clone(),
            hit.step.to_string(),
            format!("{}-{}", hit.start, hit.start + hit.steps - 1),
            hit.game.clone(),
            hit.matched.clone().unwrap_or_default(),
        ]
    });
    let table = columns([header.map(String::from)].into_iter().chain(rows).collect());
    let Some(SubsetReport { subset, .. }) = subset else { return table };
    let frozen = Corpus { subset: Some(subset.name.clone()), ..corpus.clone() };
    format!("{table}\n{} steps are frozen as {}", subset.steps, frozen.name().display())
}

fn parse_score(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|score| (0.0..=1.0).contains(score)).ok_or("give a number from 0 to 1")
}

//! Writes bug clips: an MP4 of some steps with their input drawn in, beside a short text.
//!
//! The corpus decides what a clip may show. Its steps table gives the times and the input, and the
//! source recording, if it can be reached, only lends sharper pictures of those same times.
//!
//! | File | What it does |
//! |---|---|
//! | `excerpt.rs` | Reads the steps that a clip covers, and hides the excluded ones |
//! | `locate.rs` | Finds the source recording, and checks that it is the one that was curated |
//! | `source_footage.rs`, `corpus_footage.rs` | Give the picture for each moment |
//! | `soundtrack.rs` | Gives the sound, if the corpus has any |
//! | `controls.rs`, `overlay.rs`, `text.rs` | Name the input, draw it, and write it down |
//! | `render.rs`, `output.rs` | Encode the video, and name the two files |
//!
//! ```no_run
//! use playtrace_curator::clip::{ClipOptions, ClipTarget, write_clip};
//! use playtrace_schemas::corpus::Selection;
//! use playtrace_storage::Corpus;
//!
//! let corpus = Corpus::open("corpus".as_ref())?;
//! let target = ClipTarget::Mark { episode_id: "4da9a3a0".into(), step: 310 };
//! let options = ClipOptions::new("clips".into());
//! let clip = corpus.read(&Selection::default(), |selected| {
//!     write_clip(&corpus.location, &selected, &target, &options)
//! })?;
//! println!("wrote {}", clip.video.display());
//! # anyhow::Ok(())
//! ```

mod controls;
mod corpus_footage;
mod excerpt;
mod locate;
mod output;
mod overlay;
mod render;
mod soundtrack;
mod source_footage;
mod text;
mod types;

use anyhow::{Context, Result};
use playtrace_schemas::corpus::{Corrections, Entry};
use playtrace_storage::{Location, Selected};
use playtrace_util::progress::{Failure, Progress};
use rayon::prelude::*;

use crate::{ids, lists};
use corpus_footage::CorpusFootage;
use excerpt::{Excerpt, StepsTable};
use locate::SourceFinder;
use source_footage::SourceFootage;
pub use types::{ClipOptions, ClipReport, ClipTarget, PictureOrigin, WrittenClip};

/// Writes one clip and its text into `options.out`.
pub fn write_clip(
    location: &Location,
    selected: &Selected,
    target: &ClipTarget,
    options: &ClipOptions,
) -> Result<WrittenClip> {
    let clipper = Clipper::new(location, selected, options)?;
    let given = target.episode_id();
    let (entry, episode_id) = ids::find_episode(&selected.manifest.recordings, given)?
        .with_context(|| {
            let corpus = location.name();
            let corpus = corpus.display();
            format!(
                "{corpus} has no episode {given}; `playtrace list {corpus} episodes` lists them"
            )
        })?;
    let table = StepsTable::open(location, entry, clipper.corrections())?;
    let excerpt = match target {
        ClipTarget::Mark { step, .. } => table.around_mark(&episode_id, *step, options)?,
        ClipTarget::Span { steps, .. } => table.span(&episode_id, steps.clone())?,
    };
    clipper.write(entry, &[excerpt]).remove(0)
}

/// Writes a clip of each mark in the selected steps. A clip that fails stops no other.
pub fn write_mark_clips(
    location: &Location,
    selected: &Selected,
    options: &ClipOptions,
    progress: &dyn Progress,
) -> Result<ClipReport> {
    let clipper = Clipper::new(location, selected, options)?;
    let marks = lists::marks(location, selected)?;
    let mut report =
        ClipReport { lost_marks: lists::lost_marks(&selected.manifest), ..ClipReport::default() };
    progress.stage("clipping", 0, marks.len() as u64);
    for own_marks in marks.chunk_by(|a, b| a.recording_id == b.recording_id) {
        let mut entries = selected.manifest.recordings.iter();
        let entry = entries.find(|entry| entry.id == own_marks[0].recording_id);
        let entry = entry.expect("the marks were listed from these recordings");
        let read_excerpts = || -> Result<Vec<_>> {
            let table = StepsTable::open(location, entry, clipper.corrections())?;
            let shown =
                own_marks.iter().filter(|own| !own.excluded && !table.is_excluded_at(own.t_ns));
            shown.map(|mark| table.around_mark(&mark.episode_id, mark.step, options)).collect()
        };
        let excerpts = match read_excerpts() {
            Ok(excerpts) => excerpts,
            Err(cause) => {
                report.failed.push(Failure::new(&entry.source, &cause));
                continue;
            }
        };
        for _ in excerpts.len()..own_marks.len() {
            report.excluded_marks += 1;
            progress.advance("");
        }
        for (excerpt, result) in excerpts.iter().zip(clipper.write(entry, &excerpts)) {
            match result {
                Ok(clip) => report.clips.push(clip),
                Err(cause) => report.failed.push(Failure::new(excerpt.name(), &cause)),
            }
            progress.advance("");
        }
    }
    Ok(report)
}

struct Clipper<'a> {
    location: &'a Location,
    options: &'a ClipOptions,
    finder: SourceFinder,
    corrections: &'a Corrections,
    /// A subset ignores later exclusions. Its clips do not, since they show more than its steps,
    /// and are made to be passed on.
    corpus_corrections: Option<Corrections>,
}

impl<'a> Clipper<'a> {
    fn new(
        location: &'a Location,
        selected: &'a Selected,
        options: &'a ClipOptions,
    ) -> Result<Self> {
        output::check_folder(&options.out)?;
        let finder = SourceFinder::new(location, &selected.manifest, options)?;
        let is_subset = selected.manifest.subset_name.is_some();
        let corpus_corrections = is_subset.then(|| location.corrections()).transpose()?;
        Ok(Self {
            location,
            options,
            finder,
            corrections: &selected.corrections,
            corpus_corrections,
        })
    }

    fn corrections(&self) -> &Corrections {
        self.corpus_corrections.as_ref().unwrap_or(self.corrections)
    }

    /// Writes the clips of one recording, whose source is read once for all of them.
    fn write(&self, entry: &Entry, excerpts: &[Excerpt]) -> Vec<Result<WrittenClip>> {
        if excerpts.is_empty() {
            return Vec::new();
        }
        let out = &self.options.out;
        let from_source = self.finder.with_source(entry, |input| {
            let footage = SourceFootage::read(input, entry, excerpts)?;
            let write = |(excerpt, footage): (&Excerpt, Result<SourceFootage>)| {
                render::write(self.location, excerpt, &mut footage?, None, out)
            };
            Ok(excerpts.par_iter().zip(footage).map(write).collect::<Vec<_>>())
        });
        let from_source: Vec<Result<WrittenClip, String>> = match from_source {
            Ok(results) => {
                results.into_iter().map(|own| own.map_err(|cause| format!("{cause:#}"))).collect()
            }
            Err(cause) => excerpts.iter().map(|_| Err(format!("{cause:#}"))).collect(),
        };
        let or_from_corpus = |(excerpt, result): (&Excerpt, Result<WrittenClip, String>)| {
            result.or_else(|reason| {
                let mut footage = CorpusFootage::open(self.location, excerpt)?;
                render::write(self.location, excerpt, &mut footage, Some(reason), out)
            })
        };
        excerpts.par_iter().zip(from_source).map(or_from_corpus).collect()
    }
}

//! `export`: a corpus as a LeRobot data set.

mod card;
mod files;
mod gamewam;
mod meta;
pub(crate) mod native;
mod plan;
mod stats;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    corpus::{Entry, Manifest, Split, Step, read_rows},
    folder::{self, WriteLock},
    progress::Progress,
    seconds,
};
use serde::Serialize;

use files::Files;
use plan::Plan;

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    V2,
    V3,
}

pub struct Export {
    pub corpus: PathBuf,
    pub out: PathBuf,
    pub version: Version,
    /// The GameWAM authors' actions and state, in place of raw input.
    pub gamewam: bool,
    pub game: Option<String>,
    pub split: Option<Split>,
}

#[derive(Debug, Default, Serialize)]
pub struct Exported {
    pub episodes: usize,
    pub steps: usize,
    pub seconds: f64,
    /// The rest were copied.
    pub frames_encoded: usize,
    /// Steps, by the reason.
    pub left_out: BTreeMap<&'static str, u64>,
}

/// A vector of numbers in each row.
struct Feature {
    name: &'static str,
    names: Vec<String>,
    is_bool: bool,
}

/// What a data set's rows hold.
trait Layout {
    fn camera(&self) -> &'static str;
    fn features(&self) -> Vec<Feature>;
    /// A vector for each feature.
    fn row(&self, step: &Step, entry: &Entry) -> Result<Vec<Vec<f32>>>;
    /// The step as text, if [`native::STEP`] is to hold it.
    fn whole(&self, _step: &Step, _entry: &Entry) -> Option<String> {
        None
    }
}

pub fn export(export: &Export, progress: &dyn Progress) -> Result<Exported> {
    ensure!(
        !export.gamewam || export.version == Version::V2,
        "GameWAM's loader reads only v2.1; give --format lerobot-v2.1"
    );
    let manifest = Manifest::open(&export.corpus)?;
    folder::expect_free(&export.out)?;
    let plan = Plan::of(&manifest, export, progress)?;
    let layout: Box<dyn Layout> = match export.gamewam {
        true => gamewam::layout_for(&plan),
        false => Box::new(native::Native::of(&plan)),
    };
    let lacks_input = plan.recordings.iter().filter(|recording| recording.has_only_actions).count();
    if lacks_input > 0 && !export.gamewam {
        progress.warn(&format!(
            "recordings with the game's actions but no raw input, whose `action` is all 0: {lacks_input}; \
             --layout gamewam exports those"
        ));
    }
    let (was_there, _lock) = (export.out.exists(), WriteLock::take(&export.out)?);
    folder::expect_free(&export.out)?;
    write(export, &plan, &*layout, progress).inspect_err(|_| clear(&export.out, was_there))
}

fn write(
    export: &Export,
    plan: &Plan,
    layout: &dyn Layout,
    progress: &dyn Progress,
) -> Result<Exported> {
    const REMEDY: &str = "delete it, and curate its recording again";
    let mut files = Files::new(export, plan, layout);
    progress.stage("exporting", 0, plan.recordings.len() as u64);
    for recording in &plan.recordings {
        let (entry, corpus) = (recording.entry, &export.corpus);
        let video = Video::open(&recording.video.verified_in(corpus)?).context(REMEDY)?;
        for piece in recording.pieces(&video) {
            let mut steps = Vec::new();
            read_rows(&entry.steps.found_in(corpus)?, None, Some(piece.rows.clone()), |step| {
                steps.push(step);
                Ok(())
            })?;
            files.add(entry, &piece, &steps, &video)?;
        }
        progress.advance("");
    }
    let (episodes, frames_encoded) = files.finish()?;
    let steps = episodes.iter().map(|episode| episode.rows.len()).sum();
    let exported = Exported {
        episodes: episodes.len(),
        steps,
        seconds: seconds(plan.rate.start_ns(steps as i64)),
        frames_encoded,
        left_out: plan.left_out.clone(),
    };
    fs_err::write(
        export.out.join("README.md"),
        card::text(export, plan, layout, &episodes, &exported),
    )?;
    // Last, so that a data set that was cut off does not load.
    meta::write(export, plan, layout, &episodes)?;
    Ok(exported)
}

/// The folder was empty, so all in it is this export's. The first error is the one to report.
fn clear(out: &Path, keeps_folder: bool) {
    for part in ["data", "videos", "meta"] {
        let _ = fs_err::remove_dir_all(out.join(part));
    }
    let _ = fs_err::remove_file(out.join("README.md"));
    if !keeps_folder {
        let _ = fs_err::remove_dir(out);
    }
}

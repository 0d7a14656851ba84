//! `export`: a corpus as a LeRobot data set, or a run without its copies of play.

mod card;
mod files;
mod gamewam;
mod meta;
pub(crate) mod native;
mod output;
mod plan;
mod run;
mod stats;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    corpus::{Entry, Manifest, Split, Step, flag, read_rows},
    seconds,
};
use playtrace_storage::Location;
use playtrace_util::progress::Progress;
use serde::Serialize;

use files::Files;
use output::Output;
use plan::Plan;
pub use run::{ExportedRun, export_run};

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
    /// Flags of steps that are known to be wrong, and are to be exported all the same.
    pub keep_flags: Vec<String>,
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
    /// For each step of an episode, a vector for each feature.
    fn rows(&self, steps: &[Step], entry: &Entry) -> Result<Vec<Vec<Vec<f32>>>>;
    /// What it adds to `info.json`.
    fn schema(&self) -> Option<(&'static str, serde_json::Value)> {
        None
    }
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
    Location::Disk(export.corpus.clone())
        .read_corpus(|manifest| export_version(&manifest, export, progress))
}

fn export_version(
    manifest: &Manifest,
    export: &Export,
    progress: &dyn Progress,
) -> Result<Exported> {
    Output::expect_usable(&export.out)?;
    let plan = Plan::of(manifest, export, progress)?;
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
    let has_pointer_motion = |recording: &&plan::Planned| {
        let modes = &recording.entry.stats.modes;
        [&modes.gameplay, &modes.gui]
            .iter()
            .any(|mode| mode.flags.contains_key(flag::POINTER_MOTION))
    };
    let with_pointer_motion = plan.recordings.iter().filter(has_pointer_motion).count();
    if with_pointer_motion > 0 {
        progress.warn(&format!(
            "recordings whose motion is the pointer's travel, and no guide to the camera: \
             {with_pointer_motion}; their steps have the flag pointer_motion"
        ));
    }
    let output = Output::begin(&export.out, &["meta", "data", "videos", "README.md"])?;
    let exported = write(export, &plan, &*layout, progress)?;
    output.finish()?;
    Ok(exported)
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
    if export.gamewam {
        gamewam::warnings(plan, &episodes).iter().for_each(|warning| progress.warn(warning));
    }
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

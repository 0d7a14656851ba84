//! Exports a corpus as a LeRobot data set. A [`Plan`] selects the steps, a [`Layout`] turns them
//! into rows, a [`DataWriter`] writes the tables and videos, and the card and `meta/` come last.

mod card;
mod gamewam;
mod layout;
mod meta;
mod plan;
mod stats;
mod writer;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use playtrace_media::Video;
use playtrace_schemas::{
    corpus::{PerInputSource, Step, flag, read_rows},
    seconds,
};
use playtrace_storage::{Corpus, Selected};
use playtrace_util::progress::Progress;
use serde::Serialize;

use super::output::Output;
use layout::{Layout, RawLayout};
pub use plan::{ExportOptions, LeRobotVersion};
use plan::{Plan, PlannedRecording};
use writer::DataWriter;

#[derive(Debug, Default, Serialize)]
pub struct ExportReport {
    pub episodes: usize,
    pub steps: usize,
    pub seconds: f64,
    pub steps_by_input: PerInputSource<u64>,
    /// The frames that were encoded again. The rest were copied.
    pub frames_encoded: usize,
    /// The count of steps that were left out, by the reason.
    pub left_out: BTreeMap<&'static str, u64>,
}

pub fn export(export: &ExportOptions, progress: &dyn Progress) -> Result<ExportReport> {
    ensure!(
        !export.gamewam || export.version == LeRobotVersion::V2,
        "GameWAM's loader reads only v2.1; give --format lerobot-v2.1"
    );
    Output::expect_usable(&export.out)?;
    let corpus = Corpus::open(&export.corpus)?;
    corpus.read(&export.selection, |selected| export_snapshot(&corpus, &selected, export, progress))
}

fn export_snapshot(
    corpus: &Corpus,
    selected: &Selected,
    export: &ExportOptions,
    progress: &dyn Progress,
) -> Result<ExportReport> {
    let plan = Plan::new(corpus, selected, export, progress)?;
    let layout: Box<dyn Layout> = match export.gamewam {
        true => gamewam::layout_for(&plan),
        false => Box::new(RawLayout::new(&plan)),
    };
    let lacks_input = plan.recordings.iter().filter(|recording| recording.has_only_actions).count();
    if lacks_input > 0 && !export.gamewam {
        progress.warn(&format!(
            "`action` is all 0 in {lacks_input} of the recordings, which have the game's actions but no \
             raw input; give --layout gamewam to export those actions"
        ));
    }
    let has_pointer_motion = |recording: &&PlannedRecording| {
        let modes = &recording.entry.stats.modes;
        let has_flag = |flags: &BTreeMap<String, _>| flags.contains_key(flag::POINTER_MOTION);
        has_flag(&modes.gameplay.flags) || has_flag(&modes.gui.flags)
    };
    let with_pointer_motion = plan.recordings.iter().filter(has_pointer_motion).count();
    if with_pointer_motion > 0 {
        progress.warn(&format!(
            "in {with_pointer_motion} of the recordings, motion is the pointer's travel and does not show \
             how the camera turned; their steps have the flag pointer_motion"
        ));
    }
    card::unlogged_input(&plan).inspect(|sentence| progress.warn(sentence));
    let output = Output::begin(&export.out, &["meta", "data", "videos", "README.md"])?;
    let exported = write(&plan, &*layout, progress)?;
    output.finish()?;
    Ok(exported)
}

fn write(plan: &Plan, layout: &dyn Layout, progress: &dyn Progress) -> Result<ExportReport> {
    const REMEDY: &str = "delete it, and curate its recording again";
    let mut writer = DataWriter::new(plan, layout);
    progress.stage("exporting", 0, plan.recordings.len() as u64);
    for recording in &plan.recordings {
        let entry = recording.entry;
        let video_file = plan.location.verified(recording.video)?;
        let video = Video::open(&video_file).context(REMEDY)?;
        let table = plan.location.verified(&entry.steps)?;
        for piece in recording.pieces(&video) {
            let mut steps = Vec::new();
            read_rows(&table, None, Some(piece.rows.clone()), |step: Step| {
                let saved_task = plan.corrections.task_at(entry, step.t_ns).map(String::from);
                // Notes are written for the team, and a data set is made to be shared.
                steps.push(Step { span_task: saved_task.or(step.span_task), note: None, ..step });
                Ok(())
            })?;
            writer.add(entry, &piece, &steps, &video)?;
        }
        progress.advance("");
    }
    let (episodes, frames_encoded) = writer.finish()?;
    if plan.export.gamewam {
        gamewam::warnings(plan, &episodes).iter().for_each(|warning| progress.warn(warning));
    }
    fs_err::write(plan.export.out.join("README.md"), card::text(plan, layout, &episodes))?;
    // `meta/` comes last, so that a data set that was cut off does not load.
    meta::write(plan, layout, &episodes)?;
    let steps = episodes.iter().map(|episode| episode.rows.len()).sum();
    Ok(ExportReport {
        episodes: episodes.len(),
        steps,
        seconds: seconds(plan.rate.start_ns(steps as i64)),
        steps_by_input: plan.steps_by_input,
        frames_encoded,
        left_out: plan.left_out.clone(),
    })
}

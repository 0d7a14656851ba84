//! `correct`: stores a person's edit, and applies it.

use std::{ops::RangeInclusive, path::Path};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    Mode,
    corpus::{Correction, Corrections, StepTime, read_columns},
    progress::Progress,
};
use serde::Deserialize;

use crate::{Report, store::Store, update::Update};

#[derive(Default)]
pub struct Edit {
    pub episode_id: String,
    /// By default, the whole episode.
    pub steps: Option<RangeInclusive<u32>>,
    pub mode: Option<Mode>,
    pub exclude: Option<bool>,
    pub task: Option<String>,
}

#[derive(Deserialize)]
struct Timed {
    episode_id: String,
    t_ns: i64,
    frame_t_ns: Option<i64>,
}

pub fn correct(corpus: &Path, edit: Edit, progress: &dyn Progress) -> Result<Report> {
    let Edit { episode_id, steps, mode, exclude, task } = edit;
    let mut update = Update::begin(Store::open(corpus)?, None, progress)?;
    let unknown = || {
        format!(
            "{} has no episode {episode_id}; give an episode_id from its episodes table",
            corpus.display()
        )
    };
    let recording_id = episode_id.rsplit_once('-').with_context(unknown)?.0;
    let entry = update
        .manifest
        .recordings
        .iter()
        .find(|entry| entry.id == recording_id)
        .with_context(unknown)?;
    let mut times_ns = Vec::new();
    read_columns(
        &update.store.staging.find(&entry.steps)?,
        Some(&["episode_id", "t_ns", "frame_t_ns"]),
        |step: Timed| {
            times_ns.extend(
                (step.episode_id == episode_id)
                    .then_some(StepTime { t_ns: step.t_ns, frame_t_ns: step.frame_t_ns }),
            );
            Ok(())
        },
    )?;
    let final_step = times_ns.len().checked_sub(1).with_context(unknown)?;
    let (first, last) =
        steps.map_or((0, final_step), |steps| (*steps.start() as usize, *steps.end() as usize));
    ensure!(
        first <= last && last <= final_step,
        "{episode_id} has the steps 0-{final_step}; give --steps within those"
    );

    let unchanged = Correction::of_steps(&entry.id, &times_ns, entry.rate, first..last + 1);
    Correction { mode, exclude, task, ..unchanged }.append(update.store.folder())?;
    update.corrections = Corrections::read(update.store.folder())?;
    update.finish()
}

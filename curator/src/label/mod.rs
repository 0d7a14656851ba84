//! Labels each step as gameplay or GUI, in any game, with a two-state hidden Markov model.
//!
//! 1. `observations` finds what happens in each episode's pictures, and which input caused it.
//! 2. `emissions` scores each mode at each step, and `transitions` scores each change of mode.
//! 3. `viterbi` finds the best path through both.
//! 4. `params` are estimated again from that path, which is then decoded anew (Viterbi training).
//! 5. `mode_label` gives each step of the last path a confidence, and names its sources.
//!
//! A `classifier` of pictures adds to the emissions. One is trained on a game's corrections, and
//! another on the recording's own confident labels. All scores are natural log-odds of GUI.

mod classifier;
mod emissions;
mod mode_label;
mod observations;
mod params;
mod transitions;
mod viterbi;

use std::path::Path;

use anyhow::Result;
use playtrace_schemas::{
    Mode,
    corpus::{Correction, StepTime, read_columns},
};
use serde::Deserialize;

use crate::{
    features::{descriptor::FrameDescriptor, table::FeatureTable},
    quality::sync::SyncEstimate,
};
pub use classifier::{Classifier, TrainingSet};
use emissions::Emissions;
use mode_label::{ModeLabel, label_episode};
use observations::Observations;
use params::Params;

const TRAINING_ROUNDS: usize = 2;

/// Returns a label for each step, or `None` for a step that has neither a picture nor a cursor.
pub fn infer(
    table: &mut FeatureTable,
    sync: Option<&SyncEstimate>,
    evidence: &Path,
    game_classifier: Option<&Classifier>,
) -> Result<Vec<Option<ModeLabel>>> {
    if let Some(classifier) = game_classifier {
        classify(classifier, evidence, |step, logit| table.rows[step].game_logit = logit)?;
    }
    let labels = fit_and_decode(table, sync);
    // The key that opens a menu also closes it. Where little moves, only appearance can tell which.
    let Some(classifier) = self_train(evidence, &labels)? else { return Ok(labels) };
    classify(&classifier, evidence, |step, logit| table.rows[step].self_trained_logit = logit)?;
    Ok(fit_and_decode(table, sync))
}

fn fit_and_decode(table: &FeatureTable, sync: Option<&SyncEstimate>) -> Vec<Option<ModeLabel>> {
    let episodes: Vec<Observations> =
        table.episodes.iter().map(|steps| Observations::new(table, steps.clone(), sync)).collect();
    let decode = |episode: &Observations, params: &Params| {
        let emissions = Emissions::new(episode, params);
        let margins = viterbi::margins(&emissions.totals(), &transitions::scores(episode, params));
        (margins, emissions)
    };
    let mut params = Params::initial(table, &episodes);
    for _ in 0..TRAINING_ROUNDS {
        params = params.reestimate(&episodes, |episode| decode(episode, &params).0);
    }
    let labels = episodes.iter().flat_map(|episode| {
        let (margins, emissions) = decode(episode, &params);
        label_episode(episode, &params, &margins, &emissions)
    });
    labels.collect()
}

/// Adds a recording's corrected steps to `examples`, and its evident ones as pseudo-labels.
pub fn add_examples(
    examples: &mut TrainingSet,
    evidence: &Path,
    table: &FeatureTable,
    labels: &[Option<ModeLabel>],
    corrections: &[Correction],
) -> Result<()> {
    let corrected = |step: usize| {
        let row = table.rows.get(step)?;
        let time = StepTime { t_ns: row.t_ns, frame_t_ns: Some(row.frame_t_ns) };
        corrections.iter().rev().find_map(|correction| correction.mode_at(time, table.rate))
    };
    for_each_descriptor(evidence, |step, descriptor, is_new| {
        let is_new = is_new || corrected(step) != corrected(step - 1);
        match (corrected(step), labels[step].filter(|label| label.is_evident)) {
            (Some(mode), _) if is_new => examples.add_labelled(descriptor, mode),
            (None, Some(label)) if is_new => examples.add_pseudo_labelled(descriptor, label.mode),
            _ => {}
        }
    })
}

/// Trains on a recording's confident labels, if they cover both modes and leave some step in doubt.
fn self_train(evidence: &Path, labels: &[Option<ModeLabel>]) -> Result<Option<Classifier>> {
    let has_doubt = labels.iter().flatten().any(|label| !label.is_confident);
    let has_gui =
        labels.iter().flatten().any(|label| label.is_confident && label.mode == Mode::Gui);
    if !has_doubt || !has_gui {
        return Ok(None);
    }
    let mut examples = TrainingSet::small();
    for_each_descriptor(evidence, |step, descriptor, is_new| {
        if let Some(label) = labels[step].filter(|label| label.is_confident && is_new) {
            examples.add_labelled(descriptor, label.mode);
        }
    })?;
    Ok(Classifier::train(&examples))
}

/// Calls `store` with each step and the classifier's log-odds of GUI for it.
fn classify(model: &Classifier, evidence: &Path, mut store: impl FnMut(usize, f32)) -> Result<()> {
    let mut logit = 0.0;
    for_each_descriptor(evidence, |step, descriptor, is_new| {
        logit = if is_new { model.logit(descriptor) } else { logit };
        store(step, logit);
    })
}

/// Visits each step with the last descriptor that was stored, and whether that is the step's own.
fn for_each_descriptor(
    evidence: &Path,
    mut visit: impl FnMut(usize, &FrameDescriptor, bool),
) -> Result<()> {
    #[derive(Deserialize)]
    struct Row {
        look: Option<FrameDescriptor>,
    }
    let mut step = 0;
    let mut last = None;
    read_columns(evidence, Some(&["look"]), |Row { look }| {
        let is_new = look.is_some();
        last = look.or(last.take());
        last.iter().for_each(|descriptor| visit(step, descriptor, is_new));
        step += 1;
        Ok(())
    })
}

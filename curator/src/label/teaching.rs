//! Where classifiers get their examples: from corrections, and from a recording's own sure spans.

use std::path::Path;

use anyhow::Result;
use playtrace_schemas::{
    Mode,
    corpus::{Correction, StepTime, read_columns},
};
use serde::Deserialize;

use super::{Classifier, Lessons, Verdict};
use crate::features::{
    descriptor::Look,
    table::{Cue, Track},
};

/// Teaches the corrected modes, and those of other steps that are beyond doubt.
pub fn add_corrections(
    lessons: &mut Lessons,
    evidence: &Path,
    track: &Track,
    verdicts: &[Option<Verdict>],
    corrections: &[Correction],
) -> Result<()> {
    let corrected = |step: usize| {
        let cue = track.cues.get(step)?;
        let time = StepTime { t_ns: cue.t_ns, frame_t_ns: Some(cue.frame_t_ns) };
        corrections.iter().rev().find_map(|fix| fix.mode_at(time, track.rate))
    };
    each_look(evidence, |step, look, is_new| {
        let is_new = is_new || corrected(step) != corrected(step - 1);
        match (corrected(step), verdicts[step].filter(|verdict| verdict.is_evident)) {
            (Some(mode), _) if is_new => lessons.add_taught(look, mode),
            (None, Some(verdict)) if is_new => lessons.add_evident(look, verdict.mode),
            _ => {}
        }
    })
}

/// `None` unless the recording has sure spans of both modes.
pub fn self_taught(evidence: &Path, verdicts: &[Option<Verdict>]) -> Result<Option<Classifier>> {
    let sure =
        |step: usize| verdicts[step].filter(|verdict| verdict.is_sure).map(|verdict| verdict.mode);
    if !(0..verdicts.len()).any(|step| sure(step) == Some(Mode::Gui)) {
        return Ok(None);
    }
    let mut lessons = Lessons::brief();
    each_look(evidence, |step, look, is_new| {
        sure(step).filter(|_| is_new).into_iter().for_each(|mode| lessons.add_taught(look, mode));
    })?;
    Ok(Classifier::train(&lessons))
}

/// Stores in each cue the classifier's log-odds of GUI.
pub fn apply(
    classifier: &Classifier,
    evidence: &Path,
    track: &mut Track,
    field: fn(&mut Cue) -> &mut f32,
) -> Result<()> {
    let mut odds = 0.0;
    each_look(evidence, |step, look, is_new| {
        odds = if is_new { classifier.odds(look) } else { odds };
        *field(&mut track.cues[step]) = odds;
    })
}

/// Visits each step with the last look that was kept, and whether that is the step's own.
fn each_look(evidence: &Path, mut visit: impl FnMut(usize, &Look, bool)) -> Result<()> {
    #[derive(Deserialize)]
    struct Row {
        look: Option<Look>,
    }
    let (mut step, mut last) = (0, None);
    read_columns(evidence, Some(&["look"]), |Row { look }| {
        let is_new = look.is_some();
        last = look.or(last.take());
        last.iter().for_each(|look| visit(step, look, is_new));
        step += 1;
        Ok(())
    })
}

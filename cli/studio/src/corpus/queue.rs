//! The least certain spans that nobody has settled.

use std::sync::Arc;

use anyhow::Result;
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Corrections, Entry, StepTime},
};
use serde::Serialize;

use super::{
    corrections, manifest,
    placement::has_corrected_mode,
    step_times,
    survey::{self, Coverage, Labelled},
};
use crate::places::Place;

/// That of a label which the cursor agrees with.
const CERTAIN: f32 = 0.95;
const MAX_LISTED: usize = 200;

#[derive(Serialize)]
pub struct Queue {
    #[serde(flatten)]
    coverage: Coverage,
    count: usize,
    doubts: Vec<Doubt>,
}

#[derive(Serialize)]
struct Doubt {
    episode_id: String,
    span: [u32; 2],
    rate: Rate,
    mode: Option<Mode>,
    confidence: f32,
}

pub fn of(place: &Arc<Place>) -> Result<Queue> {
    let (manifest, corrections) = (manifest(place)?, corrections(place)?);
    let (mut coverage, mut digests) = survey::so_far(place, &manifest);
    if coverage.read < coverage.recordings {
        digests.clear();
    }
    let mut doubts = Vec::new();
    for (entry, digest) in &digests {
        match open_doubts(place, entry, &digest.labels, &corrections) {
            Ok(open) => doubts.extend(open.into_iter().map(|label| (*entry, label))),
            Err(fault) => coverage.faults.push(format!("{fault:#}")),
        }
    }
    let length = |Labelled { span: [first, end], .. }: &Labelled| end - first;
    doubts.sort_by(|(_, one), (_, other)| {
        one.confidence.total_cmp(&other.confidence).then(length(other).cmp(&length(one)))
    });
    let doubt =
        |&(entry, &Labelled { episode, span, mode, confidence, .. }): &(&Entry, &Labelled)| Doubt {
            episode_id: entry.episode_id(episode.into()),
            span,
            rate: entry.rate,
            mode,
            confidence,
        };
    let listed = doubts.iter().take(MAX_LISTED).map(doubt).collect();
    Ok(Queue { coverage, count: doubts.len(), doubts: listed })
}

/// The doubtful spans of a recording in which some step has no corrected mode and is not excluded.
fn open_doubts<'a>(
    place: &Place,
    entry: &Entry,
    labels: &'a [Labelled],
    corrections: &Corrections,
) -> Result<Vec<&'a Labelled>> {
    let stored = corrections.for_recording(&entry.id);
    let is_doubtful = |label: &&Labelled| label.mode.is_some() && label.confidence < CERTAIN;
    let mut doubts: Vec<_> = labels.iter().filter(is_doubtful).collect();
    if !doubts.is_empty() && !stored.is_empty() {
        let steps = step_times(place, entry, 0..entry.stats.steps as usize)?;
        let is_settled = |&step: &StepTime| {
            has_corrected_mode(stored, step, entry.rate) || corrections.exclude(entry, step.t_ns)
        };
        doubts.retain(|label| !steps.get(label.rows()).is_some_and(|it| it.iter().all(is_settled)));
    }
    Ok(doubts)
}

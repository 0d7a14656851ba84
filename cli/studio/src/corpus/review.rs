//! The review queue: the spans with the least certain labels that nobody has corrected or excluded.

use anyhow::Result;
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Corrections, Entry, StepTime},
};
use serde::Serialize;

use super::{
    placement::has_corrected_mode,
    state::Corpus,
    summary::{Coverage, LabelSpan},
};

/// A label that the cursor agrees with has this confidence, and needs no review.
const CERTAIN: f32 = 0.95;
const MAX_LISTED: usize = 200;

#[derive(Serialize)]
pub struct Queue {
    #[serde(flatten)]
    coverage: Coverage,
    count: usize,
    spans: Vec<UncertainSpan>,
}

#[derive(Serialize)]
struct UncertainSpan {
    episode_id: String,
    span: [u32; 2],
    rate: Rate,
    mode: Option<Mode>,
    confidence: f32,
}

/// The queue is empty until every table has been summarized.
pub fn queue(corpus: &Corpus) -> Result<Queue> {
    let manifest = corpus.reader.manifest()?;
    let corrections = corpus.reader.corrections()?;
    let (mut coverage, mut summaries) = corpus.summaries.ready(&manifest);
    if coverage.read < coverage.recordings {
        summaries.clear();
    }
    let mut uncertain = Vec::new();
    for (entry, summary) in &summaries {
        match needing_review(corpus, entry, &summary.labels, &corrections) {
            Ok(labels) => uncertain.extend(labels.into_iter().map(|label| (*entry, label))),
            Err(fault) => coverage.faults.push(format!("{fault:#}")),
        }
    }
    uncertain.sort_by(|(_, a), (_, b)| {
        a.confidence.total_cmp(&b.confidence).then(b.rows().len().cmp(&a.rows().len()))
    });
    let spans = uncertain.iter().take(MAX_LISTED).map(|(entry, label)| {
        let &&LabelSpan { episode, span, mode, confidence, .. } = label;
        let episode_id = entry.episode_id(episode.into());
        UncertainSpan { episode_id, span, rate: entry.rate, mode, confidence }
    });
    Ok(Queue { coverage, count: uncertain.len(), spans: spans.collect() })
}

/// The uncertain spans of a recording in which some step has no corrected mode and is not excluded.
fn needing_review<'a>(
    corpus: &Corpus,
    entry: &Entry,
    labels: &'a [LabelSpan],
    corrections: &Corrections,
) -> Result<Vec<&'a LabelSpan>> {
    let stored = corrections.for_recording(&entry.id);
    let is_uncertain = |label: &&LabelSpan| label.mode.is_some() && label.confidence < CERTAIN;
    let mut uncertain: Vec<_> = labels.iter().filter(is_uncertain).collect();
    if !uncertain.is_empty() && !stored.is_empty() {
        let steps = corpus.reader.step_times(entry, 0..entry.stats.steps as usize)?;
        let is_settled = |&step: &StepTime| {
            has_corrected_mode(stored, step, entry.rate) || corrections.exclude(entry, step.t_ns)
        };
        let all_settled = |steps: &[StepTime]| steps.iter().all(is_settled);
        uncertain.retain(|label| !steps.get(label.rows()).is_some_and(all_settled));
    }
    Ok(uncertain)
}

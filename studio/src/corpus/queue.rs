//! The least certain spans that nobody has settled.

use std::sync::Arc;

use anyhow::Result;
use playtrace_schemas::{
    Mode, Rate,
    corpus::{Correction, Entry},
};
use serde::Serialize;

use super::{
    corrections, manifest,
    survey::{self, Coverage, Labelled},
};
use crate::places::Place;

/// That of a label which the cursor agrees with.
const CERTAIN: f32 = 0.95;
const MOST_LISTED: usize = 200;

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
    let (coverage, mut digests) = survey::so_far(place, &manifest);
    if coverage.read < coverage.recordings {
        digests.clear();
    }
    let mut doubts = Vec::new();
    for (entry, digest) in &digests {
        let corrections = corrections.of(&entry.id);
        let is_open = |label: &&Labelled| {
            label.mode.is_some() && label.confidence < CERTAIN && !is_settled(label, corrections)
        };
        doubts.extend(digest.labels.iter().filter(is_open).map(|label| (*entry, label)));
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
    let listed = doubts.iter().take(MOST_LISTED).map(doubt).collect();
    Ok(Queue { coverage, count: doubts.len(), doubts: listed })
}

/// Whether each of its moments has a corrected mode, or is excluded.
fn is_settled(
    &Labelled { times_ns: [first_ns, last_ns], .. }: &Labelled,
    corrections: &[Correction],
) -> bool {
    let edges_ns =
        corrections.iter().flat_map(|correction| [correction.start_ns, correction.end_ns]);
    edges_ns.filter(|edge_ns| (first_ns..=last_ns).contains(edge_ns)).chain([first_ns]).all(
        |t_ns| {
            let covering = || corrections.iter().filter(|correction| correction.covers(t_ns));
            covering().any(|correction| correction.mode.is_some())
                || covering().rev().find_map(|correction| correction.exclude) == Some(true)
        },
    )
}

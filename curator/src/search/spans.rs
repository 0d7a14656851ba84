//! Turns the scores of a recording's key frames into hits, with one hit for each peak.

use std::{collections::HashMap, ops::Range};

use anyhow::Result;
use playtrace_schemas::corpus::Entry;
use playtrace_storage::Location;

use super::{descriptor::CompactDescriptor, key_frames::KeyFrame, query::Hit};
use crate::episodes;

#[derive(Clone, Copy)]
pub struct ScoredFrame {
    pub start: u32,
    pub row: u32,
    pub score: f32,
}

impl ScoredFrame {
    pub fn new(frame: &KeyFrame, score: f32) -> Self {
        Self { start: frame.start, row: frame.row, score }
    }
}

pub fn score_all(
    frames: &[KeyFrame],
    score: impl Fn(&CompactDescriptor) -> f32,
) -> Vec<ScoredFrame> {
    frames.iter().map(|frame| ScoredFrame::new(frame, score(&frame.descriptor))).collect()
}

/// Returns the best score among the frames of an entry's selected steps.
pub fn best_score(frames: &[ScoredFrame], entry: &Entry) -> f32 {
    let selected = frames.iter().filter(|frame| entry.is_selected(frame.row));
    selected.map(|frame| frame.score).fold(0.0, f32::max)
}

/// Returns the hits within an entry's selected steps. A hit reaches from its peak as far as the
/// scores stay within `margin` of it, so one visit to a screen is one hit.
pub fn hits(
    location: &Location,
    entry: &Entry,
    frames: &[ScoredFrame],
    margin: f32,
) -> Result<Vec<Hit>> {
    let mut hits = Vec::new();
    for (episode, rows) in episodes::read_with_rows(location, entry)? {
        for selected in entry.selected_rows() {
            let stretch = selected.start.max(rows.start)..selected.end.min(rows.end);
            if stretch.is_empty() {
                continue;
            }
            let [first, end] = [stretch.start, stretch.end]
                .map(|edge| frames.partition_point(|frame| frame.row < edge));
            for (peak, around) in peaks(&frames[first..end], margin) {
                let start = frames[first + around.start].start.max(stretch.start);
                let next = frames.get(first + around.end);
                let end = next.map_or(stretch.end, |next| next.start.min(stretch.end));
                hits.push(Hit {
                    episode_id: episode.episode_id.clone(),
                    step: peak.row - rows.start,
                    start: start - rows.start,
                    steps: end - start,
                    score: peak.score,
                    recording_id: entry.id.clone(),
                    game: entry.game.clone(),
                    matched: None,
                });
            }
        }
    }
    Ok(hits)
}

/// Returns each frame from which the scores fall by more than `margin` before any is higher, with
/// the frames around it that are within the margin. The slopes of a peak are thus no hits.
pub fn peaks(frames: &[ScoredFrame], margin: f32) -> Vec<(ScoredFrame, Range<usize>)> {
    let mut order: Vec<usize> = (0..frames.len()).filter(|&at| frames[at].score > 0.0).collect();
    order.sort_by(|&a, &b| frames[b].score.total_cmp(&frames[a].score));
    let mut is_seen = vec![false; frames.len()];
    let mut peaks = Vec::new();
    for peak in order {
        is_seen[peak] = true;
        let is_near = |&at: &usize| frames[at].score >= frames[peak].score - margin;
        let reach = |side: &mut dyn Iterator<Item = usize>| {
            side.take_while(is_near).try_fold(peak, |_, at| (!is_seen[at]).then_some(at))
        };
        if let Some(first) = reach(&mut (0..peak).rev())
            && let Some(last) = reach(&mut (peak + 1..frames.len()))
        {
            peaks.push((frames[peak], first..last + 1));
        }
    }
    peaks
}

/// Sorts hits with the best first, and cuts out of each the steps that a better one has.
pub fn without_overlaps(mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut taken = HashMap::<String, Vec<Range<u32>>>::new();
    let mut kept = Vec::new();
    for hit in hits {
        let others = taken.entry(hit.episode_id.clone()).or_default();
        let own = hit.start..hit.start + hit.steps;
        let mut pieces = vec![own.clone()];
        for other in others.iter().filter(|other| other.start < own.end && own.start < other.end) {
            let around = |piece: Range<u32>| {
                [piece.start..piece.end.min(other.start), piece.start.max(other.end)..piece.end]
            };
            pieces = pieces.into_iter().flat_map(around).filter(|rest| !rest.is_empty()).collect();
        }
        others.push(own);
        kept.extend(pieces.into_iter().map(|piece| Hit {
            step: hit.step.clamp(piece.start, piece.end - 1),
            start: piece.start,
            steps: piece.end - piece.start,
            ..hit.clone()
        }));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_takes_in_its_plateau_and_its_slopes_and_ripples_are_no_peaks() {
        let scores = [0.2, 0.5, 0.88, 0.9, 0.85, 0.89, 0.6, 0.62, 0.1, 0.7, 0.7, 0.0];
        let frame = |(score, row)| ScoredFrame { start: row, row, score };
        let frames: Vec<_> = scores.into_iter().zip(0..).map(frame).collect();
        let found = peaks(&frames, 0.1).into_iter().map(|(peak, around)| (peak.row, around));
        assert_eq!(Vec::from_iter(found), [(3, 2..6), (9, 9..11)]);
    }

    #[test]
    fn a_better_hit_within_a_longer_one_takes_only_its_own_steps() {
        let hit = |start, steps, step, score| Hit {
            episode_id: "a-0000".into(),
            step,
            start,
            steps,
            score,
            recording_id: "a".into(),
            game: String::new(),
            matched: None,
        };
        let hits = vec![hit(0, 600, 300, 0.9), hit(100, 1, 100, 1.0), hit(0, 600, 0, 0.6)];
        let expected = [hit(100, 1, 100, 1.0), hit(0, 100, 99, 0.9), hit(101, 499, 300, 0.9)];
        assert_eq!(without_overlaps(hits), expected);
    }
}

//! Finds the footage that is least like the rest of its game.
//!
//! A key frame's rarity is its mean distance to its nearest neighbours in other moments. In a large
//! game the neighbours come from a sample, and most key frames are dismissed after a few
//! comparisons. The others are then compared with each other too, so that a screen which looks odd
//! and recurs is not taken for rare.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use playtrace_schemas::corpus::Entry;
use rayon::prelude::*;

use super::{
    index,
    key_frames::KeyFrame,
    query::Hit,
    scope::{Candidate, Scope},
    spans::{self, ScoredFrame},
};
use crate::features::statistics::{hash_text, mix_bits};

const NEIGHBOURS: usize = 3;
/// The sample has about this many key frames, and about as many are kept as outliers.
const SAMPLE_SIZE: usize = 2048;
/// At least this many of the sample count as outliers, so that a game always has some.
const MIN_SAMPLED_OUTLIERS: usize = 8;
/// Pictures that are closer in time than this are of one moment, unless the recording is short.
const MOMENT_SECONDS: i64 = 60;
const MIN_MOMENTS: u64 = 5;
/// A key frame at this distance from its neighbours scores 0.5.
const HALF_SCORE_DISTANCE: f32 = 2000.0;
const SPAN_MARGIN: f32 = 0.05;

#[derive(Clone, Copy)]
struct Point<'a> {
    /// The position of the recording among those of its game.
    recording: u32,
    moment_steps: u32,
    frame: &'a KeyFrame,
    /// The sum of the descriptor's bytes. Neighbours have nearly the same sum, so a list in its order
    /// has them close together.
    sum: u32,
}

/// Gives each game its turn, so that none takes all of the hits.
pub fn search(scope: &Scope) -> Result<Vec<Hit>> {
    let entries = scope.select(scope.manifest.recordings.clone())?;
    let mut games = BTreeMap::<String, Vec<_>>::new();
    for (entry, frames) in index::map(scope, &entries, |_, frames| frames)? {
        games.entry(entry.game.to_lowercase()).or_default().push((entry, frames));
    }
    let mut ranked = Vec::new();
    for recordings in games.values() {
        ranked.extend(search_game(scope, recordings)?.into_iter().enumerate());
    }
    ranked.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.score.total_cmp(&a.1.score)));
    Ok(ranked.into_iter().take(scope.search.limit).map(|(_, hit)| hit).collect())
}

fn search_game(scope: &Scope, recordings: &[(&Entry, Vec<KeyFrame>)]) -> Result<Vec<Hit>> {
    let mut scores = HashMap::<u32, HashMap<u32, f32>>::new();
    for (point, distance) in outliers(recordings) {
        let score = distance / (distance + HALF_SCORE_DISTANCE);
        scores.entry(point.recording).or_default().insert(point.frame.row, score);
    }
    let mut candidates = Vec::new();
    for ((entry, frames), recording) in recordings.iter().zip(0..) {
        let Some(scores) = scores.get(&recording) else { continue };
        let score = |own: &KeyFrame| ScoredFrame::new(own, *scores.get(&own.row).unwrap_or(&0.0));
        let details: Vec<_> = frames.iter().map(score).collect();
        candidates.push(Candidate { entry, bound: spans::best_score(&details, entry), details });
    }
    scope.best_hits(candidates, |entry, frames| {
        spans::hits(scope.location, entry, frames, SPAN_MARGIN)
    })
}

/// Returns the game's rarest key frames, each with its distance from its neighbours.
fn outliers<'a>(recordings: &'a [(&Entry, Vec<KeyFrame>)]) -> Vec<(Point<'a>, f32)> {
    let mut points = Vec::new();
    for ((entry, frames), recording) in recordings.iter().zip(0..) {
        let moment_steps = (MOMENT_SECONDS * entry.rate.per_second()) as u64;
        let moment_steps = moment_steps.min(entry.stats.steps / MIN_MOMENTS).max(1) as u32;
        let selected = frames.iter().filter(|frame| entry.is_selected(frame.row));
        points.extend(selected.map(|frame| {
            let sum = frame.descriptor.0.iter().map(|&byte| u32::from(byte)).sum();
            Point { recording, moment_steps, frame, sum }
        }));
    }
    let seeds: Vec<u64> = recordings.iter().map(|(entry, _)| hash_text(0, &entry.id)).collect();
    let hash = |own: &Point| mix_bits(seeds[own.recording as usize] ^ u64::from(own.frame.row));
    let one_in = points.len().div_ceil(SAMPLE_SIZE).max(1);
    let is_sampled = |point: &Point| hash(point).is_multiple_of(one_in as u64);
    let mut sample: Vec<Point> = points.iter().copied().filter(is_sampled).collect();
    sample.sort_by_key(|point| point.sum);
    let ranked_sample = rank(&sample, &sample, 0.0);
    if one_in == 1 {
        return ranked_sample;
    }

    let cut = ranked_sample.get((sample.len() / one_in).max(MIN_SAMPLED_OUTLIERS));
    let outliers = rank(&points, &sample, cut.map_or(0.0, |(_, distance)| *distance));
    let outliers: Vec<Point> = outliers.iter().take(SAMPLE_SIZE).map(|(point, _)| *point).collect();
    sample.extend(outliers.iter().filter(|point| !is_sampled(point)));
    sample.sort_by_key(|point| point.sum);
    rank(&outliers, &sample, 0.0)
}

/// Returns the points that are further than `floor` from their neighbours, the furthest first.
fn rank<'a>(points: &[Point<'a>], others: &[Point], floor: f32) -> Vec<(Point<'a>, f32)> {
    let with_rarity = |point: &Point<'a>| Some((*point, rarity(point, others, floor)?));
    let mut ranked: Vec<_> = points.par_iter().filter_map(with_rarity).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked
}

/// `others` are in order of their sums, and the likeliest neighbours are tried first.
fn rarity(point: &Point, others: &[Point], floor: f32) -> Option<f32> {
    let mut nearest = [u32::MAX; NEIGHBOURS];
    let mean = |distances: &[u32]| {
        distances.iter().map(|&distance| distance as f32).sum::<f32>() / distances.len() as f32
    };
    let (below, above) = others.split_at(others.partition_point(|other| other.sum < point.sum));
    let at_both_sides =
        |step: usize| above.get(step).into_iter().chain(below.iter().nth_back(step));
    for other in (0..below.len().max(above.len())).flat_map(at_both_sides) {
        let is_same_moment = other.recording == point.recording
            && other.frame.row.abs_diff(point.frame.row) < point.moment_steps;
        let distance = point.frame.descriptor.distance(&other.frame.descriptor);
        if distance < nearest[NEIGHBOURS - 1] && !is_same_moment {
            nearest[NEIGHBOURS - 1] = distance;
            nearest.sort_unstable();
            if mean(&nearest) <= floor {
                return None;
            }
        }
    }
    let found = &nearest[..nearest.partition_point(|&distance| distance < u32::MAX)];
    (!found.is_empty()).then(|| mean(found))
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::corpus::Manifest;

    use super::*;
    use crate::search::descriptor::{BYTES, CompactDescriptor};

    #[test]
    fn in_a_large_game_one_glitch_outranks_an_odder_screen_that_recurs() {
        let manifest = Manifest::open(&playtrace_testbed::fixture("v4/corpus")).unwrap();
        let mut entry = manifest.recordings[0].clone();
        entry.stats.steps = 60 * 30_000;
        let frame = |number: u32| {
            let level = match number {
                12_345 => 150,
                _ if number % 3000 == 7 => 250,
                _ => 50 + (mix_bits(number.into()) % 40) as u8,
            };
            let row = 60 * number;
            KeyFrame { start: row, row, descriptor: CompactDescriptor([level; BYTES]) }
        };
        let recordings = [(&entry, (0..30_000).map(frame).collect())];
        assert_eq!(outliers(&recordings)[0].0.frame.row, 60 * 12_345);
    }
}

//! Finds the moments that look like a picture.
//!
//! The index of key frames ranks the recordings. The best few are then searched again in their
//! evidence, which has several pictures for each second.

use anyhow::{Context, Result, ensure};
use playtrace_schemas::corpus::{Entry, Manifest};

use super::{
    descriptor::{CompactDescriptor, Template},
    index,
    key_frames::KeyFrame,
    query::Hit,
    scope::{Candidate, Scope},
    spans::{self, ScoredFrame},
};
use crate::ids;

/// Within one hit, the similarity to the picture falls by no more than this.
pub const SPAN_MARGIN: f32 = 0.08;
/// The evidence is read of at most this many recordings and steps. An hour has 72,000 steps.
const MAX_REFINED_RECORDINGS: usize = 32;
const MAX_REFINED_STEPS: u64 = 80_000;

/// Returns the best hits. `scorer` gives the function that scores a recording's pictures. See
/// [`spans::hits`] for `margin`.
pub fn search<Score: Fn(&CompactDescriptor) -> f32>(
    scope: &Scope,
    scorer: impl Fn(&Entry) -> Score + Sync,
    margin: f32,
) -> Result<Vec<Hit>> {
    let score_all = |entry: &Entry, frames: Vec<KeyFrame>| -> Vec<ScoredFrame> {
        let score = scorer(entry);
        frames.iter().map(|own| ScoredFrame::new(own, score(&own.descriptor))).collect()
    };
    let candidate = |(entry, frames): (_, Vec<ScoredFrame>)| Candidate {
        entry,
        bound: spans::best_score(&frames, entry),
        details: (frames, false),
    };
    let scored = index::map(scope, &scope.manifest.recordings, score_all)?;
    let mut candidates: Vec<_> = scored.into_iter().map(candidate).collect();
    candidates.sort_by(|a, b| b.bound.total_cmp(&a.bound));
    let mut spare_steps = MAX_REFINED_STEPS;
    for candidate in candidates.iter_mut().take(MAX_REFINED_RECORDINGS) {
        if let Some(rest) = spare_steps.checked_sub(candidate.entry.stats.steps) {
            spare_steps = rest;
            candidate.bound = f32::INFINITY;
            candidate.details.1 = true;
        }
    }
    scope.best_hits(candidates, |entry, (frames, is_refined)| {
        let refined = is_refined.then(|| scope.all_frames(entry)).transpose()?;
        let refined = refined.map(|frames| score_all(entry, frames));
        spans::hits(scope.location, entry, refined.as_ref().unwrap_or(frames), margin)
    })
}

/// Finds the recording that has an episode, and returns it with the episode's whole id.
pub fn find_episode(manifest: &Manifest, given: &str) -> Result<(Entry, String)> {
    fn episode_ids(entry: &Entry) -> impl Iterator<Item = String> {
        (0..entry.stats.episodes).map(|number| entry.episode_id(number))
    }
    let id = ids::resolve(given, manifest.recordings.iter().flat_map(episode_ids))?;
    let has_it = |entry: &&Entry| episode_ids(entry).any(|own| Some(own) == id);
    manifest.recordings.iter().find(has_it).cloned().zip(id).with_context(|| {
        format!("there is no episode {given}; `playtrace list CORPUS episodes` gives their ids")
    })
}

/// Returns the picture of one step, or the last before it that is described.
pub fn template_of(scope: &Scope, entry: &Entry, episode_id: &str, step: u32) -> Result<Template> {
    let mut episodes = spans::read_episodes(scope.location, entry)?.into_iter();
    let found = episodes.find(|(episode, _)| episode.episode_id == episode_id);
    let (episode, rows) = found.with_context(|| format!("there is no episode {episode_id}"))?;
    ensure!(
        step < episode.steps,
        "{episode_id} has no step {step}; give a step from 0 to {}",
        episode.steps.saturating_sub(1)
    );
    let no_picture = || format!("{episode_id} has no pictures; choose a step of another recording");
    ensure!(entry.video.is_some(), no_picture());
    let frames = scope.all_frames(entry)?;
    let frame = frames.iter().rfind(|frame| frame.row <= rows.start + step);
    Ok(Template::new(frame.with_context(no_picture)?.descriptor))
}

//! Holds the pictures that a search compares, and ranks them by a score.
//!
//! A gallery has every recording's key frames from the index. For the few recordings that score
//! best, it has all the pictures of their evidence instead, which are several for each second.

use anyhow::Result;
use playtrace_schemas::corpus::Entry;
use rayon::prelude::*;

use super::{
    descriptor::CompactDescriptor,
    index,
    key_frames::KeyFrame,
    query::Hit,
    scope::{Candidate, Scope},
    spans::{self, ScoredFrame},
};

/// The evidence is read of at most this many recordings and steps. An hour has 72,000 steps.
const MAX_REFINED_RECORDINGS: usize = 32;
const MAX_REFINED_STEPS: u64 = 80_000;

/// The recordings are in order of their best key frames.
pub struct Gallery<'a>(Vec<(&'a Entry, Vec<KeyFrame>)>);

impl<'a> Gallery<'a> {
    /// `scorer` returns the function that scores one recording's pictures.
    pub fn load<Score: Fn(&CompactDescriptor) -> f32>(
        scope: &'a Scope,
        scorer: impl Fn(&Entry) -> Score + Sync,
    ) -> Result<Self> {
        let mut ranked = index::map(scope, &scope.manifest.recordings, |entry, frames| {
            (spans::best_score(&spans::score_all(&frames, scorer(entry)), entry), frames)
        })?;
        ranked.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
        let mut gallery = Self(ranked.into_iter().map(|(entry, (_, own))| (entry, own)).collect());

        let mut spare_steps = MAX_REFINED_STEPS;
        let fits = |(entry, _): &&mut (&Entry, _)| {
            spare_steps.checked_sub(entry.stats.steps).map(|rest| spare_steps = rest).is_some()
        };
        let best = gallery.0.iter_mut().take(MAX_REFINED_RECORDINGS).filter(fits);
        Vec::from_iter(best)
            .into_par_iter()
            .try_for_each(|(entry, frames)| scope.all_frames(entry).map(|all| *frames = all))?;
        Ok(gallery)
    }

    pub fn best_recordings(&self) -> &[(&'a Entry, Vec<KeyFrame>)] {
        &self.0[..self.0.len().min(MAX_REFINED_RECORDINGS)]
    }

    /// Returns the best hits. See [`spans::hits`] for `margin`.
    pub fn hits<Score: Fn(&CompactDescriptor) -> f32>(
        &self,
        scope: &Scope,
        scorer: impl Fn(&Entry) -> Score + Sync,
        margin: f32,
    ) -> Result<Vec<Hit>> {
        let candidate = |(entry, frames): &(&'a Entry, Vec<KeyFrame>)| {
            let details: Vec<ScoredFrame> = spans::score_all(frames, scorer(entry));
            Candidate { entry, bound: spans::best_score(&details, entry), details }
        };
        scope.best_hits(self.0.par_iter().map(candidate).collect(), |entry, frames| {
            spans::hits(scope.location, entry, frames, margin)
        })
    }
}

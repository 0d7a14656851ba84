//! What a sample of a game's recordings shows: its play, its clusters of scenes, and its screens.

use rayon::prelude::*;

use super::{
    clusters::{Clusters, ScoredScene},
    footage::Footage,
    guess::{Scores, Verdict},
    play_model::{PlayExample, PlayModel, evenly_spaced},
    screens::Screens,
    weights::WeightSet,
};
use crate::features::{descriptor::Appearance, statistics::weighted_mean};

/// The game's play is kept as so many pictures. They are mixed with each recording's own play, and
/// then count for at most so many seconds.
const PLAY_PICTURES: usize = 128;
const SHARED_PLAY_SECONDS: f32 = 30.0;
/// In a game whose player drives the picture, a recording without that says little of what is play.
/// Its log-odds of GUI are raised to at least this, and its scenes have this weight in their clusters.
const PASSIVE_LOGIT: f32 = -1.0;
const PASSIVE_WEIGHT: f32 = 0.05;

/// A game's model depends on no correction, so that correcting changes no screen's id.
pub struct GameModel {
    scorer: Scorer,
    clusters: Clusters,
    pub(super) screens: Screens,
}

struct Scorer {
    weights: WeightSet,
    shows_control: bool,
    play: PlayModel,
    shared_play: Vec<(Appearance, f32)>,
}

impl GameModel {
    /// Returns the model with its verdict on each recording, or `None` if there is no recording.
    /// Each recording must have pictures.
    pub fn fit(sample: &[&Footage], weights: &WeightSet) -> Option<(Self, Vec<Verdict>)> {
        if sample.is_empty() {
            return None;
        }
        let own_play: Vec<_> =
            sample.par_iter().map(|own| own.play_examples(weights.get(own.has_log))).collect();
        let shows_control = sample.iter().any(|footage| footage.shows_control());
        let active =
            sample.iter().zip(&own_play).filter(|(own, _)| own.shows_control() == shows_control);
        let all_play: Vec<_> = active.flat_map(|(_, play)| play.clone()).collect();
        let seconds = all_play.iter().map(|(_, seconds)| seconds).sum::<f32>();
        let seconds_each = seconds.min(SHARED_PLAY_SECONDS) / PLAY_PICTURES as f32;
        let pictures = evenly_spaced(&all_play, PLAY_PICTURES).into_iter();
        let scorer = Scorer {
            weights: weights.clone(),
            shows_control,
            play: PlayModel::fit(&all_play),
            shared_play: pictures.map(|picture| (picture.clone(), seconds_each)).collect(),
        };
        let scores: Vec<Scores> =
            sample.par_iter().zip(own_play).map(|(own, play)| scorer.score(own, play)).collect();
        let scenes = sample
            .iter()
            .zip(&scores)
            .flat_map(|(own, scores)| scored_scenes(own, scores, scorer.is_passive(own)));
        let clusters = Clusters::fit(scenes.collect(), sample.iter().any(|own| own.has_log));
        let verdicts: Vec<Verdict> = (sample.par_iter().zip(scores))
            .map(|(footage, scores)| {
                Verdict::new(footage, scores, &clusters, weights.get(footage.has_log))
            })
            .collect();
        let screens = Screens::find(sample, &verdicts, &clusters);
        Some((Self { scorer, clusters, screens }, verdicts))
    }

    /// Judges any recording of the game. The recording must have pictures.
    pub fn judge(&self, footage: &Footage) -> Verdict {
        let weights = self.scorer.weights.get(footage.has_log);
        let scores = self.scorer.score(footage, footage.play_examples(weights));
        Verdict::new(footage, scores, &self.clusters, weights)
    }

    pub(super) fn play(&self) -> &PlayModel {
        &self.scorer.play
    }

    /// Returns the number of the screen that a segment shows, if the game has one of its mode.
    pub(super) fn screen_of(
        &self,
        footage: &Footage,
        verdict: &Verdict,
        index: usize,
    ) -> Option<usize> {
        self.screens.assign(&verdict.guesses[index], verdict.scene_embedding(footage, index))
    }
}

impl Scorer {
    fn is_passive(&self, footage: &Footage) -> bool {
        self.shows_control && !footage.shows_control()
    }

    /// A recording's own play counts most, as it may show a level that the sample lacks.
    fn score<'a>(&'a self, footage: &Footage, mut play: Vec<PlayExample<'a>>) -> Scores {
        play.extend(self.shared_play.iter().map(|(picture, seconds)| (picture, *seconds)));
        let features = footage.features(&PlayModel::fit(&play));
        let mut logits = self.weights.get(footage.has_log).mode.logits(&features);
        if self.is_passive(footage) {
            logits.iter_mut().for_each(|logit| *logit = logit.max(PASSIVE_LOGIT));
        }
        let scene_embeddings = footage.embed_scenes(&self.play);
        let distance = |(index, &scene): (usize, &usize)| {
            footage.embed_segment(index, &self.play).distance(&scene_embeddings[scene])
        };
        let oddness = footage.groups.scenes.of_segment.iter().enumerate().map(distance).collect();
        Scores { features, logits, scene_embeddings, oddness }
    }
}

fn scored_scenes<'a>(
    footage: &Footage,
    scores: &'a Scores,
    is_passive: bool,
) -> Vec<ScoredScene<'a>> {
    let scene = |(members, embedding): (Vec<usize>, _)| {
        let logits = members.iter().map(|&at| (scores.logits[at], footage.segments[at].seconds));
        let weight = if is_passive { PASSIVE_WEIGHT } else { 1.0 };
        let seconds = logits.clone().map(|(_, seconds)| weight * seconds).sum();
        ScoredScene { embedding, seconds, logit: weighted_mean(logits) }
    };
    footage.groups.scenes.members().into_iter().zip(&scores.scene_embeddings).map(scene).collect()
}

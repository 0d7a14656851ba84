//! What a sample of a game's recordings shows: its play, its clusters of scenes, and its screens.

use rayon::prelude::*;

use super::{
    clusters::{Clusters, ScoredScene},
    footage::Footage,
    guess::{Guess, Scores, decide},
    play_model::{Embedding, PlayExample, PlayModel, evenly_spaced},
    screens::Screens,
    weights::{Features, Weights},
};
use crate::features::{descriptor::Appearance, statistics::weighted_mean};

/// The game's play is kept as so many pictures. They are mixed with each recording's own play, and
/// then count for at most so many seconds.
const PLAY_PICTURES: usize = 128;
const SHARED_PLAY_SECONDS: f32 = 30.0;
/// A recording may have no play. Its seeds must have lower log-odds of GUI than this, unless no
/// recording of the game has better ones.
const MAX_SEED_THRESHOLD: f32 = -1.5;

/// A game's model depends on no correction, so that correcting changes no screen's id.
pub struct GameModel {
    scorer: Scorer,
    clusters: Clusters,
    pub(super) screens: Screens,
}

struct Scorer {
    seeds: Seeds,
    play: PlayModel,
    shared_play: SharedPlay,
}

/// The game's first examples of play, from which each recording's play is found.
struct Seeds {
    weights: Weights,
    max_threshold: f32,
    shared: SharedPlay,
}

/// Examples of play from the whole sample, to mix with a recording's own.
struct SharedPlay(Vec<(Appearance, f32)>);

/// What the game's model makes of one recording.
pub struct Verdict {
    /// There is a guess for each segment.
    pub guesses: Vec<Guess>,
    pub mode_features: Features,
    pub confidence_features: Features,
    pub(super) scene_embeddings: Vec<Embedding>,
}

impl GameModel {
    /// Returns the model with its verdict on each recording, or `None` if there is no recording.
    /// Each recording must have pictures.
    pub fn fit(sample: &[&Footage], weights: &Weights) -> Option<(Self, Vec<Verdict>)> {
        if sample.is_empty() {
            return None;
        }
        let seeds = Seeds::find(sample, weights);
        let own_play: Vec<_> = sample.par_iter().map(|own| seeds.play_of(own)).collect();
        let all_play = own_play.concat();
        let scorer = Scorer {
            seeds,
            play: PlayModel::fit(&all_play),
            shared_play: SharedPlay::new(&all_play),
        };
        let scores: Vec<Scores> =
            sample.par_iter().zip(own_play).map(|(own, play)| scorer.score(own, play)).collect();
        let scenes =
            sample.iter().zip(&scores).flat_map(|(own, scores)| scored_scenes(own, scores));
        let clusters = Clusters::fit(scenes.collect());
        let verdicts: Vec<Verdict> = (sample.par_iter().zip(scores))
            .map(|(footage, scores)| Verdict::new(footage, scores, &clusters, weights))
            .collect();
        let screens = Screens::find(sample, &verdicts, &clusters);
        Some((Self { scorer, clusters, screens }, verdicts))
    }

    /// Judges any recording of the game. The recording must have pictures.
    pub fn judge(&self, footage: &Footage) -> Verdict {
        let seeds = &self.scorer.seeds;
        let scores = self.scorer.score(footage, seeds.play_of(footage));
        Verdict::new(footage, scores, &self.clusters, &seeds.weights)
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

impl Seeds {
    fn find(sample: &[&Footage], weights: &Weights) -> Self {
        let thresholds = sample.iter().map(|footage| footage.seed_threshold(weights));
        let max_threshold = thresholds.fold(f32::INFINITY, f32::min).max(MAX_SEED_THRESHOLD);
        let all = sample.iter().flat_map(|footage| footage.seeds(weights, max_threshold));
        let shared = SharedPlay::new(&all.collect::<Vec<_>>());
        Self { weights: weights.clone(), max_threshold, shared }
    }

    fn play_of<'a>(&self, footage: &'a Footage) -> Vec<PlayExample<'a>> {
        let own = footage.seeds(&self.weights, self.max_threshold);
        footage.play_examples(&self.weights, &self.shared.mixed_with(own))
    }
}

impl SharedPlay {
    fn new(examples: &[PlayExample]) -> Self {
        let seconds = examples.iter().map(|(_, seconds)| seconds).sum::<f32>();
        let seconds_each = seconds.min(SHARED_PLAY_SECONDS) / PLAY_PICTURES as f32;
        let pictures = evenly_spaced(examples, PLAY_PICTURES).into_iter();
        Self(pictures.map(|picture| (picture.clone(), seconds_each)).collect())
    }

    fn mixed_with<'a>(&'a self, mut own: Vec<PlayExample<'a>>) -> Vec<PlayExample<'a>> {
        own.extend(self.0.iter().map(|(picture, seconds)| (picture, *seconds)));
        own
    }
}

impl Scorer {
    /// A recording's own play counts most, as it may show a level that the sample lacks. The game's
    /// play is what tells a recording of nothing but menus.
    fn score(&self, footage: &Footage, play: Vec<PlayExample>) -> Scores {
        let features = footage.features(&PlayModel::fit(&self.shared_play.mixed_with(play)));
        let logits = self.seeds.weights.mode.logits(&features);
        let scene_embeddings = footage.embed_scenes(&self.play);
        let distance = |(index, &scene): (usize, &usize)| {
            footage.embed_segment(index, &self.play).distance(&scene_embeddings[scene])
        };
        let oddness = footage.groups.scenes.of_segment.iter().enumerate().map(distance).collect();
        Scores { features, logits, scene_embeddings, oddness }
    }
}

impl Verdict {
    fn new(footage: &Footage, scores: Scores, clusters: &Clusters, weights: &Weights) -> Self {
        let (guesses, confidence_features) = decide(footage, &scores, clusters, weights);
        let Scores { features: mode_features, scene_embeddings, .. } = scores;
        Self { guesses, mode_features, confidence_features, scene_embeddings }
    }

    pub(super) fn scene_embedding(&self, footage: &Footage, segment: usize) -> &Embedding {
        &self.scene_embeddings[footage.groups.scenes.of_segment[segment]]
    }
}

fn scored_scenes<'a>(footage: &Footage, scores: &'a Scores) -> Vec<ScoredScene<'a>> {
    let scene = |(members, embedding): (Vec<usize>, &'a Embedding)| {
        let logits = members.iter().map(|&at| (scores.logits[at], footage.segments[at].seconds));
        let seconds = logits.clone().map(|(_, seconds)| seconds).sum();
        ScoredScene { embedding, seconds, logit: weighted_mean(logits) }
    };
    footage.groups.scenes.members().into_iter().zip(&scores.scene_embeddings).map(scene).collect()
}

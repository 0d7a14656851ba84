//! Decides the mode of each of a recording's segments, and how sure that decision is.

use playtrace_schemas::Mode;

use super::{
    clusters::Clusters,
    footage::Footage,
    play_model::Embedding,
    scenes::Entrance,
    viterbi::{self, Transitions},
    weights::{Features, Weights},
};
use crate::features::statistics::sigmoid;

/// These are the costs of a change of mode, in log-odds × seconds: where a panel comes or
/// goes, and elsewhere.
const CHANGE_WITH_PANEL: f32 = 0.3;
const CHANGE_WITHOUT_PANEL: f32 = 4.0;
const MAX_LOGIT: f32 = 6.0;
/// These are the log-odds that the cursor gives if it is the only sign of menus, and that it adds if
/// it always comes with a panel.
const LONE_CURSOR: f32 = 4.0;
const EXACT_CURSOR: f32 = 2.0;
/// These are the most log-odds of GUI that a plain video has while its camera moves.
const MOVING_CAMERA: f32 = -1.5;
/// A guess is never certain, so 1 stays for what a person has said.
const MAX_CONFIDENCE: f32 = 0.99;

/// A recording's scores, before any pooling with other recordings.
pub struct Scores {
    pub features: Features,
    /// The log-odds of GUI for each segment.
    pub logits: Vec<f32>,
    pub scene_embeddings: Vec<Embedding>,
    /// The distance from each segment's own picture to its scene.
    pub oddness: Vec<f32>,
}

#[derive(Clone, Copy)]
pub struct Guess {
    pub mode: Mode,
    /// The log-odds that the segment's own evidence and its cluster's give to `mode`.
    pub support: f32,
    pub confidence: f32,
    pub(super) cluster: Option<usize>,
}

/// What the game's model makes of one recording.
pub struct Verdict {
    /// There is a guess for each segment.
    pub guesses: Vec<Guess>,
    pub mode_features: Features,
    pub confidence_features: Features,
    pub(super) scene_embeddings: Vec<Embedding>,
}

impl Verdict {
    pub(super) fn new(
        footage: &Footage,
        scores: Scores,
        clusters: &Clusters,
        weights: &Weights,
    ) -> Self {
        let (guesses, confidence_features) = decide(footage, &scores, clusters, weights);
        let Scores { features: mode_features, scene_embeddings, .. } = scores;
        Self { guesses, mode_features, confidence_features, scene_embeddings }
    }

    pub(super) fn scene_embedding(&self, footage: &Footage, segment: usize) -> &Embedding {
        &self.scene_embeddings[footage.groups.scenes.of_segment[segment]]
    }
}

/// Returns a guess for each segment, and the features from which its confidence came.
fn decide(
    footage: &Footage,
    scores: &Scores,
    clusters: &Clusters,
    weights: &Weights,
) -> (Vec<Guess>, Features) {
    let Footage { segments, groups, .. } = footage;
    let of_scene: Vec<_> = scores.scene_embeddings.iter().map(|own| clusters.find(own)).collect();
    let cluster = |index: usize| of_scene[groups.scenes.of_segment[index]];
    let mut logits: Vec<f32> = (scores.logits.iter().enumerate())
        .map(|(index, &own)| {
            clusters.blend(own, footage.has_log, cluster(index)).clamp(-MAX_LOGIT, MAX_LOGIT)
        })
        .collect();
    follow_cursor(footage, &mut logits);
    // With no log, a moving camera is the one sure sign of play, however odd the picture looks.
    for (logit, &is_driven) in logits.iter_mut().zip(&footage.behaviour.is_driven) {
        if is_driven && !footage.has_log {
            *logit = logit.min(MOVING_CAMERA);
        }
    }
    let cue_mode = |index: usize| footage.cues[segments[index].steps.start].map(|own| own.mode);
    let transitions = |index: usize| -> Transitions {
        let cost = match groups.entrances[index] {
            Entrance::EpisodeStart => 0.0,
            Entrance::Continuous | Entrance::CameraCut
                if cue_mode(index) == cue_mode(index - 1) =>
            {
                CHANGE_WITHOUT_PANEL
            }
            _ => CHANGE_WITH_PANEL,
        };
        [[0.0, -cost], [-cost, 0.0]]
    };
    let each = 0..segments.len();
    let emissions: Vec<f32> = each.clone().map(|at| logits[at] * segments[at].seconds).collect();
    let margins = viterbi::margins(0.0, &emissions, &Vec::from_iter(each.clone().map(transitions)));
    let mode = |index: usize| Mode::gui_if(margins[index] > 0.0);
    let for_mode = |index: usize, logit: f32| if mode(index) == Mode::Gui { logit } else { -logit };

    let is_at_boundary = |index: usize| {
        let mut near = index.saturating_sub(1)..segments.len().min(index + 2);
        near.any(|other| mode(other) != mode(index))
    };
    let mut features = Features::default();
    features.add("support", each.clone().map(|at| for_mode(at, logits[at])));
    features.add("cues_agree", each.clone().map(|at| f32::from(cue_mode(at) == Some(mode(at)))));
    features.add_against("is_unlike_its_scene", scores.oddness.iter().map(|own| own.sqrt()));
    features.add_against(
        "is_near_fade",
        each.clone().map(|at| {
            let mut near = at.saturating_sub(1)..segments.len().min(at + 2);
            f32::from(near.any(|other| groups.entrances[other] == Entrance::Wipe))
        }),
    );
    features.add_against(
        "is_brief_at_boundary",
        each.clone()
            .map(|at| f32::from(is_at_boundary(at)) * (1.0 - segments[at].seconds).max(0.0)),
    );
    let guess = |(index, logit): (usize, f32)| Guess {
        mode: mode(index),
        support: for_mode(index, logits[index]),
        confidence: ((sigmoid(logit) * 100.0).round() / 100.0).clamp(0.5, MAX_CONFIDENCE),
        cluster: cluster(index),
    };
    (weights.confidence.logits(&features).into_iter().enumerate().map(guess).collect(), features)
}

/// Boosts the cursor if it always appears with a cut, and follows it alone if it never does.
fn follow_cursor(Footage { segments, cues, groups, .. }: &Footage, logits: &mut [f32]) {
    let by_cursor = |index: usize| {
        cues[segments[index].steps.start].filter(|cue| cue.is_by_cursor()).map(|cue| cue.mode)
    };
    let appears = |&index: &usize| {
        (by_cursor(index - 1), by_cursor(index)) == (Some(Mode::Gameplay), Some(Mode::Gui))
    };
    let appearances = (1..segments.len()).filter(appears);
    let cuts: Vec<bool> = appearances.map(|index| groups.entrances[index].is_abrupt()).collect();
    let [any_with_cut, any_without_cut] = [true, false].map(|is_cut| cuts.contains(&is_cut));
    for (index, logit) in logits.iter_mut().enumerate() {
        let Some(mode) = by_cursor(index) else { continue };
        let sign = if mode == Mode::Gui { 1.0 } else { -1.0 };
        match (any_with_cut, any_without_cut) {
            (true, false) => *logit = (*logit + sign * EXACT_CURSOR).clamp(-MAX_LOGIT, MAX_LOGIT),
            (false, true) => *logit = sign * LONE_CURSOR,
            _ => {}
        }
    }
}

//! One recording, divided into segments and scenes, and ready to be scored.

use std::{array::from_fn, path::Path};

use anyhow::Result;
use playtrace_schemas::corpus::StepTime;

use super::{
    activity::Activity,
    behaviour::Behaviour,
    cues::{self, CueLabel},
    play_model::{Embedding, NOVELTY_NAMES, PlayExample, PlayModel, Residual},
    scenes::Scenes,
    segments::{self, Segment},
    weights::{Features, Weights},
};
use crate::{
    features::{
        statistics::{ramp, sigmoid},
        table::FeatureTable,
    },
    quality::sync::SyncEstimate,
};

/// The first examples of play are about this share of a recording: the part that behaves most like
/// play. It is small, as a recording may be mostly menus.
const SEED_SHARE: f32 = 0.12;
/// A novelty of this size is plain to see, and a larger one adds little.
const CLEAR_NOVELTY: f32 = 0.2;

pub struct Footage {
    pub recording_id: String,
    pub times: Vec<StepTime>,
    pub(super) has_log: bool,
    pub(super) cues: Vec<Option<CueLabel>>,
    pub(super) segments: Vec<Segment>,
    pub(super) groups: Scenes,
    pub(super) behaviour: Behaviour,
}

impl Footage {
    pub(crate) fn read(
        recording_id: &str,
        evidence: &Path,
        table: &FeatureTable,
        sync: Option<&SyncEstimate>,
    ) -> Result<Self> {
        let cues = cues::infer(table, sync);
        let activity = Activity::new(table, &cues);
        let segments = segments::read(evidence, table, &activity)?;
        let groups = Scenes::find(&segments, &activity);
        let behaviour = Behaviour::measure(table, &cues, &activity, &segments, &groups);
        let times = table
            .rows
            .iter()
            .map(|row| StepTime { t_ns: row.t_ns, frame_t_ns: Some(row.frame_t_ns) });
        let recording_id = recording_id.into();
        Ok(Self {
            recording_id,
            times: times.collect(),
            has_log: table.has_log,
            cues,
            segments,
            groups,
            behaviour,
        })
    }

    pub(crate) fn has_pictures(&self) -> bool {
        !self.segments.is_empty()
    }

    /// Returns whether the player ever drives the picture. If not, the recording may be all menus.
    pub(super) fn shows_control(&self) -> bool {
        self.behaviour.control.iter().any(|&control| control > 0.5)
    }

    /// Returns the steps of each segment.
    pub fn spans(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.segments.iter().map(|segment| segment.steps.clone())
    }

    pub fn behaviour_features(&self) -> &Features {
        &self.behaviour.features
    }

    /// Returns every feature, with novelty measured against the play that behaves most like play.
    pub fn first_features(&self, weights: &Weights) -> Features {
        let logits = weights.behaviour.logits(&self.behaviour.features);
        let mut ranked: Vec<_> = logits.iter().zip(&self.segments).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(b.0));
        let mut seconds_left =
            SEED_SHARE * self.segments.iter().map(|own| own.seconds).sum::<f32>();
        let last_seed = ranked.iter().find(|(_, segment)| {
            seconds_left -= segment.seconds;
            seconds_left <= 0.0
        });
        let threshold = last_seed.map_or(0.0, |(logit, _)| **logit) + 1.0;
        let seeds = self.examples(&logits, |logit| sigmoid(2.0 * (threshold - logit)));
        self.features(&PlayModel::fit(&seeds))
    }

    /// Returns each segment's picture, weighted by how surely the recording alone shows it to be play.
    pub(super) fn play_examples(&self, weights: &Weights) -> Vec<PlayExample<'_>> {
        let logits = weights.mode.logits(&self.first_features(weights));
        self.examples(&logits, |logit| sigmoid(-logit) * sigmoid(-logit) * sigmoid(-logit))
    }

    fn examples(&self, logits: &[f32], weigh: impl Fn(f32) -> f32) -> Vec<PlayExample<'_>> {
        let segments = self.segments.iter().zip(logits);
        segments
            .map(|(own, &logit)| (&own.picture, own.seconds * weigh(logit).max(1e-12)))
            .collect()
    }

    /// Returns the features of behaviour, and those of novelty against `play`.
    pub(super) fn features(&self, play: &PlayModel) -> Features {
        let Self { segments, groups, behaviour, .. } = self;
        let novelty: Vec<_> = segments.iter().map(|segment| play.novelty(segment)).collect();
        let columns: [Vec<f32>; NOVELTY_NAMES.len()] =
            from_fn(|column| novelty.iter().map(|measures| measures[column]).collect());
        let squashed = |values: &[f32], scale: f32| {
            groups
                .scenes
                .pool(segments, values)
                .into_iter()
                .map(move |value| libm::tanhf(value / scale))
        };
        let mut features = behaviour.features.clone();
        let mut overall = vec![0.0; segments.len()];
        let mut rise = overall.clone();
        for (name, values) in NOVELTY_NAMES.into_iter().zip(&columns) {
            let levels: Vec<f32> = squashed(values, CLEAR_NOVELTY).collect();
            let bumps = squashed(&groups.bumps(values, |rise| rise), 2.0 * CLEAR_NOVELTY);
            for (index, bump) in bumps.enumerate() {
                overall[index] += levels[index] / columns.len() as f32;
                rise[index] += bump / columns.len() as f32;
            }
            // A new level is novel too, but the player drives its picture.
            let pairs = levels.iter().zip(&behaviour.control);
            features.add(name, pairs.map(|(level, control)| level * (1.0 - control)));
        }
        let mut interrupts = vec![0.0_f32; segments.len()];
        for run in groups.interruptions(segments) {
            for index in run.clone() {
                let excess = ramp(overall[index] - overall[run.start - 1], 0.0..CLEAR_NOVELTY);
                interrupts[index] =
                    interrupts[index].max(excess * (1.0 - behaviour.control[index]));
            }
        }
        features.add("interrupts_plainer_scene", groups.scenes.pool(segments, &interrupts));
        features.add("novel_sequence", groups.sequences.pool(segments, &overall));
        let agreed = overall.iter().zip(&behaviour.cue_gui).map(|(level, share)| level * share);
        features.add("novel_where_cues_agree", agreed);
        features.add("novel", overall);
        features.add("more_novel_than_neighbours", rise);
        features
    }

    /// Returns the embedding of one segment's own picture.
    pub(super) fn embed_segment(&self, index: usize, play: &PlayModel) -> Embedding {
        play.embed(play.residual(&self.segments[index].picture), self.behaviour.keyed_menu[index])
    }

    /// Returns the embedding of each scene's mean picture.
    pub(super) fn embed_scenes(&self, play: &PlayModel) -> Vec<Embedding> {
        let embed = |members: Vec<usize>| {
            let seconds: f32 = members.iter().map(|&index| self.segments[index].seconds).sum();
            let mut mean = Residual::zero();
            for segment in members.iter().map(|&index| &self.segments[index]) {
                mean.add(&play.residual(&segment.picture), segment.seconds / seconds);
            }
            play.embed(mean, self.behaviour.keyed_menu[members[0]])
        };
        self.groups.scenes.members().into_iter().map(embed).collect()
    }
}

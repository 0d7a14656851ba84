//! A game's screens. A screen is the part of a cluster of scenes that has one mode, so that one
//! answer can confirm or flip all of it.

use std::collections::BTreeMap;

use playtrace_schemas::{Mode, checksum::sha256_of};

use super::{
    clusters::Clusters,
    footage::Footage,
    guess::{Guess, Verdict},
    play_model::Embedding,
};
use crate::features::statistics::weighted_mean;

/// Parts under `MIN_SECONDS`, or beyond `MAX_SCREENS`, join the nearest screen of their mode. They
/// prefer a screen that is not doubtful, as an answer is likely to flip a doubtful one.
const MIN_SECONDS: f32 = 0.8;
const MAX_SCREENS: usize = 24;
const DOUBTFUL: f32 = 0.9;
const ID_DIGITS: usize = 10;

pub struct GuessedScreen {
    pub id: String,
    pub mode: Mode,
    pub confidence: f32,
    /// The recording with the screen's most typical picture, and that picture's row in it.
    pub example: (String, usize),
    /// The distance from the example's scene to the furthest other scene of the screen.
    pub reach: f32,
    cluster: usize,
    centroid: Embedding,
}

pub struct Screens(pub Vec<GuessedScreen>);

/// One segment of the game's sample.
#[derive(Clone, Copy)]
struct Member<'a> {
    footage: &'a Footage,
    index: usize,
    guess: &'a Guess,
    embedding: &'a Embedding,
}

impl Member<'_> {
    fn seconds(&self) -> f32 {
        self.footage.segments[self.index].seconds
    }
}

impl Screens {
    pub fn find(sample: &[&Footage], verdicts: &[Verdict], clusters: &Clusters) -> Self {
        let mut members = Vec::new();
        for (&footage, verdict) in sample.iter().zip(verdicts) {
            members.extend(verdict.guesses.iter().enumerate().map(|(index, guess)| Member {
                footage,
                index,
                guess,
                embedding: verdict.scene_embedding(footage, index),
            }));
        }
        let mut parts = BTreeMap::<(usize, Mode), Vec<Member>>::new();
        for member in &members {
            if let Some(cluster) = member.guess.cluster {
                parts.entry((cluster, member.guess.mode)).or_default().push(*member);
            }
        }
        let seconds = |part: &[Member]| part.iter().map(Member::seconds).sum::<f32>();
        let mut parts = Vec::from_iter(parts);
        parts.sort_by(|(_, a), (_, b)| seconds(b).total_cmp(&seconds(a)));
        let mut screens = Self(Vec::new());
        for ((cluster, mode), part) in parts {
            let is_first_of_mode = screens.0.iter().all(|screen| screen.mode != mode);
            if is_first_of_mode || seconds(&part) >= MIN_SECONDS && screens.0.len() < MAX_SCREENS {
                screens.0.push(GuessedScreen::new(&part, cluster, mode, clusters));
            }
        }
        screens.measure_reach(&members);
        screens
    }

    /// Returns the number of the screen for a segment with this guess, in a scene with this embedding.
    pub fn assign(&self, guess: &Guess, scene: &Embedding) -> Option<usize> {
        let of_mode = self.0.iter().enumerate().filter(|(_, screen)| screen.mode == guess.mode);
        let own = of_mode.clone().find(|(_, screen)| Some(screen.cluster) == guess.cluster);
        let nearest = || {
            let distances = of_mode.map(|(number, own)| {
                (number, own.centroid.distance(scene) + f32::from(own.confidence < DOUBTFUL))
            });
            distances.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(number, _)| number)
        };
        own.map(|(number, _)| number).or_else(nearest)
    }

    fn measure_reach(&mut self, members: &[Member]) {
        let is_example = |member: &&Member, screen: &GuessedScreen| {
            let row = member.footage.segments[member.index].middle();
            (&member.footage.recording_id, row) == (&screen.example.0, screen.example.1)
        };
        let examples: Vec<_> = self
            .0
            .iter()
            .map(|screen| members.iter().find(|own| is_example(own, screen)))
            .collect();
        for member in members {
            if let Some(number) = self.assign(member.guess, member.embedding)
                && let Some(example) = examples[number]
            {
                let reach = &mut self.0[number].reach;
                *reach = reach
                    .max((example.embedding.distance(member.embedding) * 100.0).ceil() / 100.0);
            }
        }
    }
}

impl GuessedScreen {
    fn new(members: &[Member], cluster: usize, mode: Mode, clusters: &Clusters) -> Self {
        let centroid = clusters.all[cluster].centroid.clone();
        // A segment that is brief or doubtful may be a moment of a transition.
        let oddness = |own: &Member| {
            own.embedding.distance(&centroid) - own.seconds().min(0.8) - own.guess.confidence
        };
        let typical = members.iter().min_by(|a, b| oddness(a).total_cmp(&oddness(b)));
        let Member { footage, index, .. } = typical.expect("a screen has a segment");
        let row = footage.segments[*index].middle();
        let identity = format!("{} {}", footage.recording_id, footage.times[row].t_ns);
        let confidence =
            weighted_mean(members.iter().map(|own| (own.guess.confidence, own.seconds())));
        Self {
            id: sha256_of(identity.as_bytes())[..ID_DIGITS].into(),
            mode,
            confidence: (confidence * 100.0).round() / 100.0,
            example: (footage.recording_id.clone(), row),
            reach: 0.0,
            cluster,
            centroid,
        }
    }
}

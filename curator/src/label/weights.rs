//! The logistic regressions that turn a segment's features into log-odds.
//!
//! `examples/fit_modes.rs` fits their weights on the benchmark's films, and writes `weights.json`
//! and `video_weights.json`.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Serialize};

/// Named columns, each with a value for every segment of a recording.
#[derive(Clone, Default)]
pub struct Features(pub BTreeMap<&'static str, Vec<f32>>);

impl Features {
    pub(super) fn add(&mut self, name: &'static str, values: impl IntoIterator<Item = f32>) {
        self.0.insert(name, values.into_iter().collect());
    }

    /// Adds the negative of a feature. No weight is negative, so each feature keeps its meaning.
    pub(super) fn add_against(
        &mut self,
        name: &'static str,
        values: impl IntoIterator<Item = f32>,
    ) {
        self.add(name, values.into_iter().map(|value| -value));
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Regression {
    pub bias: f32,
    pub weights: BTreeMap<String, f32>,
}

impl Regression {
    pub fn logits(&self, Features(columns): &Features) -> Vec<f32> {
        let mut logits = vec![self.bias; columns.values().next().map_or(0, Vec::len)];
        for (&name, values) in columns {
            let weight = self.weights.get(name).copied().unwrap_or(0.0);
            logits.iter_mut().zip(values).for_each(|(logit, value)| *logit += weight * value);
        }
        logits
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Weights {
    /// The log-odds of GUI from behaviour alone, by which the first examples of play are chosen.
    pub behaviour: Regression,
    /// The log-odds of GUI from behaviour and novelty.
    pub mode: Regression,
    /// The log-odds that a label is right.
    pub confidence: Regression,
}

/// A plain video has weights of its own, since most features of behaviour need the player's input.
#[derive(Clone)]
pub struct WeightSet {
    pub with_log: Weights,
    pub without_log: Weights,
}

impl WeightSet {
    pub fn fitted() -> &'static Self {
        static FITTED: LazyLock<WeightSet> = LazyLock::new(|| {
            let parse = |json| serde_json::from_str(json).expect("fit_modes wrote the file");
            WeightSet {
                with_log: parse(include_str!("weights.json")),
                without_log: parse(include_str!("video_weights.json")),
            }
        });
        &FITTED
    }

    pub(super) fn get(&self, has_log: bool) -> &Weights {
        if has_log { &self.with_log } else { &self.without_log }
    }
}

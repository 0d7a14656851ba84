//! Per-mode statistics, kept as sums so that those of recordings add up to those of a corpus.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Step;
use crate::PerMode;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub episodes: u64,
    pub steps: u64,
    pub modes: PerMode<ModeStats>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModeStats {
    pub steps: u64,
    pub mouse_dx: Moments,
    pub mouse_dy: Moments,
    pub wheel: Moments,
    /// For each key and button, the steps in which it was down.
    pub held: BTreeMap<String, u64>,
    pub flags: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    pub count: u64,
    pub sum: f64,
    pub sum_of_squares: f64,
}

impl Stats {
    pub fn count(&mut self, step: &Step) {
        self.episodes += u64::from(step.step == 0);
        self.steps += 1;
        let Some(mode) = step.mode else { return };
        let stats = &mut self.modes[mode];
        stats.steps += 1;
        stats.mouse_dx.count(step.mouse_dx);
        stats.mouse_dy.count(step.mouse_dy);
        stats.wheel.count(step.wheel);
        tally(&mut stats.held, step.keys.iter().chain(&step.buttons).map(|name| (name, &1)));
        tally(&mut stats.flags, step.flags.iter().map(|name| (name, &1)));
    }

    pub fn sum<'a>(parts: impl IntoIterator<Item = &'a Stats>) -> Self {
        let mut total = Self::default();
        parts.into_iter().for_each(|part| total.add(part));
        total
    }

    fn add(&mut self, other: &Stats) {
        self.episodes += other.episodes;
        self.steps += other.steps;
        self.modes.gameplay.add(&other.modes.gameplay);
        self.modes.gui.add(&other.modes.gui);
    }
}

impl ModeStats {
    fn add(&mut self, other: &ModeStats) {
        self.steps += other.steps;
        self.mouse_dx.add(other.mouse_dx);
        self.mouse_dy.add(other.mouse_dy);
        self.wheel.add(other.wheel);
        tally(&mut self.held, &other.held);
        tally(&mut self.flags, &other.flags);
    }
}

impl Moments {
    pub fn count(&mut self, value: f64) {
        self.add(Moments { count: 1, sum: value, sum_of_squares: value * value });
    }

    fn add(&mut self, other: Moments) {
        self.count += other.count;
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count.max(1) as f64
    }

    pub fn deviation(&self) -> f64 {
        (self.sum_of_squares / self.count.max(1) as f64 - self.mean().powi(2)).max(0.0).sqrt()
    }

    /// Of the mean. One value has none.
    pub fn standard_error(&self) -> Option<f64> {
        (self.count > 1).then(|| self.deviation() / ((self.count - 1) as f64).sqrt())
    }
}

fn tally<'a>(
    totals: &mut BTreeMap<String, u64>,
    counts: impl IntoIterator<Item = (&'a String, &'a u64)>,
) {
    for (name, count) in counts {
        *totals.entry(name.clone()).or_default() += count;
    }
}

//! Running sums that compare one inferred control with the log.

use std::collections::BTreeMap;

use playtrace_schemas::corpus::Moments;

/// The model is sure of what it gives at least this chance.
const SURE: f32 = 0.9;
/// One long mistake, such as a ride in a vehicle, must not count as evidence.
const MIN_STRETCHES: u64 = 3;

/// The steps in which the model was sure that a control was in use.
#[derive(Clone, Copy, Default)]
pub struct SureSteps {
    pub steps: u64,
    stretches: u64,
    is_in_stretch: bool,
}

impl SureSteps {
    /// A stretch lasts until the model no longer finds the control in use. Returns whether the step
    /// counts.
    fn push(&mut self, is_in_use: bool, chance: f32) -> bool {
        let is_sure = is_in_use && chance >= SURE;
        self.steps += u64::from(is_sure);
        self.stretches += u64::from(is_sure && !self.is_in_stretch);
        self.is_in_stretch = is_sure || self.is_in_stretch && is_in_use;
        is_sure
    }

    pub fn is_enough(self, min_steps: u64) -> bool {
        self.steps >= min_steps && self.stretches >= MIN_STRETCHES
    }
}

#[derive(Default)]
pub struct AxisTally {
    pub sure: SureSteps,
    logged: Moments,
    inferred: Moments,
    products: Moments,
    /// The distance moved in the sure steps, by the log and by the model.
    logged_distance: f64,
    inferred_distance: f64,
}

impl AxisTally {
    pub fn push(&mut self, logged: f64, inferred: f64, chance: f32) {
        // A few flicks, which are too fast for the picture to show, must not decide the correlation.
        let tamed = |value: f64| value.abs().sqrt().copysign(value);
        self.logged.count(tamed(logged));
        self.inferred.count(tamed(inferred));
        self.products.count(tamed(logged) * tamed(inferred));
        if self.sure.push(inferred != 0.0, chance) {
            self.logged_distance += logged.abs();
            self.inferred_distance += inferred.abs();
        }
    }

    pub fn correlation(&self) -> f64 {
        let covariance = self.products.mean() - self.logged.mean() * self.inferred.mean();
        let spread = self.logged.std_dev() * self.inferred.std_dev();
        if spread > 0.0 { covariance / spread } else { 0.0 }
    }

    pub fn scale_factor(&self) -> f64 {
        self.logged_distance / self.inferred_distance
    }
}

#[derive(Default)]
pub struct KeyTally {
    pub sure: SureSteps,
    steps_inferred: u64,
    /// In how many of those steps the log has each key down.
    steps_together: BTreeMap<String, u64>,
}

impl KeyTally {
    pub fn push(&mut self, logged: &[&String], chance: f32) {
        let is_down = chance > 0.5;
        self.sure.push(is_down, chance);
        if is_down {
            self.steps_inferred += 1;
            logged
                .iter()
                .for_each(|&key| *self.steps_together.entry(key.clone()).or_default() += 1);
        }
    }

    /// Returns the Matthews correlation with a key that the log has down in `steps_logged` of `steps`.
    /// If either is always down, there is none, and this returns the share of steps that agree.
    pub fn correlation(&self, key: &str, steps_logged: u64, steps: u64) -> f64 {
        let together = self.steps_together.get(key).copied().unwrap_or(0);
        let [together, inferred, logged] =
            [together, self.steps_inferred, steps_logged].map(|count| count as f64 / steps as f64);
        let spread = (inferred * (1.0 - inferred) * logged * (1.0 - logged)).sqrt();
        if spread > 0.0 { (together - inferred * logged) / spread } else { together }
    }
}

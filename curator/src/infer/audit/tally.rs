//! Running sums that compare one inferred control with the log.

use std::collections::BTreeMap;

use playtrace_schemas::corpus::Moments;

use crate::features::statistics::median;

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
    /// The logged distance over the inferred one, in each sure step in which the log has motion.
    ratios: Vec<f64>,
}

impl AxisTally {
    pub fn push(&mut self, logged: f64, inferred: f64, chance: f32) {
        // A few flicks, which are too fast for the picture to show, must not decide the correlation.
        let signed_sqrt = |value: f64| value.abs().sqrt().copysign(value);
        self.logged.count(signed_sqrt(logged));
        self.inferred.count(signed_sqrt(inferred));
        self.products.count(signed_sqrt(logged) * signed_sqrt(inferred));
        if self.sure.push(inferred != 0.0, chance) && logged != 0.0 {
            self.ratios.push((logged / inferred).abs());
        }
    }

    pub fn is_logged(&self) -> bool {
        self.logged.sum_of_squares > 0.0
    }

    pub fn correlation(&self) -> f64 {
        let covariance = self.products.mean() - self.logged.mean() * self.inferred.mean();
        let spread = self.logged.std_dev() * self.inferred.std_dev();
        if spread > 0.0 { covariance / spread } else { 0.0 }
    }

    pub fn scale_factor(&self) -> f64 {
        median(self.ratios.iter().copied()).unwrap_or(1.0)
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
    pub fn push(&mut self, logged: &[&str], chance: f32) {
        let is_down = chance > 0.5;
        self.sure.push(is_down, chance);
        if is_down {
            self.steps_inferred += 1;
            logged.iter().for_each(|&key| *self.steps_together.entry(key.into()).or_default() += 1);
        }
    }

    /// Whether the log has `key` down in four of five steps in which the model finds this key.
    pub fn is_mostly_logged_as(&self, key: &str) -> bool {
        self.steps_together.get(key).is_some_and(|together| 5 * together >= 4 * self.steps_inferred)
    }

    /// Returns the Matthews correlation with a key that the log has down in `steps_logged` of `steps`.
    pub fn correlation(&self, key: &str, steps_logged: u64, steps: u64) -> f64 {
        let together = self.steps_together.get(key).copied().unwrap_or(0);
        let [together, inferred, logged] =
            [together, self.steps_inferred, steps_logged].map(|count| count as f64 / steps as f64);
        let spread = (inferred * (1.0 - inferred) * logged * (1.0 - logged)).sqrt();
        if spread > 0.0 { (together - inferred * logged) / spread } else { 0.0 }
    }
}

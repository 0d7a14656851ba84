//! The measures of inferred input. Accuracy would flatter, since most keys are up most of the time.

use playtrace_schemas::corpus::Moments;
use serde::Serialize;

/// A score of the model, and of its two baselines.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ByMethod<T> {
    pub model: T,
    /// This baseline always gives the training play's commonest action.
    pub commonest: T,
    /// This baseline sees no picture after the step's own.
    pub past_only: T,
}

impl<T> From<[T; 3]> for ByMethod<T> {
    fn from([model, commonest, past_only]: [T; 3]) -> Self {
        Self { model, commonest, past_only }
    }
}

impl<T> From<ByMethod<T>> for [T; 3] {
    fn from(scores: ByMethod<T>) -> Self {
        [scores.model, scores.commonest, scores.past_only]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct AxisScore {
    /// Pearson's correlation, which a constant does not have.
    pub r: Option<f64>,
    /// The distance that the inferred axis moved, over the distance that the logged one did.
    pub scale: Option<f64>,
}

/// Scores pairs of a logged and an inferred value. A logged value that is NaN is left out.
pub fn axis_score(pairs: impl Iterator<Item = (f32, f32)>) -> AxisScore {
    let [mut logged, mut inferred, mut products] = [(); 3].map(|()| Moments::default());
    let [mut logged_distance, mut inferred_distance] = [0.0; 2];
    let mut first = None;
    for (one, other) in pairs.filter(|(logged, _)| !logged.is_nan()) {
        logged_distance += f64::from(one.abs());
        inferred_distance += f64::from(other.abs());
        // Measuring from the first pair leaves a constant with no spread at all, despite rounding.
        let origin = *first.get_or_insert((one, other));
        let [one, other] = [one - origin.0, other - origin.1].map(f64::from);
        logged.count(one);
        inferred.count(other);
        products.count(one * other);
    }
    let covariance = products.mean() - logged.mean() * inferred.mean();
    AxisScore {
        r: ratio(covariance, logged.std_dev() * inferred.std_dev()),
        scale: ratio(inferred_distance, logged_distance),
    }
}

/// Scores pairs of a logged and an inferred key, each down if above 0. Returns `None` if the log
/// never has the key down.
pub fn f1(pairs: impl Iterator<Item = (f32, f32)>) -> Option<f64> {
    let [mut logged, mut inferred, mut both] = [0.0; 3];
    for (one, other) in pairs {
        logged += f64::from(one > 0.0);
        inferred += f64::from(other > 0.0);
        both += f64::from(one > 0.0 && other > 0.0);
    }
    (logged > 0.0).then(|| 2.0 * both / (logged + inferred))
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values = Vec::from_iter(values);
    ratio(values.iter().sum(), values.len() as f64)
}

fn ratio(above: f64, below: f64) -> Option<f64> {
    (below > 0.0).then(|| above / below)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_match_those_worked_by_hand() {
        let score =
            |inferred: [f32; 4]| axis_score([1.0, 2.0, 3.0, f32::NAN].into_iter().zip(inferred));
        let AxisScore { r, scale } = score([2.0, 6.0, 4.0, 99.0]);
        assert!((r.unwrap() - 0.5).abs() < 1e-9 && scale == Some(2.0));
        assert_eq!(score([0.1; 4]).r, None);

        let keys = [(1.0, 1.0), (1.0, -1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)];
        assert_eq!(f1(keys.into_iter()), Some(0.4));
        assert_eq!(f1(keys.into_iter().skip(3)), None);
    }
}

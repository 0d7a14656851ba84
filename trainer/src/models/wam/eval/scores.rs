//! The scores of predicted futures against real ones.

use playtrace_loader::MOTION_AXES;
use serde::Serialize;
use tch::Kind;

use super::future::Future;

/// Where pictures are identical, PSNR is infinite, which JSON cannot hold.
const MAX_PSNR: f64 = 100.0;

/// A score is `None` where there was nothing to get right or wrong.
#[derive(Debug, PartialEq, Serialize)]
pub struct Scores {
    /// The F1 score of presses, from counts pooled over all keys, buttons and steps.
    pub key_f1: Option<f64>,
    /// The mean absolute error of an axis in a step, in raw counts.
    pub motion_error: Option<f64>,
    /// The mean absolute error of a pad's axis in a step, in the axis's own units.
    pub pad_error: Option<f64>,
    pub mode_accuracy: Option<f64>,
    /// The PSNR in decibels, from the squared error pooled over all frames.
    pub video_psnr: f64,
}

impl Scores {
    /// Each action has `continuous` axes before its keys.
    pub(super) fn new(predicted: &[Future], real: &[Future], continuous: usize) -> Self {
        let windows = || predicted.iter().zip(real);
        let steps =
            || windows().flat_map(|(predicted, real)| predicted.actions.iter().zip(&real.actions));
        let values = |first: usize, count: usize| {
            steps().flat_map(move |(predicted, real)| {
                predicted.values.iter().zip(&real.values).skip(first).take(count)
            })
        };
        // Over every press, real or predicted, F1 is the share that the other side has too.
        let presses = values(continuous, usize::MAX)
            .flat_map(|(a, b)| [(a, b), (b, a)])
            .filter(|(one, _)| **one > 0.0);
        let absolute_error = |(predicted, real): (&f32, &f32)| f64::from((predicted - real).abs());
        let motions = steps().filter(|(_, real)| real.has_motion).flat_map(|(predicted, real)| {
            predicted.values.iter().zip(&real.values).take(MOTION_AXES)
        });
        let modes = steps().filter(|(_, real)| real.mode.is_some());
        let squared_errors = windows().map(|(predicted, real)| {
            let error = predicted.frames.to_kind(Kind::Float) - real.frames.to_kind(Kind::Float);
            error.square().mean(Kind::Double).double_value(&[])
        });
        let psnr = 10.0 * (255.0 * 255.0 / mean(squared_errors).unwrap_or(0.0)).log10();
        let is_right = modes.map(|(predicted, real)| f64::from(predicted.mode == real.mode));
        Self {
            key_f1: mean(presses.map(|(_, other)| f64::from(*other > 0.0))),
            motion_error: mean(motions.map(absolute_error)),
            pad_error: mean(values(MOTION_AXES, continuous - MOTION_AXES).map(absolute_error)),
            mode_accuracy: mean(is_right),
            video_psnr: psnr.min(MAX_PSNR),
        }
    }
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::Mode::{Gameplay, Gui};
    use tch::Tensor;

    use super::*;
    use crate::models::wam::action::Action;

    #[test]
    fn scores_are_as_worked_by_hand() {
        let step =
            |values: [f32; 4], mode| Action { values: values.into(), has_motion: true, mode };
        let real = vec![
            step([3.0, 0.0, 1.0, 1.0], Some(Gui)),
            step([0.0, 0.0, 1.0, -1.0], Some(Gui)),
            step([0.0, 0.0, -1.0, -1.0], None),
        ];
        let predicted = vec![
            step([0.0, 9.0, 1.0, -1.0], Some(Gui)),
            step([0.0, 0.0, -1.0, 1.0], Some(Gameplay)),
            step([0.0, 0.0, -1.0, -1.0], Some(Gui)),
        ];
        let real = Future { actions: real, frames: Tensor::from_slice(&[0f32]) };
        let predicted = Future { actions: predicted, frames: Tensor::from_slice(&[25.5f32]) };
        // One hit, one false press and two misses: F1 = 2 / (2 + 1 + 2).
        let expected = Scores {
            key_f1: Some(0.4),
            motion_error: Some(2.0),
            pad_error: None,
            mode_accuracy: Some(0.5),
            video_psnr: 20.0,
        };
        assert_eq!(Scores::new(&[predicted], &[real], 2), expected);
    }
}

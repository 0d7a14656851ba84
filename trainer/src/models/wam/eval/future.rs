//! A window's real future, the model's and the baselines' predictions of it, and their scores.

use std::ops::Range;

use playtrace_loader::{ActionLayout, MOTION_AXES};
use playtrace_util::progress::Progress;
use serde::Serialize;
use tch::{Kind, Tensor};

use crate::{
    models::wam::{
        action::Action,
        held_out::HeldOut,
        run::{Manifest, Trained},
        sampler::{Plans, SamplerInput},
        window::{self, ACTIONS, BLOCK, FRAMES, FRAMES_PER_LATENT, PLANS, STEPS_PER_FRAME},
    },
    nn::{
        Cost, batch_size, cat,
        random::{self, Purpose, stream},
        vector,
    },
};

/// Each group of this many windows has its own random numbers. A batch is a whole number of groups,
/// so a window's noise does not depend on the batch size.
const WINDOWS_PER_GROUP: i64 = 16;
/// Where pictures are identical, PSNR is infinite, which JSON cannot hold.
const MAX_PSNR: f64 = 100.0;

/// What follows the first frame of one window.
pub struct Future {
    pub actions: Vec<Action>,
    pub frames: Tensor, // bytes, [FRAMES − 1, H, W, 3]
}

impl Future {
    pub fn real(held_out: &HeldOut, window: i64) -> Self {
        let frames = held_out.frames.get(window).slice(0, 1, None, 1);
        Self { actions: held_out.steps(window).split_off(1), frames }
    }

    /// Holds the commonest key in the commonest mode, and shows one `picture` throughout.
    pub fn constant(Manifest { layout, commonest, .. }: &Manifest, picture: &Tensor) -> Self {
        let mut values = layout.idle();
        if let Some(index) = layout.keys.iter().position(|key| Some(key) == commonest.key.as_ref())
        {
            values[layout.continuous() + index] = 1.0;
        }
        Self {
            actions: vec![Action { values, has_motion: true, mode: Some(commonest.mode) }; ACTIONS],
            frames: picture.expand([FRAMES as i64 - 1, -1, -1, -1], false),
        }
    }

    /// Repeats the last action and the last frame before each plan.
    pub fn repeat_last(held_out: &HeldOut, window: i64) -> Self {
        // These begin one step early, so index 8k is the last action before plan k.
        let steps = held_out.steps(window);
        let plan_start = |index: usize, block: usize| window::plan_for(index / block) * block;
        let frames =
            vector((0..FRAMES - 1).map(|frame| plan_start(frame, FRAMES_PER_LATENT) as i64));
        Self {
            actions: (0..ACTIONS).map(|step| steps[plan_start(step, BLOCK)].clone()).collect(),
            frames: held_out.frames.get(window).index_select(0, &frames),
        }
    }

    pub fn truncate(mut self, steps: usize) -> Self {
        self.actions.truncate(steps);
        Self { frames: self.frames.narrow(0, 0, (steps / STEPS_PER_FRAME) as i64), ..self }
    }
}

/// Samples every window's future twice: from noise, and from zero.
pub fn sample(
    trained: &Trained,
    manifest: &Manifest,
    held_out: &HeldOut,
    progress: &dyn Progress,
) -> [Vec<Future>; 2] {
    let _no_gradient = tch::no_grad_guard();
    let model = &trained.model;
    // With no gradient, a window needs about what one layer would keep for it in training.
    let activations = Cost::for_wam(&manifest.config, manifest.shape()).layer_activations as i64;
    let groups = batch_size(model.params.device, WINDOWS_PER_GROUP * activations);
    let size = groups * WINDOWS_PER_GROUP;
    progress.stage("sampling", 0, held_out.len() as u64);
    let mut all = [Vec::new(), Vec::new()];
    for start in (0..held_out.len()).step_by(size as usize) {
        let windows = start..held_out.len().min(start + size);
        let batch = held_out.batch(windows.clone(), trained, &manifest.layout);
        let blocks = (PLANS * model.blocks_per_plan()) as i64;
        let like = [&batch.tokens, &batch.actions];
        let [video_noise, action_noise] =
            noise(manifest.header.seed, windows.clone(), blocks, like)
                .map(|noise| noise.chunk(PLANS as i64, 1));
        for (futures, temperature) in all.iter_mut().zip([1.0, 0.0]) {
            let plans = model.map_plans(&batch, |plan, cycle| {
                let action = &action_noise[plan] * temperature;
                let video = Some(&video_noise[plan] * temperature);
                model.denoise(cycle, &SamplerInput { action, video, guidance: None, prefix: None })
            });
            futures.extend(decode(&plans, trained, &manifest.layout));
        }
        windows.for_each(|_| progress.advance(""));
    }
    all
}

/// Draws the noise of `windows`, which begin a group. Each result is shaped `like` its tensor,
/// `[windows, blocks, …]`, but has the given number of `blocks`.
fn noise(seed: u64, windows: Range<i64>, blocks: i64, like: [&Tensor; 2]) -> [Tensor; 2] {
    let group_noise = |first: i64| {
        let mut random = stream(seed, Purpose::Evaluation, (first / WINDOWS_PER_GROUP) as u64);
        let count = WINDOWS_PER_GROUP.min(windows.end - first);
        let shapes = like.map(|like| [&[count, blocks], &like.size()[2..]].concat());
        shapes.map(|shape| random::normal(&mut random, &shape))
    };
    let groups =
        Vec::from_iter(windows.clone().step_by(WINDOWS_PER_GROUP as usize).map(group_noise));
    [0, 1].map(|part| cat(groups.iter().map(|group| &group[part]), 0))
}

/// Turns the plans of a cycle into a future for each window of the batch.
fn decode(plans: &[Plans], trained: &Trained, layout: &ActionLayout) -> Vec<Future> {
    let actions = window::join_plans(plans.iter().map(|plan| &plan.action));
    let is_gui = window::join_plans(plans.iter().map(|plan| &plan.is_gui));
    let tokens = window::join_plans(plans.iter().flat_map(|plan| &plan.video));
    let video =
        trained.autoencoder.decode(&window::to_frames(&tokens, trained.model.config.grid()));
    let future = |(frames, window)| Future {
        actions: Action::decode(&actions.get(window), &is_gui.get(window), layout),
        frames,
    };
    video.chunk(actions.size()[0], 0).into_iter().zip(0..).map(future).collect()
}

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

    use super::*;

    #[test]
    fn a_windows_noise_does_not_depend_on_the_batch_size() {
        let like = Tensor::from_slice(&[0f32; 3]).view([1, 1, 3]);
        let [whole, first, rest] = [0..40, 0..16, 16..40].map(|all| noise(7, all, 2, [&like; 2]));
        assert_eq!(whole, [0, 1].map(|part| cat([&first[part], &rest[part]], 0)));
    }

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

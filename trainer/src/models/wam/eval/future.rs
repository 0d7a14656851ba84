//! The futures that are compared: the real one, the model's, and those of two trivial baselines.

use playtrace_loader::ActionLayout;
use playtrace_util::progress::Progress;
use tch::Tensor;

use crate::{
    models::wam::{
        action::Action,
        held_out::HeldOut,
        run::{Manifest, Trained},
        sampler::{Denoising, Plans},
        window::{self, ACTIONS, BLOCK, FRAMES, FRAMES_PER_LATENT, PLANS, STEPS_PER_FRAME},
    },
    nn::{
        ops::vector,
        random::{self, Purpose, stream},
    },
};

const WINDOWS_PER_BATCH: i64 = 16;

/// What follows the first frame of one window.
pub struct Future {
    pub actions: Vec<Action>,
    pub frames: Tensor, // bytes, [FRAMES − 1, side, side, 3]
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
    let starts = (0..held_out.len()).step_by(WINDOWS_PER_BATCH as usize);
    progress.stage("sampling", 0, starts.clone().count() as u64);
    let mut all = [Vec::new(), Vec::new()];
    for (start, index) in starts.zip(0..) {
        let windows = start..held_out.len().min(start + WINDOWS_PER_BATCH);
        let batch = held_out.batch(windows, trained, &manifest.layout);
        let mut random = stream(manifest.header.seed, Purpose::Evaluation, index);
        let [video_noise, action_noise] = [&batch.tokens, &batch.actions].map(|like| {
            let mut shape = like.size();
            shape[1] = (PLANS * model.blocks_per_plan()) as i64;
            random::normal(&mut random, &shape).chunk(PLANS as i64, 1)
        });
        for (futures, temperature) in all.iter_mut().zip([1.0, 0.0]) {
            let plans = model.each_plan(&batch, |plan, cycle| {
                let action = &action_noise[plan] * temperature;
                let video = Some(&video_noise[plan] * temperature);
                model.denoise(cycle, &Denoising { action, video, guidance: None, settled: None })
            });
            futures.extend(decode(&plans, trained, &manifest.layout));
        }
        progress.advance("");
    }
    all
}

/// Turns the plans of a cycle into a future for each window of the batch.
fn decode(plans: &[Plans], trained: &Trained, layout: &ActionLayout) -> Vec<Future> {
    let actions = window::join_plans(plans.iter().map(|plan| &plan.action));
    let is_gui = window::join_plans(plans.iter().map(|plan| &plan.is_gui));
    let tokens = window::join_plans(plans.iter().flat_map(|plan| &plan.video));
    let video = trained.autoencoder.decode(&window::to_frames(&tokens));
    let future = |(frames, window)| Future {
        actions: Action::decoded(&actions.get(window), &is_gui.get(window), layout),
        frames,
    };
    video.chunk(actions.size()[0], 0).into_iter().zip(0..).map(future).collect()
}

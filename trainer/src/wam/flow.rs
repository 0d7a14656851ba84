//! Flow matching: `x_σ = (1 − σ) x + σ ε`, whose velocity `ε − x` the model learns.

use rand::RngExt;
use tch::{Device, Kind, Reduction, Tensor};

use super::{Batch, Cycle, Noisy, Output, Wam, history::Recall, window::PLANS};
use crate::random::{self, Random};

pub const LOSS_NAMES: [&str; 6] =
    ["loss", "loss_video", "loss_motion", "loss_keys", "loss_mode", "loss_history"];

/// Moves noise levels toward 1, where the choice of what to do is made.
const SHIFT: f64 = 5.0;
const MODE_LOSS_WEIGHT: f64 = 0.05;
const HISTORY_LOSS_WEIGHT: f64 = 0.5;
const EULER_STEPS: i64 = 10;

/// Where sampling starts, and what it must keep to.
pub struct Denoising<'a> {
    /// `[N, blocks, BLOCK, dimensions]`. For a cycle of one window, N may be any number.
    pub action: Tensor,
    /// `[N, blocks, T, values]`.
    pub video: Option<Tensor>,
    /// The same cycle with no task, and how far to go from its velocity toward and past the other.
    pub guidance: Option<(&'a Cycle, f64)>,
    /// `[steps, dimensions]`, normalised: the plan's first actions, which are settled already.
    pub settled: Option<Tensor>,
}

/// Shaped like the noise that they came from.
pub struct Plans {
    pub video: Option<Tensor>,
    /// Normalised, for the modes in `is_gui`.
    pub action: Tensor,
    pub is_gui: Tensor,
}

impl Wam {
    /// In the order of [`LOSS_NAMES`]. Each part is a mean over its own dimensions, so that two
    /// axes of motion weigh as much as twenty keys. Steps of unknown mode teach no action.
    pub fn losses(&self, batch: &Batch, random: &mut Random) -> [Tensor; 6] {
        let (recall, history) = self.recall_and_its_loss(batch, random);
        let batch = &self.dropped_out(batch, random);
        let (config, first_with_video) = (self.config.loss, random.random_range(0..PLANS));
        let (mut video, mut errors, mut logits, mut modes) = (vec![], vec![], vec![], vec![]);
        self.each_plan_recalling(batch, recall.as_ref(), |plan, cycle| {
            let of_plan = |blocks: &Tensor, first: usize| {
                blocks.narrow(1, first as i64, self.blocks_per_plan() as i64)
            };
            let has_video = (plan + PLANS - first_with_video) % PLANS < config.video_plans;
            let frames = (has_video && config.video > 0.0)
                .then(|| noised(&of_plan(&batch.tokens, plan + 1), random));
            let (action, velocity) = noised(&of_plan(&batch.actions, plan), random);
            let output = self.predict(cycle, &action, frames.as_ref().map(|(noisy, _)| noisy));

            let is_gui = of_plan(&batch.modes, plan).gt(0.0);
            errors.push((output.routed(&is_gui) - velocity).square() * weight(&action.sigma));
            video.extend(output.video.zip(frames).map(|(predicted, (noisy, velocity))| {
                ((predicted - velocity).square() * weight(&noisy.sigma)).mean(Kind::Float)
            }));
            logits.push(output.gui_logit);
            modes.push(of_plan(&batch.modes, plan));
        });

        let [errors, logits, modes] = [errors, logits, modes].map(|plans| Tensor::cat(&plans, 1));
        let known = modes.ge(0.0).to_kind(Kind::Float);
        let over_known = |errors: &Tensor| {
            let dimensions = errors.size()[3].max(1) as f64;
            (errors * &known).sum(Kind::Float)
                / (known.sum(Kind::Float).clamp_min(1.0) * dimensions)
        };
        let motion = over_known(&errors.slice(3, 0, self.shape.continuous, 1));
        let keys = over_known(&errors.slice(3, self.shape.continuous, None, 1));
        let labels = modes.clamp_min(0.0);
        let mode = over_known(&logits.binary_cross_entropy_with_logits::<Tensor>(
            &labels,
            None,
            None,
            Reduction::None,
        ));
        let nothing = || mode.zeros_like();
        let video =
            if video.is_empty() { nothing() } else { Tensor::stack(&video, 0).mean(Kind::Float) };
        let history = history.unwrap_or_else(nothing);
        let total = &video * config.video + &motion + &keys + &mode * MODE_LOSS_WEIGHT;
        [total + &history * HISTORY_LOSS_WEIGHT, video, motion, keys, mode, history]
    }

    /// Euler steps from noise to plans.
    pub fn denoise(&self, cycle: &Cycle, start: &Denoising) -> Plans {
        let _no_gradient = tch::no_grad_guard();
        let device = self.params.device;
        let noise = start.action.to(device);
        let (mut action, mut video) =
            (noise.copy(), start.video.as_ref().map(|video| video.to(device)));
        let mut is_gui = Tensor::new();
        for levels in schedule().windows(2) {
            let [level, next] = [levels[0], levels[1]].map(f64::from);
            let noisy = |values: &Tensor| Noisy {
                values: values.shallow_clone(),
                sigma: Tensor::full([1, 1], level, (Kind::Float, device)),
            };
            let predict =
                |cycle| self.predict(cycle, &noisy(&action), video.as_ref().map(noisy).as_ref());
            let output = predict(cycle);
            // The router chooses anew at every step, and its last choice names the normaliser.
            is_gui = output.gui_logit.gt(0.0);
            let guide = start.guidance.map(|(untold, scale)| (predict(untold), scale));
            let guided = |of: &dyn Fn(&Output) -> Option<Tensor>| match &guide {
                Some((untold, scale)) => Some(of(untold)?.lerp(&of(&output)?, *scale)),
                None => of(&output),
            };
            let stepped = |x: &Tensor, velocity: Tensor| x + velocity * (next - level);
            let velocity = guided(&|output| Some(output.routed(&is_gui)));
            action = stepped(&action, velocity.expect("every output has actions"));
            let velocity = guided(&|output| output.video.as_ref().map(Tensor::shallow_clone));
            video = video.zip(velocity).map(|(video, velocity)| stepped(&video, velocity));
            if let Some(settled) = &start.settled {
                let first = |x: &Tensor| x.flatten(1, 2).narrow(1, 0, settled.size()[0]);
                first(&action).copy_(&first(&noise).lerp(&settled.to(device), 1.0 - next));
            }
        }
        Plans { video, action, is_gui }
    }

    /// Some windows keep only their newest segments, but the loss is of all that they had.
    fn recall_and_its_loss(
        &self,
        batch: &Batch,
        random: &mut Random,
    ) -> (Option<Recall>, Option<Tensor>) {
        let Some((history, (segments, counts))) =
            self.history.as_ref().zip(batch.segments.as_ref())
        else {
            return (None, None);
        };
        let segments = history.pooled(segments);
        let recall = history.recall(&segments, counts);
        let loss = recall.as_ref().map(|recall| history.loss(recall, &batch.tokens.select(1, 0)));
        let keep = |&count: &usize| match random.random_bool(self.config.history.dropout) {
            true => random.random_range(0..=count),
            false => count,
        };
        let kept: Vec<usize> = counts.iter().map(keep).collect();
        (if kept == *counts { recall } else { history.recall(&segments, &kept) }, loss)
    }

    /// Some windows lose their task, and some their state.
    fn dropped_out(&self, batch: &Batch, random: &mut Random) -> Batch {
        let mut thinned = |part: &Option<Tensor>, share: f64| {
            let part = part.as_ref()?;
            let mut windows = vec![1; part.dim()];
            windows[0] = part.size()[0];
            Some(part * random::uniform(random, &windows).ge(share).to(part.device()))
        };
        Batch {
            task: thinned(&batch.task, self.config.text.dropout),
            state: thinned(&batch.state, self.config.state.dropout),
            tokens: batch.tokens.shallow_clone(),
            newest: batch.newest.as_ref().map(Tensor::shallow_clone),
            actions: batch.actions.shallow_clone(),
            modes: batch.modes.shallow_clone(),
            segments: None,
        }
    }
}

/// Each block of `x` at a noise level of its own, and the true velocity there.
pub fn noised(x: &Tensor, random: &mut Random) -> (Noisy, Tensor) {
    let sigma = shifted(&random::uniform(random, &x.size()[..2])).to(x.device());
    let velocity = random::normal(random, &x.size()).to(x.device()) - x;
    (Noisy { values: x.addcmul(&per_group(&sigma), &velocity), sigma }, velocity)
}

fn shifted(uniform: &Tensor) -> Tensor {
    uniform * SHIFT / (uniform * (SHIFT - 1.0) + 1.0)
}

/// The sampler's noise levels, from 1 down to 0.
fn schedule() -> Vec<f32> {
    crate::tensors::values(&shifted(&Tensor::linspace(
        1.0,
        0.0,
        EULER_STEPS + 1,
        (Kind::Float, Device::Cpu),
    )))
}

/// A bell that is zero at both ends, scaled to a mean of 1 over the shifted noise levels.
fn weight(sigma: &Tensor) -> Tensor {
    per_group(&((((sigma - 0.5).square() * -2.0).exp() - (-0.5f64).exp()) / 0.1895))
}

fn per_group(values: &Tensor) -> Tensor {
    values.unsqueeze(-1).unsqueeze(-1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schedule_is_the_papers() {
        let paper = [1.0, 0.978, 0.952, 0.921, 0.882, 0.833, 0.769, 0.682, 0.556, 0.357, 0.0];
        let rounded: Vec<f32> =
            schedule().iter().map(|level| (level * 1000.0).round() / 1000.0).collect();
        assert_eq!(rounded, paper);
    }

    #[test]
    fn the_weight_has_mean_one_and_vanishes_at_both_ends() {
        let weights =
            weight(&shifted(&Tensor::linspace(0.0, 1.0, 10_001, (Kind::Double, Device::Cpu))))
                .flatten(0, -1);
        assert!((weights.mean(Kind::Double).double_value(&[]) - 1.0).abs() < 2e-3);
        assert!([0, 10_000].iter().all(|&end| weights.double_value(&[end]).abs() < 1e-12));
    }
}

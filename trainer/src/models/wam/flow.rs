//! Flow matching: `x_σ = (1 − σ) x + σ ε`, whose velocity `ε − x` the model learns.

use tch::{Device, Kind, Tensor};

use super::{Cycle, Noisy, Output, Wam};
use crate::nn::random::{self, Random};

/// Moves noise levels toward 1, where the choice of what to do is made.
const SHIFT: f64 = 5.0;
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
}

/// Each block of `x` at a noise level of its own, and the true velocity there.
pub fn noised(x: &Tensor, random: &mut Random) -> (Noisy, Tensor) {
    let uniform = random::uniform(random, &x.size()[..2]).to(x.device());
    blurred(x, &uniform, &random::normal(random, &x.size()).to(x.device()))
}

/// The same, with numbers that were drawn already.
pub(super) fn blurred(x: &Tensor, uniform: &Tensor, noise: &Tensor) -> (Noisy, Tensor) {
    let (sigma, velocity) = (shifted(uniform), noise - x);
    (Noisy { values: x.addcmul(&per_group(&sigma), &velocity), sigma }, velocity)
}

fn shifted(uniform: &Tensor) -> Tensor {
    uniform * SHIFT / (uniform * (SHIFT - 1.0) + 1.0)
}

/// The sampler's noise levels, from 1 down to 0.
fn schedule() -> Vec<f32> {
    crate::nn::tensors::values(&shifted(&Tensor::linspace(
        1.0,
        0.0,
        EULER_STEPS + 1,
        (Kind::Float, Device::Cpu),
    )))
}

/// A bell that is zero at both ends, scaled to a mean of 1 over the shifted noise levels.
pub(super) fn weight(sigma: &Tensor) -> Tensor {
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

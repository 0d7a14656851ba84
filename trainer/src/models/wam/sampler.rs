//! Sampling: Euler steps from noise to a plan, and the ways to choose that noise.
//!
//! The noise's lowest frequencies imprint themselves on the camera's motion (low-frequency action
//! source imprinting, or LASI). Each [`Method`] is one way to treat that.

use std::{f64::consts::PI, ops::Range};

use playtrace_schemas::protocol::policy::Input;
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use super::{
    config::Mask,
    cycle::{Cycle, Predictor},
    loss::shift,
    model::Wam,
    window::BLOCK,
};
use crate::nn::{
    Graphs, MapTensors, map_tensors,
    random::{self, Random},
};

const EULER_STEPS: i64 = 10;
/// This many of the first frequencies of the cosine transform along a plan count as low.
const LOW_FREQUENCIES: i64 = 3;
const CANDIDATES: i64 = 8;
/// A step is at rest if it moves the mouse and each axis by less than this.
const RESTING_MOUSE: f32 = 1.0;
const RESTING_AXIS: f32 = 0.1;

/// The noise for N samples, and what steers them. If the cycle's batch size is 1, N may be any
/// number.
pub struct SamplerInput<'a> {
    pub action: Tensor,        // [N, blocks, BLOCK, dimensions]
    pub video: Option<Tensor>, // [N, blocks, T, values]
    /// For classifier-free guidance: the same cycle with no task, and the scale.
    pub guidance: Option<(&'a Cycle, f64)>,
    /// The plan's first actions, normalised, if they are under way already.
    pub prefix: Option<Tensor>, // [steps, dimensions]
}

/// Sampled plans, which are shaped like the noise that they came from.
pub struct Plans {
    pub video: Option<Tensor>,
    /// Each action is normalised for its mode in `is_gui`.
    pub action: Tensor,
    pub is_gui: Tensor,
}

map_tensors!(Plans { video, action, is_gui });

/// All that the Euler steps read, on the model's device.
struct Denoising {
    cycle: Cycle,
    without_task: Option<Cycle>,
    action: Tensor,
    video: Option<Tensor>,
    prefix: Option<Tensor>,
    guidance: f64,
}

map_tensors!(Denoising { cycle, without_task, action, video, prefix; guidance });

impl Wam {
    /// Follows the predicted velocity from σ = 1 to σ = 0.
    pub fn denoise(&self, cycle: &Cycle, start: &SamplerInput) -> Plans {
        self.denoise_with(&mut Graphs::new("a plan", false), cycle, start)
    }

    /// Does the same, through one of the `graphs` where it can.
    pub fn denoise_with(
        &self,
        graphs: &mut Graphs<Plans>,
        cycle: &Cycle,
        start: &SamplerInput,
    ) -> Plans {
        let _no_gradient = tch::no_grad_guard();
        let device = self.params.device;
        let input = Denoising {
            cycle: cycle.share(),
            without_task: start.guidance.map(|(without_task, _)| without_task.share()),
            action: start.action.upload(device),
            video: start.video.upload(device),
            prefix: start.prefix.upload(device),
            guidance: start.guidance.map_or(1.0, |(_, scale)| scale),
        };
        graphs.run(input.guidance, &input, &[], |input| self.euler_steps(input))
    }

    fn euler_steps(&self, input: &Denoising) -> Plans {
        let Denoising { cycle, without_task, action: noise, video, prefix, guidance } = input;
        let levels = schedule(noise.device());
        let sigma = levels.slice(0, 0, -1, 1).view([-1, 1, 1]);
        let step_sizes = levels.diff::<Tensor>(1, 0, None, None);
        let predictor = |cycle| {
            Predictor::new(self, cycle, noise.size()[0], &sigma, video.as_ref().map(|_| &sigma))
        };
        let guided = predictor(cycle);
        let unguided = without_task.as_ref().map(predictor);

        let mut plans =
            Plans { video: video.share(), action: noise.share(), is_gui: Tensor::new() };
        for step in 0..EULER_STEPS {
            let Plans { video, action, .. } = plans;
            let output = guided.predict(step, &action, video.as_ref());
            // The router picks a mode at each Euler step. Its last pick denormalises the action.
            let is_gui = output.gui_logit.gt(0.0);
            let mut velocity = output.routed(&is_gui);
            let mut video_velocity = output.video;
            if let Some(unguided) = &unguided {
                let output = unguided.predict(step, &action, video.as_ref());
                let guide = |from: Tensor, to: Tensor| {
                    from.to_kind(Kind::Float).lerp(&to.to_kind(Kind::Float), *guidance)
                };
                velocity = guide(output.routed(&is_gui), velocity);
                video_velocity = output.video.zip(video_velocity).map(|(from, to)| guide(from, to));
            }
            let euler_step =
                |x: Tensor, velocity: Tensor| x.addcmul(&velocity, &step_sizes.get(step));
            let action = euler_step(action, velocity);
            if let Some(prefix) = prefix {
                let first = |x: &Tensor| x.flatten(1, 2).narrow(1, 0, prefix.size()[0]);
                first(&action).copy_(&prefix.lerp_tensor(&first(noise), &levels.get(step + 1)));
            }
            let video = video.zip(video_velocity).map(|(x, velocity)| euler_step(x, velocity));
            plans = Plans { video, action, is_gui };
        }
        plans
    }
}

/// Returns the noise levels of the Euler steps, from 1 down to 0.
pub(super) fn schedule(device: Device) -> Tensor {
    shift(&Tensor::linspace(1.0, 0.0, EULER_STEPS + 1, (Kind::Float, device)))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Each plan starts from fresh noise.
    Paper,
    /// One noise serves a whole episode, which shows LASI at its worst.
    Reuse,
    /// Every second plan starts from the opposite of the noise before it.
    Antithetic,
    /// The low frequencies are removed from the noise of the mouse and the sticks.
    Shrink,
    /// Several plans are sampled, and the one most like the others is taken.
    Choose,
    /// This is `Choose` among plans from the noise of `Shrink`.
    Steady,
}

impl Method {
    pub(crate) const ALL: [Self; 6] =
        [Self::Paper, Self::Reuse, Self::Antithetic, Self::Shrink, Self::Choose, Self::Steady];
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sampler {
    pub method: Method,
    /// The temperature scales all the noise.
    pub temperature: f64,
    pub guidance: f64,
}

impl Sampler {
    pub fn new(method: Method) -> Self {
        Self { method, temperature: 1.0, guidance: 1.0 }
    }

    /// Falls back to `Paper` if the `executed` steps had no input. A choice among candidates drops
    /// what few of them do, and in a scene that does not change it would do so for ever.
    pub(crate) fn after(self, executed: &[Input]) -> Self {
        let is_at_rest = |Input { held, mouse, axes }: &Input| {
            held.is_empty()
                && mouse.iter().all(|counts| counts.abs() < RESTING_MOUSE)
                && axes.iter().all(|travel| travel.abs() < RESTING_AXIS)
        };
        let has_stalled = !executed.is_empty() && executed.iter().all(is_at_rest);
        match self.method {
            Method::Choose | Method::Steady if has_stalled => {
                Self { method: Method::Paper, ..self }
            }
            _ => self,
        }
    }

    /// Returns the number of noises that one plan takes.
    pub(crate) fn candidates(&self) -> i64 {
        if matches!(self.method, Method::Choose | Method::Steady) { CANDIDATES } else { 1 }
    }

    /// Applies the temperature and the method to the noise of `start`, which must be as it was drawn.
    pub(crate) fn apply_to_noise<'a>(
        &self,
        model: &Wam,
        mut start: SamplerInput<'a>,
    ) -> SamplerInput<'a> {
        start.action = self.shape_noise(&start.action, model.shape.continuous);
        start.video = start.video.map(|video| video * self.temperature);
        start
    }

    /// Applies the temperature and the method to `noise`, whose first dimensions are `continuous`.
    pub(super) fn shape_noise(&self, noise: &Tensor, continuous: i64) -> Tensor {
        let mut noise = noise * self.temperature;
        if matches!(self.method, Method::Shrink | Method::Steady) {
            noise -= low_modes(&noise, 0..continuous);
        }
        noise
    }

    /// Returns the index of the plan to take from each group of [`Self::candidates`]. Only the
    /// block that will be executed counts, which begins at step `lead`.
    pub(crate) fn choose(&self, plans: &Tensor, lead: usize) -> Tensor {
        let executed = plans.flatten(1, 2).slice(1, lead as i64, (lead + BLOCK) as i64, 1);
        let groups = executed.flatten(1, 2).unflatten(0, [-1, self.candidates()]);
        let distances = Tensor::cdist(&groups, &groups, 2.0, None);
        let best = distances.sum_dim_intlist(2, false, Kind::Float).argmin(1, false);
        Tensor::arange(best.size()[0], (Kind::Int64, best.device())) * self.candidates() + best
    }
}

/// Returns the slow part of some `dimensions` of a noise, and zero in its other dimensions.
pub fn low_modes(noise: &Tensor, dimensions: Range<i64>) -> Tensor {
    let part = |all: &Tensor| all.flatten(1, 2).slice(2, dimensions.start, dimensions.end, 1);
    let basis = dct(part(noise).size()[1]).narrow(0, 0, LOW_FREQUENCIES); // [LOW_FREQUENCIES, steps]
    let slow = noise.zeros_like();
    part(&slow).copy_(&basis.tr().matmul(&basis).matmul(&part(noise)));
    slow
}

/// The source of one episode's noise.
pub struct NoiseSource {
    random: Random,
    last: Option<Tensor>,
}

impl NoiseSource {
    pub fn new(random: Random) -> Self {
        Self { random, last: None }
    }

    /// Draws the noise of `count` candidates for the next plan of `cycle`.
    pub fn next<'a>(
        &mut self,
        method: Method,
        count: i64,
        model: &Wam,
        cycle: &Cycle,
    ) -> SamplerInput<'a> {
        let blocks = model.blocks_per_plan() as i64;
        let random = &mut self.random;
        let last = self.last.take();
        let action = match (method, &last) {
            (Method::Reuse, Some(last)) => last.shallow_clone(),
            (Method::Antithetic, Some(last)) => -last,
            _ => random::normal(random, &[count, blocks, BLOCK as i64, model.shape.actions]),
        };
        if method == Method::Reuse || method == Method::Antithetic && last.is_none() {
            self.last = Some(action.shallow_clone());
        }
        let video = (model.config.model.mask == Mask::Joint).then(|| {
            random::normal(random, &[&[count, blocks], &cycle.anchor.size()[2..]].concat())
        });
        SamplerInput { action, video, guidance: None, prefix: None }
    }
}

/// Returns the matrix of the orthonormal DCT-II, `[modes, steps]`.
pub fn dct(steps: i64) -> Tensor {
    let numbers = Tensor::arange(steps, (Kind::Float, Device::Cpu));
    let cosines = (numbers.outer(&(&numbers + 0.5)) * (PI / steps as f64)).cos();
    &cosines / cosines.square().sum_dim_intlist(1, true, Kind::Float).sqrt()
}

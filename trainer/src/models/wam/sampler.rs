//! The noise that a plan starts from. Its slowest parts imprint themselves on the camera (LASI),
//! and these are the ways to treat that.

use std::{f64::consts::PI, ops::Range};

use playtrace_schemas::protocol::policy::Input;
use serde::Serialize;
use tch::{Device, Kind, Tensor};

use super::{Cycle, Denoising, Plans, Wam, window::BLOCK};
use crate::{
    config::Mask,
    nn::random::{self, Random},
};

/// The modes of the cosine transform, along a plan, that count as slow.
const LOW_MODES: i64 = 3;
const CANDIDATES: i64 = 8;
/// Less than this in a step is a hand at rest: mouse counts, and a pad's travel.
const RESTING_MOUSE: f32 = 1.0;
const RESTING_AXIS: f32 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Fresh noise for each plan.
    Paper,
    /// One noise for a whole episode, which shows the fault at its worst.
    Reuse,
    /// Every second plan starts from the opposite of the noise before it.
    Antithetic,
    /// No slow modes in the noise of the mouse and sticks.
    Shrink,
    /// Of several plans, the one most like the others.
    Choose,
}

impl Method {
    pub(crate) const ALL: [Self; 5] =
        [Self::Paper, Self::Reuse, Self::Antithetic, Self::Shrink, Self::Choose];
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Sampler {
    pub method: Method,
    /// Scales all the noise.
    pub temperature: f64,
    pub guidance: f64,
}

impl Sampler {
    pub fn of(method: Method) -> Self {
        Self { method, temperature: 1.0, guidance: 1.0 }
    }

    /// The one for the plan that follows the `executed` steps. Choosing drops a press that few
    /// candidates have, and in a scene that stays as it is, it would do so for ever.
    pub(crate) fn after(self, executed: &[Input]) -> Self {
        let rests = |Input { held, mouse, axes }: &Input| {
            held.is_empty()
                && mouse.iter().all(|counts| counts.abs() < RESTING_MOUSE)
                && axes.iter().all(|travel| travel.abs() < RESTING_AXIS)
        };
        let has_stalled = !executed.is_empty() && executed.iter().all(rests);
        match self.method {
            Method::Choose if has_stalled => Self { method: Method::Paper, ..self },
            _ => self,
        }
    }

    /// How many noises one plan takes.
    pub(crate) fn candidates(&self) -> i64 {
        if self.method == Method::Choose { CANDIDATES } else { 1 }
    }

    /// A plan for each of the noises of `start`, which are as they were drawn.
    pub(crate) fn denoise(&self, model: &Wam, cycle: &Cycle, mut start: Denoising) -> Plans {
        start.action = self.shaped(&start.action, model.shape.continuous);
        start.video = start.video.map(|video| video * self.temperature);
        model.denoise(cycle, &start)
    }

    /// What it makes of `noise` as drawn, whose first `continuous` dimensions are not keys.
    pub(super) fn shaped(&self, noise: &Tensor, continuous: i64) -> Tensor {
        let mut noise = noise * self.temperature;
        if self.method == Method::Shrink {
            noise -= low_modes(&noise, 0..continuous);
        }
        noise
    }

    /// For each [`Self::candidates`] of `plans`, the place of the one to take. Only the block that
    /// will be executed counts, which begins at step `lead`.
    pub(crate) fn choice(&self, plans: &Tensor, lead: usize) -> Tensor {
        let executed = plans.flatten(1, 2).slice(1, lead as i64, (lead + BLOCK) as i64, 1);
        let groups = executed.flatten(1, 2).unflatten(0, [-1, self.candidates()]);
        let distances = Tensor::cdist(&groups, &groups, 2.0, None);
        let best = distances.sum_dim_intlist(2, false, Kind::Float).argmin(1, false);
        Tensor::arange(best.size()[0], (Kind::Int64, best.device())) * self.candidates() + best
    }
}

/// The slow part of some `dimensions` of `[N, blocks, BLOCK, dimensions]`, and zero in the others.
pub fn low_modes(noise: &Tensor, dimensions: Range<i64>) -> Tensor {
    let of = |all: &Tensor| all.flatten(1, 2).slice(2, dimensions.start, dimensions.end, 1);
    let (low, slow) = (dct(of(noise).size()[1]).narrow(0, 0, LOW_MODES), noise.zeros_like());
    of(&slow).copy_(&low.tr().matmul(&low).matmul(&of(noise)));
    slow
}

/// One episode's noise.
pub struct Noise {
    random: Random,
    last: Option<Tensor>,
}

impl Noise {
    pub fn new(random: Random) -> Self {
        Self { random, last: None }
    }

    /// The start of `count` candidates, for the next plan in `cycle`.
    pub fn next<'a>(
        &mut self,
        method: Method,
        count: i64,
        model: &Wam,
        cycle: &Cycle,
    ) -> Denoising<'a> {
        let (blocks, random) = (model.blocks_per_plan() as i64, &mut self.random);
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
        Denoising { action, video, guidance: None, settled: None }
    }
}

/// The orthonormal DCT-II: `[modes, steps]`.
pub fn dct(steps: i64) -> Tensor {
    let numbers = Tensor::arange(steps, (Kind::Float, Device::Cpu));
    let cosines = (numbers.outer(&(&numbers + 0.5)) * (PI / steps as f64)).cos();
    &cosines / cosines.square().sum_dim_intlist(1, true, Kind::Float).sqrt()
}

//! The paper's three measurements, on the cosine transform of one axis along a plan.

use serde::Serialize;
use tch::{Device, Kind, Tensor};

use crate::{
    models::wam::{
        Cycle, Wam,
        sampler::{SamplerInput, dct, low_modes},
    },
    nn::{stack, tensors},
};

/// Plans that vary less than this differ only by rounding.
const MIN_VARIANCE: f64 = 1e-10;

/// Each list has a figure for every mode, the slowest first, or `None` where plans do not vary.
#[derive(Debug, Serialize)]
pub struct Imprint {
    pub axis: &'static str,
    /// Pearson's r between the noise and the plan.
    pub association: Vec<Option<f64>>,
    /// The share of plans that are nearer the donor's plan once modes 0–2 come from its noise.
    pub donor_swap: Vec<Option<f64>>,
    /// The share of the plans' variance that goes when modes 0–2 are zeroed.
    pub zeroing: Vec<Option<f64>>,
}

/// The spectra for one condition, each `[noises, modes]`. A noise's donor is the one before it.
pub struct Spectra {
    noise: Tensor,
    plan: Tensor,
    swapped: Tensor,
    zeroed: Tensor,
}

impl Spectra {
    pub fn measure(model: &Wam, cycle: &Cycle, mut start: SamplerInput, axis: usize) -> Self {
        let noise = start.action.shallow_clone();
        Self::from_sampler(&noise, axis as i64, |action| {
            start.action = action;
            model.denoise(cycle, &start).action.to(Device::Cpu)
        })
    }

    /// `noise` is `[noises, blocks, BLOCK, dimensions]`, and `plan` samples plans from such noise.
    fn from_sampler(noise: &Tensor, axis: i64, mut plan: impl FnMut(Tensor) -> Tensor) -> Self {
        let low = low_modes(noise, axis..axis + 1);
        let mut planned = |noise: Tensor| spectrum(&plan(noise).flatten(1, 2), axis);
        Self {
            noise: spectrum(&noise.flatten(1, 2), axis),
            plan: planned(noise.shallow_clone()),
            swapped: planned(noise - &low + low.roll(1, 0)),
            zeroed: planned(noise - &low),
        }
    }
}

impl Imprint {
    pub fn measure(axis: &'static str, conditions: &[Spectra]) -> Self {
        let all = |part: fn(&Spectra) -> &Tensor| stack(conditions.iter().map(part), 0);
        let plan = all(|spectra| &spectra.plan);
        let swapped = all(|spectra| &spectra.swapped);
        let zeroed = all(|spectra| &spectra.zeroed);
        let is_nearer = (&swapped - plan.roll(1, 1)).abs().lt_tensor(&(&swapped - &plan).abs());
        let share_nearer = is_nearer.mean_dim([0, 1].as_slice(), false, Kind::Float);
        let variance_left = covariance(&zeroed, &zeroed) / covariance(&plan, &plan);
        Self {
            axis,
            association: correlations(&all(|spectra| &spectra.noise), &plan),
            donor_swap: where_varied(&share_nearer, &plan),
            zeroing: where_varied(&(-variance_left + 1.0), &plan),
        }
    }
}

/// Maps `[…, steps, dimensions]` to the `[…, modes]` of one axis.
pub fn spectrum(plans: &Tensor, axis: i64) -> Tensor {
    let along = plans.select(-1, axis);
    along.matmul(&dct(along.size()[along.dim() - 1]).tr())
}

/// Correlates each mode of `[conditions, noises, modes]`, with each condition's mean taken out.
pub fn correlations(noises: &Tensor, plans: &Tensor) -> Vec<Option<f64>> {
    let spread = (covariance(noises, noises) * covariance(plans, plans)).sqrt();
    where_varied(&(covariance(noises, plans) / spread), plans)
}

fn covariance(a: &Tensor, b: &Tensor) -> Tensor {
    let centred = |x: &Tensor| x - x.mean_dim(1, true, Kind::Float);
    (centred(a) * centred(b)).mean_dim([0, 1].as_slice(), false, Kind::Float)
}

fn where_varied(figures: &Tensor, plans: &Tensor) -> Vec<Option<f64>> {
    let variances = tensors::values(&covariance(plans, plans));
    let keep = |(figure, variance)| (f64::from(variance) > MIN_VARIANCE).then(|| f64::from(figure));
    tensors::values(figures).into_iter().zip(variances).map(keep).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::random::{Purpose, normal, stream};

    /// Measures modes 0 and 5 of a made-up model, to which each condition adds a different offset.
    fn imprint(model: impl Fn(&Tensor) -> Tensor) -> [[f64; 2]; 3] {
        let condition = |index: u64| {
            let noise = normal(&mut stream(1, Purpose::Evaluation, index), &[1000, 2, 8, 3]);
            Spectra::from_sampler(&noise, 1, |noise| model(&noise) + 10.0 * index as f64)
        };
        let Imprint { association, donor_swap, zeroing, .. } =
            Imprint::measure("pitch", &(0..10).map(condition).collect::<Vec<_>>());
        [association, donor_swap, zeroing].map(|modes| [0, 5].map(|mode| modes[mode].unwrap()))
    }

    #[track_caller]
    fn assert_near(found: &[[f64; 2]], expected: &[[f64; 2]]) {
        let mut pairs = found.as_flattened().iter().zip(expected.as_flattened());
        assert!(pairs.all(|(found, expected)| (found - expected).abs() < 0.04), "{found:?}");
    }

    #[test]
    fn models_with_known_imprints_are_measured_as_such() {
        let copies_its_noise = imprint(Tensor::shallow_clone);
        assert_near(&copies_its_noise, &[[1.0, 1.0], [1.0, 0.0], [1.0, 0.0]]);
        let follows_another_axis = imprint(|noise| noise.roll(1, 3));
        assert_near(&follows_another_axis, &[[0.0; 2]; 3]);
        let [association, _, zeroing] = imprint(|noise| noise * 3.0 + noise.roll(1, 3) * 4.0);
        assert_near(&[association, zeroing], &[[0.6, 0.6], [0.36, 0.0]]);
    }
}

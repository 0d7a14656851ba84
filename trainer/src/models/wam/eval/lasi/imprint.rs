//! The paper's three measurements, on the cosine transform of one axis along a plan.

use serde::Serialize;
use tch::{Device, Kind, Tensor};

use crate::{
    models::wam::{Cycle, Denoising, Wam, dct, low_modes},
    nn::tensors,
};

/// Plans that vary less than this differ only by rounding.
const MIN_VARIANCE: f64 = 1e-10;

/// Each list has a figure for every mode, the slowest first, or `None` where plans do not vary.
#[derive(Debug, Serialize)]
pub struct Imprint {
    pub axis: &'static str,
    /// Pearson's r of noise and plan.
    pub association: Vec<Option<f64>>,
    /// With modes 0–2 taken from another noise: the share of plans now nearer to that one's.
    pub donor_swap: Vec<Option<f64>>,
    /// With modes 0–2 zeroed: the share of the plans' variance that goes.
    pub zeroing: Vec<Option<f64>>,
}

/// For one moment, each `[noises, modes]`. A noise's donor is the one before it.
pub struct Spectra {
    noise: Tensor,
    plan: Tensor,
    swapped: Tensor,
    zeroed: Tensor,
}

impl Spectra {
    pub fn of(model: &Wam, cycle: &Cycle, mut start: Denoising, axis: usize) -> Self {
        let noise = start.action.shallow_clone();
        Self::by(&noise, axis as i64, |action| {
            start.action = action;
            model.denoise(cycle, &start).action.to(Device::Cpu)
        })
    }

    /// `noise` is `[noises, blocks, BLOCK, dimensions]`, and `plan` turns such into plans.
    fn by(noise: &Tensor, axis: i64, mut plan: impl FnMut(Tensor) -> Tensor) -> Self {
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
    pub fn of(axis: &'static str, moments: &[Spectra]) -> Self {
        let all = |part: fn(&Spectra) -> &Tensor| {
            Tensor::stack(&moments.iter().map(part).collect::<Vec<_>>(), 0)
        };
        let (plan, swapped) = (all(|it| &it.plan), all(|it| &it.swapped));
        let is_nearer = (&swapped - plan.roll(1, 1)).abs().lt_tensor(&(&swapped - &plan).abs());
        let left =
            covariance(&all(|it| &it.zeroed), &all(|it| &it.zeroed)) / covariance(&plan, &plan);
        Self {
            axis,
            association: correlations(&all(|it| &it.noise), &plan),
            donor_swap: where_varied(
                &is_nearer.mean_dim([0, 1].as_slice(), false, Kind::Float),
                &plan,
            ),
            zeroing: where_varied(&(-left + 1.0), &plan),
        }
    }
}

/// `[…, steps, dimensions]` to the `[…, modes]` of one axis.
pub fn spectrum(plans: &Tensor, axis: i64) -> Tensor {
    let along = plans.select(-1, axis);
    along.matmul(&dct(along.size()[along.dim() - 1]).tr())
}

/// For each mode of `[moments, noises, modes]`, with each moment's own mean taken out.
pub fn correlations(noises: &Tensor, plans: &Tensor) -> Vec<Option<f64>> {
    let spread = (covariance(noises, noises) * covariance(plans, plans)).sqrt();
    where_varied(&(covariance(noises, plans) / spread), plans)
}

fn covariance(a: &Tensor, b: &Tensor) -> Tensor {
    let centred = |x: &Tensor| x - x.mean_dim(1, true, Kind::Float);
    (centred(a) * centred(b)).mean_dim([0, 1].as_slice(), false, Kind::Float)
}

fn where_varied(figures: &Tensor, plans: &Tensor) -> Vec<Option<f64>> {
    let pairs =
        tensors::values(figures).into_iter().zip(tensors::values(&covariance(plans, plans)));
    pairs
        .map(|(figure, variance)| (f64::from(variance) > MIN_VARIANCE).then_some(figure.into()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::random::{Purpose, normal, stream};

    /// Of a made-up model that adds a different offset at each moment.
    fn imprint(model: impl Fn(&Tensor) -> Tensor) -> [[f64; 2]; 3] {
        let moment = |index: u64| {
            let noise = normal(&mut stream(1, Purpose::Evaluation, index), &[1000, 2, 8, 3]);
            Spectra::by(&noise, 1, |noise| model(&noise) + 10.0 * index as f64)
        };
        let Imprint { association, donor_swap, zeroing, .. } =
            Imprint::of("pitch", &(0..10).map(moment).collect::<Vec<_>>());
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

//! The Fréchet distance between the Gaussians that fit two sets of vectors.

use tch::{Device, Kind, Tensor};

/// As FID and FVD report it, squared. Each is `[samples, features]`, with two samples or more.
pub fn distance(first: &Tensor, second: &Tensor) -> f64 {
    let [(mean, spread), (other_mean, other_spread)] = [first, second].map(|samples| {
        let samples = samples.to(Device::Cpu).to_kind(Kind::Double);
        let mean = samples.mean_dim(0, false, None);
        let spread = (&samples - &mean) / ((samples.size()[0] - 1) as f64).sqrt();
        (mean, spread)
    });
    // The trace of the root of the covariances' product, which holds even with few samples.
    let shared = spread.matmul(&other_spread.tr()).svd(true, false).1.sum(None);
    let squares = |values: &Tensor| values.square().sum(None);
    let all = squares(&(mean - other_mean)) + squares(&spread) + squares(&other_spread);
    (all - shared * 2.0).double_value(&[]).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::random::{Purpose, normal, stream};

    #[test]
    fn a_shift_costs_its_square_and_a_stretch_that_of_the_change_in_deviation() {
        let few = normal(&mut stream(0, Purpose::Evaluation, 0), &[5, 40]);
        assert!(distance(&few, &few.flip(0)) < 1e-9);
        assert!((distance(&few, &(&few + 0.5)) - 10.0).abs() < 1e-4);

        // Its covariance is 2/3 of the identity, however it is turned.
        let cross = Tensor::from_slice2(&[[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0f64]]);
        let turn = Tensor::from_slice2(&[[0.6, 0.8], [-0.8, 0.6f64]]);
        let stretched = (&cross * Tensor::from_slice(&[4.0, 1.0f64])).matmul(&turn);
        assert!((distance(&cross, &stretched) - 9.0 * 2.0 / 3.0).abs() < 1e-9);
    }
}

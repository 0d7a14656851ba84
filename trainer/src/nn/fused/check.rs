//! Compares each fused kernel with its plain version, forward and backward.

use anyhow::{Result, ensure};
use playtrace_torch::attempt;
use tch::{Device, Kind, Tensor};

use super::{
    Branch, NormRope, SampleToken, TokenLayer,
    add_norm::{AddNorm, Norm},
    rotate,
};
use crate::nn::{
    Linear,
    random::{Purpose, normal, stream},
};

/// The relative tolerance in each type.
const TOLERANCES: [(Kind, f64); 2] = [(Kind::Float, 1e-5), (Kind::BFloat16, 2e-2)];
/// Neither the tokens nor the width fill their last tile or warp. The width is enough for a warp to
/// read ahead.
const SHAPE: [i64; 4] = [2, 2, 35, 582];

/// Fails if a kernel cannot run on `device`, or gives another result than its plain version.
pub fn check(device: Device) -> Result<()> {
    let check = |(kind, tolerance)| {
        let case = Case { device, kind, tolerance };
        case.add_norm()?;
        case.rotate()?;
        case.token_layer()?;
        case.sample_token()?;
        case.norm_rope()
    };
    attempt(|| tch::with_grad(|| TOLERANCES.into_iter().try_for_each(check)))?
}

pub(super) struct Case {
    pub device: Device,
    pub kind: Kind,
    tolerance: f64,
}

impl Case {
    fn add_norm(&self) -> Result<()> {
        let [batch, groups, _, width] = SHAPE;
        let inputs = self.inputs([
            (&SHAPE, Kind::Float),
            (&SHAPE, self.kind),
            (&[batch, groups, 2, width], Kind::Float),
            (&[batch, 1, 1, width], self.kind),
            (&[1, 1, 1, width], Kind::Float),
        ]);
        let [x, output, modulations, offset, shift] = &inputs;
        let [gate, scale] = crate::nn::split(modulations, 2);
        let plain = Branch::new(output.shallow_clone());
        let full = Branch {
            gate: Some(gate),
            offset: Some(offset.shallow_clone()),
            ..Branch::new(output.shallow_clone())
        };
        for branch in [None, Some(&plain), Some(&full)] {
            for norm in [Norm::None, Norm::Plain, Norm::Modulated([shift, &scale])] {
                let operator = AddNorm { x, branch, norm, kind: self.kind };
                let results = [operator.fused(), operator.plain()]
                    .map(|(sum, normed)| Vec::from_iter([sum].into_iter().chain(normed)));
                self.compare("add_norm", &inputs, results)?;
            }
        }
        Ok(())
    }

    fn norm_rope(&self) -> Result<()> {
        let [batch, _, tokens, width] = SHAPE;
        let inputs = self.inputs([
            (&[batch, tokens, 3 * width], self.kind),
            (&[width], Kind::Float),
            (&[width], Kind::Float),
        ]);
        let rope = &self.random(9, &[tokens, width]);
        let gains = [&inputs[1], &inputs[2]];
        let operator = NormRope { projection: &inputs[0], gains, rope, cache: None };
        self.compare("norm_rope", &inputs, [operator.fused().into(), operator.plain().into()])?;

        let caches = [true, false].map(|is_fused| {
            let cache = self.random(8, &[batch, tokens + 5, 2 * width]).to_kind(self.kind);
            let part = cache.narrow(1, 2, tokens);
            let operator = NormRope { cache: Some(&part), ..operator };
            drop(tch::no_grad(|| if is_fused { operator.fused() } else { operator.plain() }));
            vec![cache]
        });
        self.compare("norm_rope", &[], caches)
    }

    fn rotate(&self) -> Result<()> {
        let [batch, _, tokens, width] = SHAPE;
        let inputs = self.inputs([(&[batch, tokens, 3 * width], self.kind)]);
        let rope = self.random(9, &[tokens, 2 * width]).narrow(1, 0, width);
        let results = [rotate::fused, rotate::plain].map(|rotate| vec![rotate(&inputs[0], &rope)]);
        self.compare("rotate", &inputs, results)
    }

    /// At the first position, some parts have no key. The last one needs a second part on any device.
    fn token_layer(&self) -> Result<()> {
        let [batch, heads, size, hidden, capacity] = [2, 3, 24, 264, 2100];
        let width = heads * size;
        let shapes = [[3 * width, width], [width, width], [hidden, width], [width, hidden]];
        let linears = shapes.map(|shape| {
            let seed = shape[0] as u64;
            let weight = self.random(seed, &shape) / (shape[1] as f64).sqrt();
            let bias = self.random(seed + 1, &shape[..1]);
            Linear { weight: weight.to_kind(self.kind), bias: bias.to_kind(self.kind) }
        });
        let x = &self.random(0, &[batch, width]);
        let rope = &(self.random(1, &[2 * width]) / 2);
        let shape = [batch, heads, capacity, size];
        let past = [2, 3].map(|seed| self.random(seed, &shape));
        for position in [0, 37, capacity - 1] {
            let results = [true, false].map(|is_fused| {
                let cache = &TokenLayer::empty_cache(shape, (self.kind, self.device));
                cache.iter().zip(&past).for_each(|(all, past)| all.detach().copy_(past));
                let layer = TokenLayer { linears: linears.each_ref(), rope, cache, position };
                let output = if is_fused { layer.forward(x) } else { layer.plain(x) };
                let [key, value] = cache.each_ref().map(|all| all.select(2, position));
                vec![output, key, value]
            });
            self.compare("token_layer", &[], results)?;
        }
        Ok(())
    }

    fn sample_token(&self) -> Result<()> {
        let [batch, vocabulary, width] = [9, 101, 70];
        for temperature in [0.8f32, 1e-6] {
            let operator = SampleToken {
                logits: &self.random(0, &[batch, vocabulary]),
                uniform: &self.random(1, &[batch, 2]).sigmoid().select(1, 1),
                temperature: &Tensor::from_slice(&[temperature]).to(self.device),
                table: &self.random(2, &[vocabulary, width]),
                offset: &self.random(3, &[batch, 2, width]).select(1, 1),
            };
            self.compare("sample_token", &[], [operator.fused().into(), operator.plain().into()])?;
        }
        Ok(())
    }

    pub fn inputs<const N: usize>(&self, all: [(&[i64], Kind); N]) -> [Tensor; N] {
        std::array::from_fn(|index| {
            let (shape, kind) = all[index];
            self.random(index as u64, shape).to_kind(kind).set_requires_grad(true)
        })
    }

    fn random(&self, seed: u64, shape: &[i64]) -> Tensor {
        normal(&mut stream(seed, Purpose::Evaluation, 0), shape).to(self.device)
    }

    /// Compares two lists of outputs, and their gradients for `inputs`.
    pub fn compare(&self, name: &str, inputs: &[Tensor], outputs: [Vec<Tensor>; 2]) -> Result<()> {
        let [found, expected] = outputs.map(|mut results| {
            if !inputs.is_empty() {
                let loss = |(output, seed): (&Tensor, u64)| {
                    (output * self.random(seed, &output.size())).sum(Kind::Float)
                };
                let losses = Vec::from_iter(results.iter().zip(100..).map(loss));
                let gradients = Tensor::run_backward(&losses, inputs, true, false);
                results.extend(gradients.into_iter().filter(Tensor::defined));
            }
            results
        });
        let norm = |tensor: &Tensor| tensor.to_kind(Kind::Float).norm().double_value(&[]);
        let is_near = |(found, expected): (&Tensor, &Tensor)| {
            norm(&(found - expected)) <= self.tolerance * norm(expected)
        };
        ensure!(
            found.len() == expected.len() && found.iter().zip(&expected).all(is_near),
            "{name} in {:?} differs from libtorch's result",
            self.kind
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_equals_its_plain_version_on_the_cpu() {
        tch::no_grad(|| check(Device::Cpu)).unwrap();
    }

    #[test]
    fn a_wrong_value_or_gradient_is_found() {
        let case = Case { device: Device::Cpu, kind: Kind::Float, tolerance: 1e-5 };
        let inputs = case.inputs([(&[5], Kind::Float)]);
        let x = &inputs[0];
        for (wrong, is_same) in [(x + x, true), (x * 2.001, false), (x + x.detach(), false)] {
            assert_eq!(case.compare("", &inputs, [vec![wrong], vec![x * 2]]).is_ok(), is_same);
        }
    }
}

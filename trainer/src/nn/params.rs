//! A model's named weights, and the layers made of them.

use playtrace_torch::{Autocast, linear_gelu};
use tch::{Device, Kind, Tensor};

use super::{
    random::{self, Random},
    tensors::{NamedTensors, TensorFile},
};

pub struct Params {
    pub device: Device,
    /// Without a generator, weights are left uninitialised.
    random: Option<Random>,
    pub named: NamedTensors,
    /// The weights and biases of linear layers and convolutions.
    matmul_weights: Vec<Tensor>,
}

impl Params {
    pub fn new(device: Device, random: Random) -> Self {
        Self { random: Some(random), ..Self::uninitialised(device) }
    }

    /// Makes uninitialised weights, which will be loaded or only counted.
    pub fn uninitialised(device: Device) -> Self {
        Self { device, random: None, named: Vec::new(), matmul_weights: Vec::new() }
    }

    pub fn normal(&mut self, name: &str, shape: &[i64], deviation: f64) -> Tensor {
        let value = match &mut self.random {
            Some(random) => random::normal(random, shape) * deviation,
            None => Tensor::empty(shape, (Kind::Float, self.device)),
        };
        self.add(name, value)
    }

    pub fn constant(&mut self, name: &str, shape: &[i64], value: f64) -> Tensor {
        self.add(name, Tensor::full(shape, value, (Kind::Float, Device::Cpu)))
    }

    /// With a `gain` of 1 the layer keeps the variance of its input, and with 0 it starts at zero.
    pub fn linear(&mut self, name: &str, inputs: i64, outputs: i64, gain: f64) -> Linear {
        let deviation = gain / (inputs as f64).sqrt();
        let weight = self.normal(&format!("{name}.weight"), &[outputs, inputs], deviation);
        let bias = self.constant(&format!("{name}.bias"), &[outputs], 0.0);
        self.matmul_weights.extend([&weight, &bias].map(Tensor::shallow_clone));
        Linear { weight, bias }
    }

    /// Makes two linear layers with a GELU between them. The second has the `gain`.
    pub fn mlp(&mut self, name: &str, [inputs, hidden, outputs]: [i64; 3], gain: f64) -> Mlp {
        let first = self.linear(&format!("{name}.0"), inputs, hidden, 1.0);
        Mlp(first, self.linear(&format!("{name}.1"), hidden, outputs, gain))
    }

    /// Makes a convolution with an odd `kernel`, which keeps the picture's size.
    pub fn conv(&mut self, name: &str, inputs: i64, outputs: i64, kernel: i64, gain: f64) -> Conv {
        let deviation = gain / ((inputs * kernel * kernel) as f64).sqrt();
        let weight =
            self.normal(&format!("{name}.weight"), &[outputs, inputs, kernel, kernel], deviation);
        let bias = self.constant(&format!("{name}.bias"), &[outputs], 0.0);
        self.matmul_weights.extend([&weight, &bias].map(Tensor::shallow_clone));
        Conv { weight, bias, padding: kernel / 2, stride: 1 }
    }

    /// Makes a convolution with a kernel of 4, which divides the picture's size by `stride`.
    pub fn strided_conv(
        &mut self,
        name: &str,
        inputs: i64,
        outputs: i64,
        stride: i64,
        gain: f64,
    ) -> Conv {
        Conv { stride, padding: (4 - stride) / 2, ..self.conv(name, inputs, outputs, 4, gain) }
    }

    /// Ends training, and converts the weights of every [`Linear`] and [`Conv`] to `kind`. In bf16,
    /// those layers then compute as they do under autocast, but never convert a weight again.
    pub fn freeze(&self, kind: Kind) {
        self.named.iter().for_each(|(_, weight)| drop(weight.set_requires_grad(false)));
        for weight in &self.matmul_weights {
            weight.shallow_clone().set_data(&weight.to_kind(kind));
        }
    }

    pub fn count(&self) -> usize {
        self.named.iter().map(|(_, tensor)| tensor.numel()).sum()
    }

    /// Copies each weight that `is_wanted` by its name, if `file` has it in the same shape. Returns
    /// the share of all the weights' values that were copied.
    pub fn copy_from(&self, file: &TensorFile, is_wanted: impl Fn(&str) -> bool) -> f64 {
        let mut copied = 0;
        for (name, weight) in self.named.iter().filter(|(name, _)| is_wanted(name)) {
            if let Some(stored) = file.optional(name).filter(|own| own.size() == weight.size()) {
                weight.detach().copy_(&stored);
                copied += weight.numel();
            }
        }
        copied as f64 / self.count() as f64
    }

    /// Cuts `vector` into views shaped like the weights, and names them with `prefix`.
    pub fn views(&self, vector: &Tensor, prefix: &str) -> NamedTensors {
        let lengths = Vec::from_iter(self.named.iter().map(|(_, weight)| weight.numel() as i64));
        let parts = self.named.iter().zip(vector.split_with_sizes(lengths, 0));
        parts.map(|((name, like), part)| (format!("{prefix}{name}"), part.view_as(like))).collect()
    }

    fn add(&mut self, name: &str, value: Tensor) -> Tensor {
        let weight = value.to(self.device).set_requires_grad(true);
        self.named.push((name.into(), weight.shallow_clone()));
        weight
    }
}

pub struct Linear {
    pub(super) weight: Tensor,
    pub(super) bias: Tensor,
}

impl Linear {
    pub fn forward(&self, x: &Tensor) -> Tensor {
        x.to_kind(self.kind()).linear(&self.weight, Some(&self.bias))
    }

    /// Applies the layer and then a GELU. With weights in bf16, which have no gradient, that is one
    /// kernel. A GPU's kernel approximates the GELU to within 5e-4.
    pub fn forward_gelu(&self, x: &Tensor) -> Tensor {
        if self.weight.kind() != Kind::BFloat16 {
            return self.forward(x).gelu("none");
        }
        let rows = x.to_kind(Kind::BFloat16).reshape([-1, self.weight.size()[1]]);
        let shape = [&x.size()[..x.dim() - 1], &self.bias.size()].concat();
        linear_gelu(&rows, &self.weight, &self.bias).view(&*shape)
    }

    /// Returns the type that the layer computes in, and so takes without converting it.
    pub fn kind(&self) -> Kind {
        compute_kind(&self.weight)
    }
}

pub struct Mlp(Linear, Linear);

impl Mlp {
    pub fn forward(&self, x: &Tensor) -> Tensor {
        self.1.forward(&self.0.forward_gelu(x))
    }
}

pub struct Conv {
    weight: Tensor,
    bias: Tensor,
    padding: i64,
    stride: i64,
}

impl Conv {
    /// Returns a copy through which a gradient reaches the input but not the weights.
    pub fn frozen(&self) -> Self {
        Self { weight: self.weight.detach(), bias: self.bias.detach(), ..*self }
    }

    pub fn forward(&self, x: &Tensor) -> Tensor {
        let x = x.to_kind(compute_kind(&self.weight));
        x.conv2d(&self.weight, Some(&self.bias), [self.stride; 2], [self.padding; 2], [1, 1], 1)
    }
}

fn compute_kind(weight: &Tensor) -> Kind {
    if Autocast::is_on(weight.device()) { Kind::BFloat16 } else { weight.kind() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::random::{Purpose, stream};

    #[test]
    fn a_frozen_mlp_in_bf16_keeps_its_gelu() {
        let mut params = Params::new(Device::Cpu, stream(0, Purpose::ModelWeights, 0));
        let mlp = params.mlp("mlp", [8, 16, 8], 1.0);
        let x = random::normal(&mut stream(0, Purpose::Window, 0), &[2, 3, 8]);
        let exact = mlp.forward(&x).detach();
        params.freeze(Kind::BFloat16);
        let error = (mlp.forward(&x) - &exact).norm() / exact.norm();
        assert!(error.double_value(&[]) < 0.01, "{error}");
    }
}

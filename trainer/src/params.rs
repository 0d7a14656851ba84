//! A model's named weights, and the layers made of them.

use tch::{Device, Kind, Tensor};

use crate::{
    random::{self, Random},
    tensors::Named,
};

pub struct Params {
    pub device: Device,
    random: Random,
    pub named: Named,
}

impl Params {
    pub fn new(device: Device, random: Random) -> Self {
        Self { device, random, named: Vec::new() }
    }

    pub fn normal(&mut self, name: &str, shape: &[i64], deviation: f64) -> Tensor {
        let value = random::normal(&mut self.random, shape) * deviation;
        self.add(name, value)
    }

    pub fn constant(&mut self, name: &str, shape: &[i64], value: f64) -> Tensor {
        self.add(name, Tensor::full(shape, value, (Kind::Float, Device::Cpu)))
    }

    /// With a `gain` of 1 it keeps the variance of its input; with 0 it starts silent.
    pub fn linear(&mut self, name: &str, inputs: i64, outputs: i64, gain: f64) -> Linear {
        let weight = self.normal(
            &format!("{name}.weight"),
            &[outputs, inputs],
            gain / (inputs as f64).sqrt(),
        );
        Linear { weight, bias: self.constant(&format!("{name}.bias"), &[outputs], 0.0) }
    }

    /// Two linear maps with a GELU between; `gain` is the second's.
    pub fn mlp(&mut self, name: &str, [inputs, hidden, outputs]: [i64; 3], gain: f64) -> Mlp {
        Mlp(
            self.linear(&format!("{name}.0"), inputs, hidden, 1.0),
            self.linear(&format!("{name}.1"), hidden, outputs, gain),
        )
    }

    /// A convolution of odd `side`, which keeps the picture's size.
    pub fn conv(&mut self, name: &str, inputs: i64, outputs: i64, side: i64, gain: f64) -> Conv {
        let deviation = gain / ((inputs * side * side) as f64).sqrt();
        let weight =
            self.normal(&format!("{name}.weight"), &[outputs, inputs, side, side], deviation);
        Conv {
            weight,
            bias: self.constant(&format!("{name}.bias"), &[outputs], 0.0),
            padding: side / 2,
            stride: 1,
        }
    }

    /// A convolution of side 4, which divides the picture's size by a `stride` of 2 or 4.
    pub fn shrinking_conv(
        &mut self,
        name: &str,
        [inputs, outputs]: [i64; 2],
        stride: i64,
        gain: f64,
    ) -> Conv {
        Conv { stride, padding: (4 - stride) / 2, ..self.conv(name, inputs, outputs, 4, gain) }
    }

    pub fn count(&self) -> usize {
        self.named.iter().map(|(_, tensor)| tensor.numel()).sum()
    }

    /// The gradient of `loss` for every weight, as one vector.
    pub fn gradient(&self, loss: &Tensor) -> Tensor {
        let weights: Vec<&Tensor> = self.named.iter().map(|(_, tensor)| tensor).collect();
        let gradients = Tensor::run_backward(&[loss], &weights, false, false);
        // A batch may leave some unused, as it does those of history if no window has any.
        let flat = |(gradient, weight): (Tensor, &Tensor)| match gradient.defined() {
            true => gradient.flatten(0, -1),
            false => weight.zeros_like().flatten(0, -1),
        };
        Tensor::cat(&gradients.into_iter().zip(weights).map(flat).collect::<Vec<_>>(), 0)
    }

    fn add(&mut self, name: &str, value: Tensor) -> Tensor {
        let weight = value.to(self.device).set_requires_grad(true);
        self.named.push((name.into(), weight.shallow_clone()));
        weight
    }
}

pub struct Linear {
    weight: Tensor,
    bias: Tensor,
}

impl Linear {
    pub fn apply(&self, x: &Tensor) -> Tensor {
        x.linear(&self.weight, Some(&self.bias))
    }
}

pub struct Mlp(Linear, Linear);

impl Mlp {
    pub fn apply(&self, x: &Tensor) -> Tensor {
        self.1.apply(&self.0.apply(x).gelu("none"))
    }
}

pub struct Conv {
    weight: Tensor,
    bias: Tensor,
    padding: i64,
    stride: i64,
}

impl Conv {
    pub fn apply(&self, x: &Tensor) -> Tensor {
        x.conv2d(&self.weight, Some(&self.bias), [self.stride; 2], [self.padding; 2], [1, 1], 1)
    }
}

/// Over the last dimension, with no weights of its own.
pub fn layer_norm(x: &Tensor) -> Tensor {
    x.layer_norm([x.size()[x.dim() - 1]], None::<Tensor>, None, 1e-6, true)
}

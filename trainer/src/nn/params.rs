//! A model's named weights, and the layers made of them.

use tch::{Device, Kind, Tensor};

use crate::nn::{
    random::{self, Random},
    tensors::Named,
};

pub struct Params {
    pub device: Device,
    /// Without one, weights are left as their memory was.
    random: Option<Random>,
    pub named: Named,
}

impl Params {
    pub fn new(device: Device, random: Random) -> Self {
        Self { random: Some(random), ..Self::blank(device) }
    }

    /// For weights that will be loaded, or only counted.
    pub fn blank(device: Device) -> Self {
        Self { device, random: None, named: Vec::new() }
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
        let gradient = Gradient::of(self);
        gradient.add(&[loss.shallow_clone()], &[]);
        gradient.vector
    }

    /// `vector` as the weights that it has a number for, named with `prefix`.
    pub fn views(&self, vector: &Tensor, prefix: &str) -> Named {
        let lengths: Vec<i64> = self.named.iter().map(|(_, it)| it.numel() as i64).collect();
        let parts = self.named.iter().zip(vector.split_with_sizes(lengths, 0));
        parts
            .map(|((name, weight), part)| (format!("{prefix}{name}"), part.view_as(weight)))
            .collect()
    }

    fn add(&mut self, name: &str, value: Tensor) -> Tensor {
        let weight = value.to(self.device).set_requires_grad(true);
        self.named.push((name.into(), weight.shallow_clone()));
        weight
    }
}

/// A sum of gradients, for all weights as one vector.
pub struct Gradient {
    pub vector: Tensor,
    weights: Vec<Tensor>,
    parts: Vec<Tensor>,
}

impl Gradient {
    /// It begins at zero.
    pub fn of(params: &Params) -> Self {
        let vector = Tensor::zeros([params.count() as i64], (Kind::Float, params.device));
        Self {
            weights: params.named.iter().map(|(_, weight)| weight.shallow_clone()).collect(),
            parts: params.views(&vector, "").into_iter().map(|(_, part)| part).collect(),
            vector,
        }
    }

    /// Adds that of the sum of `losses`. Returns it for the `others`, undefined where there is none.
    pub fn add(&self, losses: &[Tensor], others: &[Tensor]) -> Vec<Tensor> {
        let leaves: Vec<&Tensor> = self.weights.iter().chain(others).collect();
        let mut gradients = Tensor::run_backward(losses, &leaves, false, false);
        let of_others = gradients.split_off(self.weights.len());
        // A batch may leave some unused, as it does those of history if no window has any.
        for (part, gradient) in self.parts.iter().zip(gradients).filter(|(_, it)| it.defined()) {
            let _ = part.shallow_clone().g_add_(&gradient);
        }
        of_others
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
    /// The same, through which a gradient reaches its input and not its weights.
    pub fn frozen(&self) -> Self {
        Self { weight: self.weight.detach(), bias: self.bias.detach(), ..*self }
    }

    pub fn apply(&self, x: &Tensor) -> Tensor {
        x.conv2d(&self.weight, Some(&self.bias), [self.stride; 2], [self.padding; 2], [1, 1], 1)
    }
}

/// Over the last dimension, with no weights of its own.
pub fn layer_norm(x: &Tensor) -> Tensor {
    x.layer_norm([x.size()[x.dim() - 1]], None::<Tensor>, None, 1e-6, true)
}

//! Tensor operations that have no weights.

use std::borrow::Borrow;

use tch::Tensor;

pub fn cat(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>, dim: i64) -> Tensor {
    Tensor::cat(&Vec::from_iter(tensors), dim)
}

pub fn stack(tensors: impl IntoIterator<Item = impl Borrow<Tensor>>, dim: i64) -> Tensor {
    Tensor::stack(&Vec::from_iter(tensors), dim)
}

/// Concatenates like [`cat`], but returns a single tensor without copying it.
pub fn join(tensors: impl IntoIterator<Item = Tensor>, dim: i64) -> Tensor {
    let mut tensors = Vec::from_iter(tensors);
    if tensors.len() == 1 { tensors.remove(0) } else { Tensor::cat(&tensors, dim) }
}

/// Undoes [`join`]. Chunking into one part would still cost the gradient a copy, so that is skipped.
pub fn chunks(x: &Tensor, count: usize, dim: i64) -> Vec<Tensor> {
    if count == 1 { vec![x.shallow_clone()] } else { x.chunk(count as i64, dim) }
}

/// Splits a dimension into `N` equal parts.
pub fn split<const N: usize>(x: &Tensor, dim: i64) -> [Tensor; N] {
    x.chunk(N as i64, dim).try_into().expect("the dimension is a multiple of N")
}

/// Collects numbers into a tensor of one dimension, on the CPU.
pub fn vector<T: tch::kind::Element>(values: impl IntoIterator<Item = T>) -> Tensor {
    Tensor::from_slice(&Vec::from_iter(values))
}

/// Broadcasts a batch of one to `batch`.
pub fn expand_batch(x: &Tensor, batch: i64) -> Tensor {
    match x.size() {
        size if size[0] == batch => x.shallow_clone(),
        size => x.expand([&[batch], &size[1..]].concat(), false),
    }
}

/// Looks up the row of `table` for each of `tokens`.
pub fn embedding(table: &Tensor, tokens: &Tensor) -> Tensor {
    Tensor::embedding(table, tokens, -1, false, false)
}

/// Normalises the last dimension, with no gain or bias.
pub fn layer_norm(x: &Tensor) -> Tensor {
    x.layer_norm([x.size()[x.dim() - 1]], None::<Tensor>, None, 1e-6, true)
}

/// Samples `[…]` tokens from `probabilities`, `[…, vocabulary]`. Each is the first whose cumulative
/// probability exceeds its `uniform` number, so never one of zero.
pub fn inverse_cdf(probabilities: &Tensor, uniform: &Tensor) -> Tensor {
    let sums = probabilities.cumsum(-1, None);
    let goal = uniform.unsqueeze(-1) * sums.narrow(-1, -1, 1) * (1.0 - 1e-6);
    let tokens = goal.searchsorted(&sums, false, true, "right", None::<Tensor>);
    tokens.squeeze_dim(-1).clamp_max(sums.size()[sums.dim() - 1] - 1)
}

/// The compute and memory that training on one window takes.
#[derive(Default)]
pub struct Cost {
    /// The operations in matrix products, convolutions and attention, forward and backward. Masked
    /// attention and recomputed activations do not count.
    pub flops: f64,
    /// The number of activations that one layer keeps for its backward pass.
    pub layer_activations: f64,
    /// The number of activations that enter one layer.
    pub layer_inputs: f64,
    /// The number of logits that the losses work on.
    pub logits: f64,
}

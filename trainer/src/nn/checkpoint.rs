//! The forward and backward pass, with or without activation checkpointing.

use playtrace_torch::Autocast;
use tch::{Device, Kind, Tensor};

use crate::nn::Gradient;

type Function<'a> = Box<dyn Fn(&[Tensor]) -> Vec<Tensor> + 'a>;

/// One forward pass. By default it runs in f32, and autograd keeps every activation.
#[derive(Default)]
pub struct ActivationCheckpoint<'a> {
    /// The device on which matrix products run in bf16, if any.
    autocast: Option<Device>,
    /// Whether a segment keeps only its inputs, and is run again in the backward pass.
    recompute: bool,
    segments: Vec<Segment<'a>>,
}

struct Segment<'a> {
    function: Function<'a>,
    inputs: Vec<Tensor>,
    /// The outputs are leaves, since the graph that led to them was not kept.
    outputs: Vec<Tensor>,
}

impl<'a> ActivationCheckpoint<'a> {
    pub fn new(autocast: Option<Device>, recompute: bool) -> Self {
        Self { autocast, recompute, segments: Vec::new() }
    }

    /// Runs `forward`, adds the gradient of its first loss to `gradient`, and returns all its
    /// losses.
    pub fn forward_backward<const LOSSES: usize>(
        mut self,
        gradient: &Gradient,
        forward: impl FnOnce(&mut Self) -> [Tensor; LOSSES],
    ) -> Tensor {
        let autocast = self.autocast.map(Autocast::on);
        let losses = forward(&mut self);
        drop(autocast);
        // For all that precedes the finished segments, the sum of the roots has the loss's
        // gradient.
        let mut roots = vec![losses[0].shallow_clone()];
        while let Some(Segment { function, inputs, outputs }) = self.segments.pop() {
            let output_gradients = Tensor::run_backward(&roots, &outputs, true, false);
            let copies: Vec<Tensor> = inputs.iter().map(leaf).collect();
            let autocast = self.autocast.map(Autocast::on);
            let outputs = function(&copies);
            drop(autocast);
            let input_gradients =
                gradient.add(&surrogate_losses(&outputs, &output_gradients), &copies);
            roots.extend(surrogate_losses(&inputs, &input_gradients));
        }
        gradient.add(&roots, &[]);
        Tensor::stack(&losses, 0).detach()
    }

    /// Runs `function` as a segment. Only weights and `inputs` may carry a gradient into it.
    pub fn run(
        &mut self,
        inputs: Vec<Tensor>,
        function: impl Fn(&[Tensor]) -> Vec<Tensor> + 'a,
    ) -> Vec<Tensor> {
        if !self.recompute {
            return function(&inputs);
        }
        let outputs: Vec<Tensor> = tch::no_grad(|| function(&inputs)).iter().map(leaf).collect();
        let results = outputs.iter().map(Tensor::shallow_clone).collect();
        self.segments.push(Segment { function: Box::new(function), inputs, outputs });
        results
    }
}

fn leaf(tensor: &Tensor) -> Tensor {
    tensor.detach().set_requires_grad(true)
}

/// For each of `values` whose gradient is defined, returns a scalar that has this gradient.
fn surrogate_losses(values: &[Tensor], gradients: &[Tensor]) -> Vec<Tensor> {
    let pairs = values.iter().zip(gradients).filter(|(_, gradient)| gradient.defined());
    pairs.map(|(value, gradient)| (value * gradient).sum(Kind::Float)).collect()
}

//! From a loss to its gradient, with or without gradient checkpointing.

use playtrace_torch::Autocast;
use tch::{Device, Kind, Tensor};

use crate::nn::params::Gradient;

type Function<'a> = Box<dyn Fn(&[Tensor]) -> Vec<Tensor> + 'a>;

/// One forward pass. By default it is in f32, and autograd keeps all that it needs.
#[derive(Default)]
pub struct Tape<'a> {
    /// The device, if its products are to be in bf16.
    autocast: Option<Device>,
    /// Whether a stage keeps only its inputs, and is computed again for its gradient.
    recomputes: bool,
    stages: Vec<Stage<'a>>,
}

struct Stage<'a> {
    function: Function<'a>,
    inputs: Vec<Tensor>,
    /// Leaves, since the graph between is gone.
    outputs: Vec<Tensor>,
}

impl<'a> Tape<'a> {
    pub fn new(autocast: Option<Device>, recomputes: bool) -> Self {
        Self { autocast, recomputes, stages: Vec::new() }
    }

    /// Adds to `gradient` that of the first of the losses, and returns them all.
    pub fn learn<const LOSSES: usize>(
        mut self,
        gradient: &Gradient,
        forward: impl FnOnce(&mut Self) -> [Tensor; LOSSES],
    ) -> Tensor {
        let autocast = self.autocast.map(Autocast::on);
        let losses = forward(&mut self);
        drop(autocast);
        // Their sum has the loss's gradient, for all that comes before the stages that are done.
        let mut ends = vec![losses[0].shallow_clone()];
        while let Some(Stage { function, inputs, outputs }) = self.stages.pop() {
            let of_outputs = Tensor::run_backward(&ends, &outputs, true, false);
            let copies: Vec<Tensor> = inputs.iter().map(leaf).collect();
            let autocast = self.autocast.map(Autocast::on);
            let outputs = function(&copies);
            drop(autocast);
            let of_inputs = gradient.add(&weighed(&outputs, &of_outputs), &copies);
            ends.extend(weighed(&inputs, &of_inputs));
        }
        gradient.add(&ends, &[]);
        Tensor::stack(&losses, 0).detach()
    }

    /// Applies `function`, which must depend on nothing learned but weights and its `inputs`.
    pub fn stage(
        &mut self,
        inputs: Vec<Tensor>,
        function: impl Fn(&[Tensor]) -> Vec<Tensor> + 'a,
    ) -> Vec<Tensor> {
        if !self.recomputes {
            return function(&inputs);
        }
        let outputs: Vec<Tensor> = tch::no_grad(|| function(&inputs)).iter().map(leaf).collect();
        let results = outputs.iter().map(Tensor::shallow_clone).collect();
        self.stages.push(Stage { function: Box::new(function), inputs, outputs });
        results
    }
}

fn leaf(tensor: &Tensor) -> Tensor {
    tensor.detach().set_requires_grad(true)
}

/// For each of `values` that has one of `gradients`, a number with that gradient.
fn weighed(values: &[Tensor], gradients: &[Tensor]) -> Vec<Tensor> {
    let pairs = values.iter().zip(gradients).filter(|(_, gradient)| gradient.defined());
    pairs.map(|(value, gradient)| (value * gradient).sum(Kind::Float)).collect()
}

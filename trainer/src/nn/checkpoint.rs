//! The forward and backward pass, with or without activation checkpointing.

use std::rc::Rc;

use playtrace_torch::{Autocast, Root, backward, forget_autocast_copies, reached_leaves};
use tch::{Device, Tensor};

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
    /// The weights whose uses are traced, so that the gradient's watcher can be told of the last.
    watched_weights: Option<Rc<[Tensor]>>,
}

struct Segment<'a> {
    function: Function<'a>,
    inputs: Vec<Tensor>,
    /// The outputs are leaves, since the graph that led to them was not kept.
    outputs: Vec<Tensor>,
    /// Whether the segment uses each of the watched weights.
    uses: Vec<bool>,
}

impl<'a> ActivationCheckpoint<'a> {
    pub fn new(autocast: Option<Device>, recompute: bool) -> Self {
        Self { autocast, recompute, ..Self::default() }
    }

    /// Runs `forward`, adds the gradient of its first loss to `gradient`, and returns all its
    /// losses.
    pub fn forward_backward<Losses: Into<Vec<Tensor>>>(
        mut self,
        gradient: &Gradient,
        forward: impl FnOnce(&mut Self) -> Losses,
    ) -> Tensor {
        self.watched_weights = gradient.watched_weights().filter(|_| self.recompute);
        let autocast = self.autocast.map(Autocast::on);
        let losses: Vec<Tensor> = forward(&mut self).into();
        drop(autocast);

        let segment_inputs = self.segments.iter().flat_map(|segment| &segment.inputs);
        let outer_uses = self.weights_used_for(segment_inputs.chain(&losses[..1]));
        // These carry the loss's gradient into all that precedes the finished segments.
        let mut roots = vec![Root::from_loss(&losses[0])];
        while let Some(segment) = self.segments.pop() {
            let is_last_use = |weight: usize| {
                !outer_uses[weight] && self.segments.iter().all(|earlier| !earlier.uses[weight])
            };
            self.backward_through(segment, &mut roots, gradient, &is_last_use);
        }
        gradient.add(&roots, &[], &|_| true);
        Tensor::stack(&Vec::from_iter(losses.iter().map(Tensor::detach)), 0)
    }

    /// Runs `forward` with no gradient, and returns its losses.
    pub fn forward_only(
        autocast: Option<Device>,
        forward: impl FnOnce(&mut Self) -> Vec<Tensor>,
    ) -> Tensor {
        let _no_gradient = tch::no_grad_guard();
        let _autocast = autocast.map(Autocast::on);
        Tensor::stack(&forward(&mut Self::new(autocast, false)), 0)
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
        // The segment's graph shows which weights it uses, and is then freed with its activations.
        let outputs = function(&leaves(&inputs));
        let uses = self.weights_used_for(&outputs);
        let outputs = leaves(&outputs);
        forget_autocast_copies();
        let results = outputs.iter().map(Tensor::shallow_clone).collect();
        self.segments.push(Segment { function: Box::new(function), inputs, outputs, uses });
        results
    }

    /// Runs `segment` again, adds its weights' gradient, and moves `roots` to its inputs.
    fn backward_through(
        &self,
        Segment { function, inputs, outputs, .. }: Segment,
        roots: &mut Vec<Root>,
        gradient: &Gradient,
        is_last_use: &dyn Fn(usize) -> bool,
    ) {
        let mut output_gradients = Vec::new();
        backward(roots, &outputs, true, &mut |index, found| output_gradients.push((index, found)));
        roots.retain(|root| !outputs.iter().any(|output| root.is(output)));

        let copies = leaves(&inputs);
        let autocast = self.autocast.map(Autocast::on);
        let outputs = function(&copies);
        drop(autocast);
        let as_root = |(index, gradient): (usize, Tensor)| Root {
            value: outputs[index].shallow_clone(),
            gradient,
        };
        let own_roots = Vec::from_iter(output_gradients.into_iter().map(as_root));
        let input_gradients = gradient.add(&own_roots, &copies, is_last_use);

        for (value, gradient) in inputs.into_iter().zip(input_gradients) {
            let Some(gradient) = gradient else { continue };
            match roots.iter_mut().find(|root| root.is(&value)) {
                Some(root) => root.gradient = &root.gradient + gradient,
                None => roots.push(Root { value, gradient }),
            }
        }
    }

    fn weights_used_for<'t>(&self, results: impl IntoIterator<Item = &'t Tensor>) -> Vec<bool> {
        let weights = self.watched_weights.as_ref();
        weights.map_or_else(Vec::new, |weights| reached_leaves(results, weights))
    }
}

/// Cuts `tensors` off from the graph that led to them.
fn leaves(tensors: &[Tensor]) -> Vec<Tensor> {
    let leaf = |tensor: &Tensor| tensor.detach().set_requires_grad(tensor.requires_grad());
    tensors.iter().map(leaf).collect()
}

//! The gradient of all of a model's weights, as one vector.

use std::rc::Rc;

use playtrace_torch::{Root, backward, foreach_add};
use tch::{Kind, Tensor};

use super::params::Params;

/// New gradients are collected until they hold this many values, and are then added in a few
/// launches. A backward pass therefore never holds a second gradient for the whole of a large model.
pub const MAX_COLLECTED_VALUES: usize = 1 << 26;

/// A sum of gradients, for all weights as one vector.
pub struct Gradient<'a> {
    pub vector: Tensor,
    weights: Rc<[Tensor]>,
    /// The views of `vector` that are shaped like the weights.
    parts: Rc<[Tensor]>,
    watcher: Option<Watcher<'a>>,
}

/// Learns, while a backward pass is running, which weights' gradients will not change again in it.
#[derive(Clone, Copy)]
pub struct Watcher<'a> {
    /// This takes a weight's index. It is not called for a weight that the pass leaves unused.
    pub on_complete: &'a dyn Fn(usize),
    /// This stands in for [`MAX_COLLECTED_VALUES`], so that the watcher is told sooner.
    pub max_collected_values: usize,
}

impl Gradient<'_> {
    pub fn zeros(params: &Params) -> Self {
        Self::padded_zeros(params, params.count() as i64)
    }

    /// Makes a vector of this `length`, in which all that follows the last weight stays zero.
    pub fn padded_zeros(params: &Params, length: i64) -> Self {
        let vector = Tensor::zeros([length], (Kind::Float, params.device));
        let parts = params.views(&vector.narrow(0, 0, params.count() as i64), "");
        Self {
            weights: params.named.iter().map(|(_, weight)| weight.shallow_clone()).collect(),
            parts: parts.into_iter().map(|(_, part)| part).collect(),
            vector,
            watcher: None,
        }
    }

    /// Returns the same sum, for one pass that `watcher` follows.
    pub fn watched<'w>(&self, watcher: Watcher<'w>) -> Gradient<'w> {
        Gradient {
            vector: self.vector.shallow_clone(),
            weights: self.weights.clone(),
            parts: self.parts.clone(),
            watcher: Some(watcher),
        }
    }

    /// Returns the weights, if anything needs to know when their gradients are complete.
    pub(super) fn watched_weights(&self) -> Option<Rc<[Tensor]>> {
        self.watcher.map(|_| self.weights.clone())
    }

    /// Adds the gradient of `loss`, as the whole of a pass.
    pub fn add_loss(&self, loss: &Tensor) {
        self.add(&[Root::from_loss(loss)], &[], &|_| true);
    }

    /// Adds the gradient that flows back from `roots`, and returns that of each of `others`.
    /// `is_last_use` tells, by a weight's index, whether the rest of the pass leaves it alone.
    pub(super) fn add(
        &self,
        roots: &[Root],
        others: &[Tensor],
        is_last_use: &dyn Fn(usize) -> bool,
    ) -> Vec<Option<Tensor>> {
        let limit = self.watcher.map_or(MAX_COLLECTED_VALUES, |it| it.max_collected_values);
        let mut other_gradients = Vec::from_iter(others.iter().map(|_| None));
        let mut collected = Vec::new();
        let mut values = 0;
        backward(roots, self.weights.iter().chain(others), false, &mut |leaf, gradient| {
            if let Some(other) = leaf.checked_sub(self.weights.len()) {
                other_gradients[other] = Some(gradient);
                return;
            }
            values += gradient.numel();
            collected.push((leaf, gradient));
            if values >= limit {
                self.add_collected(std::mem::take(&mut collected), is_last_use);
                values = 0;
            }
        });
        self.add_collected(collected, is_last_use);
        other_gradients
    }

    fn add_collected(&self, collected: Vec<(usize, Tensor)>, is_last_use: &dyn Fn(usize) -> bool) {
        let weights = Vec::from_iter(collected.iter().map(|(weight, _)| *weight));
        let pairs = collected.into_iter().map(|(weight, gradient)| (&self.parts[weight], gradient));
        // One gradient with other strides would make a GPU add all of them one by one.
        let (contiguous, strided): (Vec<_>, Vec<_>) =
            pairs.partition(|pair| pair.1.is_contiguous());
        foreach_add(&contiguous);
        for (part, gradient) in strided {
            let _ = part.shallow_clone().g_add_(&gradient);
        }
        if let Some(watcher) = self.watcher {
            weights.into_iter().filter(|&weight| is_last_use(weight)).for_each(watcher.on_complete);
        }
    }
}

impl Params {
    /// Returns the gradient of `loss` for all weights, as one vector.
    pub fn gradient(&self, loss: &Tensor) -> Tensor {
        let gradient = Gradient::zeros(self);
        gradient.add_loss(loss);
        gradient.vector
    }
}

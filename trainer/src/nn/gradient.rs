//! The gradient of all of a model's weights, as one vector.

use tch::{Kind, Tensor};

use super::params::Params;

/// A sum of gradients, for all weights as one vector.
pub struct Gradient {
    pub vector: Tensor,
    weights: Vec<Tensor>,
    parts: Vec<Tensor>,
}

impl Gradient {
    pub fn zeros(params: &Params) -> Self {
        let vector = Tensor::zeros([params.count() as i64], (Kind::Float, params.device));
        Self {
            weights: params.named.iter().map(|(_, weight)| weight.shallow_clone()).collect(),
            parts: params.views(&vector, "").into_iter().map(|(_, part)| part).collect(),
            vector,
        }
    }

    /// Adds the gradient of the sum of `losses`. Returns its gradient for each of `others`, which
    /// is undefined where there is none.
    pub fn add(&self, losses: &[Tensor], others: &[Tensor]) -> Vec<Tensor> {
        let leaves: Vec<&Tensor> = self.weights.iter().chain(others).collect();
        let mut gradients = Tensor::run_backward(losses, &leaves, false, false);
        let other_gradients = gradients.split_off(self.weights.len());
        // A batch may leave weights unused, such as the history's if no window has a past.
        let pairs = self.parts.iter().zip(gradients);
        for (part, gradient) in pairs.filter(|(_, gradient)| gradient.defined()) {
            let _ = part.shallow_clone().g_add_(&gradient);
        }
        other_gradients
    }
}

impl Params {
    /// Returns the gradient of `loss` for all weights, as one vector.
    pub fn gradient(&self, loss: &Tensor) -> Tensor {
        let gradient = Gradient::zeros(self);
        gradient.add(&[loss.shallow_clone()], &[]);
        gradient.vector
    }
}

//! The compute and memory that training on one window takes.

#[derive(Default)]
pub struct Cost {
    /// The operations in matrix products, convolutions and attention, forward and backward. Masked
    /// attention and recomputed activations do not count.
    pub flops: f64,
    /// The number of activations that one layer keeps for its backward pass.
    pub layer_activations: f64,
    /// The number of activations that enter one layer.
    pub layer_inputs: f64,
}

//! PyTorch's fused AdamW.

use std::ffi::c_void;

use anyhow::Result;
use tch::Tensor;

use crate::{Outcome, pointer};

/// The first four are alike in shape, and change in place. All are floats on one device.
pub struct AdamWUpdate<'a> {
    pub weights: &'a Tensor,
    pub gradient: &'a Tensor,
    pub mean: &'a Tensor,
    pub mean_square: &'a Tensor,
    /// Counted from 1.
    pub step: &'a Tensor,
    /// What the gradient is first divided by.
    pub divisor: &'a Tensor,
    pub learning_rate: f64,
    pub betas: [f64; 2],
    pub weight_decay: f64,
    pub epsilon: f64,
}

#[repr(C)]
struct Arguments {
    tensors: [*const c_void; 6],
    numbers: [f64; 5],
}

unsafe extern "C" {
    fn playtrace_adamw(arguments: &Arguments) -> Outcome;
}

impl AdamWUpdate<'_> {
    pub fn apply(&self) -> Result<()> {
        let Self { weights, gradient, mean, mean_square, step, divisor, betas, .. } = *self;
        let arguments = Arguments {
            tensors: [weights, gradient, mean, mean_square, step, divisor].map(pointer),
            numbers: [self.learning_rate, betas[0], betas[1], self.weight_decay, self.epsilon],
        };
        // SAFETY: the tensors are borrowed for the call, and the layout is that of C++'s `AdamW`.
        unsafe { playtrace_adamw(&arguments) }.checked()
    }
}

//! PyTorch's fused AdamW.

use std::ffi::c_void;

use anyhow::Result;
use tch::Tensor;

use crate::{Status, tensor_pointer};

/// The first four tensors have one shape, and change in place. All are floats on one device.
pub struct AdamWUpdate<'a> {
    pub weights: &'a Tensor,
    pub gradient: &'a Tensor,
    pub exp_avg: &'a Tensor,
    pub exp_avg_sq: &'a Tensor,
    /// The update's number, counted from 1.
    pub step: &'a Tensor,
    /// The gradient is first divided by this.
    pub grad_scale: &'a Tensor,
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
    fn playtrace_adamw(arguments: &Arguments) -> Status;
}

impl AdamWUpdate<'_> {
    pub fn apply(&self) -> Result<()> {
        let Self { weights, gradient, exp_avg, exp_avg_sq, step, grad_scale, betas, .. } = *self;
        let arguments = Arguments {
            tensors: [weights, gradient, exp_avg, exp_avg_sq, step, grad_scale].map(tensor_pointer),
            numbers: [self.learning_rate, betas[0], betas[1], self.weight_decay, self.epsilon],
        };
        // SAFETY: the tensors are borrowed for the call, and the layout is that of C++'s `AdamW`.
        unsafe { playtrace_adamw(&arguments) }.check()
    }
}

//! A linear layer and its GELU as one operator. tch's binding of that operator passes its flag in the
//! place of another argument, and so always applies a ReLU.

use std::ffi::c_void;

use tch::Tensor;

use crate::{Status, tensor_pointer};

unsafe extern "C" {
    fn playtrace_linear_gelu(
        rows: *const c_void,
        weight: *const c_void,
        bias: *const c_void,
        result: *mut c_void,
    ) -> Status;
}

/// Returns `gelu(rows weightᵀ + bias)` for a matrix of `rows`. It has no gradient.
pub fn linear_gelu(rows: &Tensor, weight: &Tensor, bias: &Tensor) -> Tensor {
    let [rows, weight, bias] = [rows, weight, bias].map(tensor_pointer);
    let mut result = Tensor::new();
    // SAFETY: the tensors are borrowed for the call.
    let status = unsafe { playtrace_linear_gelu(rows, weight, bias, result.as_mut_ptr().cast()) };
    status.or_panic();
    result
}

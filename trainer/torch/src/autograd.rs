//! Operators with a backward pass of their own, like `torch.autograd.Function`.

use std::ffi::c_void;

use tch::Tensor;

use crate::{Status, TensorSlice, pointers, slice, tensor_pointer};

#[repr(C)]
struct Backward {
    closure: *mut c_void,
    call: unsafe extern "C" fn(*mut c_void, *const *mut c_void, *mut c_void) -> bool,
    free: unsafe extern "C" fn(*mut c_void),
}

unsafe extern "C" {
    safe fn playtrace_is_grad_enabled() -> bool;
    fn playtrace_assign(list: *mut c_void, index: usize, value: *const c_void);
    fn playtrace_set_backward(
        inputs: TensorSlice,
        outputs: TensorSlice,
        backward: Backward,
    ) -> Status;
}

/// Returns whether autograd would record an operator on `inputs`.
pub fn needs_gradient(inputs: &[Option<&Tensor>]) -> bool {
    playtrace_is_grad_enabled() && inputs.iter().flatten().any(|input| input.requires_grad())
}

/// Makes `outputs` depend on `inputs`, if they need a gradient. `backward` maps the outputs'
/// gradients to the inputs', and `None` stands for zeros. It may run on another thread.
/// It may keep an output only in detached form, or neither would ever be freed.
pub fn set_backward<const INPUTS: usize, const OUTPUTS: usize, F>(
    inputs: [Option<&Tensor>; INPUTS],
    outputs: [Option<&Tensor>; OUTPUTS],
    backward: F,
) where
    F: Fn([Option<Tensor>; OUTPUTS]) -> [Option<Tensor>; INPUTS] + Send + 'static,
{
    if !needs_gradient(&inputs) {
        return;
    }
    let undefined = Tensor::new();
    let list = |all: &[Option<&Tensor>]| pointers(all.iter().map(|it| it.unwrap_or(&undefined)));
    let [inputs, outputs] = [list(&inputs), list(&outputs)];
    let closure = Box::into_raw(Box::new(backward)).cast();
    let backward = Backward { closure, call: call::<INPUTS, OUTPUTS, F>, free: free::<F> };
    // SAFETY: the tensors are borrowed for the call, and C++ takes the closure over.
    unsafe { playtrace_set_backward(slice(&inputs), slice(&outputs), backward) }.or_panic();
}

unsafe extern "C" fn call<const INPUTS: usize, const OUTPUTS: usize, F>(
    closure: *mut c_void,
    gradients: *const *mut c_void,
    results: *mut c_void,
) -> bool
where
    F: Fn([Option<Tensor>; OUTPUTS]) -> [Option<Tensor>; INPUTS],
{
    // SAFETY: C++ passes our closure, a tensor for each output, and a list with room for each input.
    let run = || unsafe {
        let gradient = |index| Tensor::clone_from_ptr((*gradients.add(index)).cast());
        let gradients = std::array::from_fn(|index| Some(gradient(index)).filter(Tensor::defined));
        for (index, result) in (*closure.cast::<F>())(gradients).iter().enumerate() {
            if let Some(result) = result {
                playtrace_assign(results, index, tensor_pointer(result));
            }
        }
    };
    // A panic must not unwind into C++. The hook has printed its cause.
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_ok()
}

unsafe extern "C" fn free<F>(closure: *mut c_void) {
    // SAFETY: the closure came from a box, and C++ frees it once.
    drop(unsafe { Box::from_raw(closure.cast::<F>()) });
}

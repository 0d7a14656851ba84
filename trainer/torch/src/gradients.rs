//! A backward pass that hands over each gradient as soon as it is complete, and sums of gradients.

use std::{
    any::Any,
    ffi::c_void,
    panic::{self, AssertUnwindSafe},
};

use tch::Tensor;

use crate::{Status, TensorSlice, pointers, slice, tensor_pointer};

#[repr(C)]
struct GradientReceiver {
    closure: *mut c_void,
    call: unsafe extern "C" fn(*mut c_void, usize, *mut c_void) -> bool,
}

struct Receiver<'a> {
    receive: &'a mut dyn FnMut(usize, Tensor),
    panic: Option<Box<dyn Any + Send>>,
}

unsafe extern "C" {
    fn playtrace_backward(
        roots: TensorSlice,
        seeds: TensorSlice,
        leaves: TensorSlice,
        keeps_graph: bool,
        receiver: GradientReceiver,
    ) -> Status;
    fn playtrace_reached_leaves(
        roots: TensorSlice,
        leaves: TensorSlice,
        is_reached: *mut bool,
    ) -> Status;
    fn playtrace_foreach_add(sums: TensorSlice, terms: TensorSlice) -> Status;
    fn playtrace_is_same_tensor(first: *const c_void, second: *const c_void) -> bool;
    safe fn playtrace_forget_autocast_copies();
}

/// A tensor from which a backward pass starts, with the loss's gradient for it.
pub struct Root {
    pub value: Tensor,
    pub gradient: Tensor,
}

impl Root {
    pub fn from_loss(loss: &Tensor) -> Self {
        Self { value: loss.shallow_clone(), gradient: loss.ones_like() }
    }

    /// Returns whether the root is that very tensor, and not only equal to it.
    pub fn is(&self, tensor: &Tensor) -> bool {
        // SAFETY: the tensors are borrowed for the call.
        unsafe { playtrace_is_same_tensor(tensor_pointer(&self.value), tensor_pointer(tensor)) }
    }
}

/// Runs the backward pass on this thread, whatever the device. It calls `receive` with the index and
/// the gradient of each of `leaves` that has one, in the order in which those become complete.
pub fn backward<'a>(
    roots: &[Root],
    leaves: impl IntoIterator<Item = &'a Tensor>,
    keeps_graph: bool,
    receive: &mut dyn FnMut(usize, Tensor),
) {
    let values = pointers(roots.iter().map(|root| &root.value));
    let seeds = pointers(roots.iter().map(|root| &root.gradient));
    let leaves = pointers(leaves);
    let mut receiver = Receiver { receive, panic: None };
    let callback = GradientReceiver { closure: (&raw mut receiver).cast(), call };
    // SAFETY: the tensors and the receiver are borrowed for the call, and stay on this thread.
    let status = unsafe {
        playtrace_backward(slice(&values), slice(&seeds), slice(&leaves), keeps_graph, callback)
    };
    if let Some(payload) = receiver.panic {
        panic::resume_unwind(payload);
    }
    status.or_panic();
}

/// Returns, for each of `leaves`, whether any of `roots` was computed from it.
pub fn reached_leaves<'a>(
    roots: impl IntoIterator<Item = &'a Tensor>,
    leaves: &[Tensor],
) -> Vec<bool> {
    let (roots, leaves) = (pointers(roots), pointers(leaves));
    let mut is_reached = vec![false; leaves.len()];
    // SAFETY: the tensors are borrowed for the call, and there is a flag for each leaf.
    unsafe { playtrace_reached_leaves(slice(&roots), slice(&leaves), is_reached.as_mut_ptr()) }
        .or_panic();
    is_reached
}

/// Adds the second of each pair to the first. A GPU takes one launch for dozens of pairs, but only if
/// all tensors are dense and of one type, and each pair has the same shape and strides.
pub fn foreach_add(pairs: &[(&Tensor, Tensor)]) {
    if pairs.is_empty() {
        return;
    }
    let sums = pointers(pairs.iter().map(|pair| pair.0));
    let terms = pointers(pairs.iter().map(|pair| &pair.1));
    // SAFETY: the tensors are borrowed for the call.
    unsafe { playtrace_foreach_add(slice(&sums), slice(&terms)) }.or_panic();
}

/// Frees the bf16 copies of weights, which autocast otherwise keeps for as long as it is on.
pub fn forget_autocast_copies() {
    playtrace_forget_autocast_copies();
}

unsafe extern "C" fn call(closure: *mut c_void, leaf: usize, gradient: *mut c_void) -> bool {
    // SAFETY: C++ passes our receiver, and a tensor that outlives the call.
    let (receiver, gradient) =
        unsafe { (&mut *closure.cast::<Receiver>(), Tensor::clone_from_ptr(gradient.cast())) };
    // A panic must not unwind into C++.
    let receive = AssertUnwindSafe(|| (receiver.receive)(leaf, gradient));
    receiver.panic = panic::catch_unwind(receive).err();
    receiver.panic.is_none()
}

//! The parts of libtorch and NCCL that tch does not bind. The trainer's tests cover them.

mod adamw;
mod gloo;
mod gpu;
mod nccl;
mod precision;
mod transfer;

use std::ffi::{CStr, c_char, c_void};

use anyhow::{Result, bail};
use tch::Tensor;

pub use adamw::AdamWUpdate;
pub use gloo::{Gloo, Meeting, Place};
pub use gpu::Gpu;
pub use nccl::Nccl;
pub use precision::{Autocast, allow_tf32};
pub use transfer::{Download, upload};

/// What a call in `cpp/calls.cpp` returns.
#[must_use]
#[repr(transparent)]
struct Outcome(*const c_char);

impl Outcome {
    fn checked(self) -> Result<()> {
        if self.0.is_null() {
            return Ok(());
        }
        // SAFETY: it is a C string that lasts until this thread's next failure.
        let message = unsafe { CStr::from_ptr(self.0) }.to_string_lossy();
        // The other lines are a C++ stack.
        bail!("{}", message.lines().next().unwrap_or_default())
    }
}

/// An `at::Tensor*`.
fn pointer(tensor: &Tensor) -> *const c_void {
    tensor.as_ptr().cast()
}

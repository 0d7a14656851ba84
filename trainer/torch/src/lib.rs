//! Bindings to the parts of libtorch and NCCL that tch leaves out. The trainer's tests cover them.
//!
//! [`Gloo`] and [`Nccl`] all-reduce across processes, and [`AdamWUpdate`] is the fused optimiser.
//! [`Autocast`] turns on bf16, and [`upload`] and [`Download`] copy without waiting for the [`Gpu`].
//!
//! ```no_run,standalone_crate
//! let device = tch::Device::Cuda(0);
//! let matrix = playtrace_torch::upload(&tch::Tensor::from_slice2(&[[2f32]]), device);
//! let _bf16 = playtrace_torch::Autocast::on(device);
//! assert_eq!(matrix.matmul(&matrix).kind(), tch::Kind::BFloat16);
//! ```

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
pub use gloo::{Gloo, Rendezvous, Store};
pub use gpu::Gpu;
pub use nccl::Nccl;
pub use precision::{Autocast, allow_tf32};
pub use transfer::{Download, upload};

/// A call in `cpp/calls.cpp` returns null, or the message of its exception.
#[must_use]
#[repr(transparent)]
struct Status(*const c_char);

impl Status {
    fn check(self) -> Result<()> {
        if self.0.is_null() {
            return Ok(());
        }
        // SAFETY: it is a C string that lasts until this thread's next failure.
        let message = unsafe { CStr::from_ptr(self.0) }.to_string_lossy();
        // The other lines are a C++ stack.
        bail!("{}", message.lines().next().unwrap_or_default())
    }
}

/// Returns the `at::Tensor*` that C++ takes.
fn tensor_pointer(tensor: &Tensor) -> *const c_void {
    tensor.as_ptr().cast()
}

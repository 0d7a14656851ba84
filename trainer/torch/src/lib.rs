//! Bindings to the parts of libtorch that tch leaves out. The trainer's tests cover them.
//!
//! A [`Backend`] runs collectives across processes, and [`AdamWUpdate`] is the fused optimiser.
//! [`Autocast`] turns on bf16, and [`upload`] and [`Download`] copy without waiting for the [`Gpu`].
//!
//! ```no_run,standalone_crate
//! let device = tch::Device::Cuda(0);
//! let matrix = playtrace_torch::upload(&tch::Tensor::from_slice2(&[[2f32]]), device);
//! let _bf16 = playtrace_torch::Autocast::on(device);
//! assert_eq!(matrix.matmul(&matrix).kind(), tch::Kind::BFloat16);
//! ```

mod adamw;
mod attempt;
mod attention;
mod autograd;
mod collectives;
mod gpu;
mod gradients;
mod graph;
mod kernels;
mod libraries;
mod linear_gelu;
mod nvrtc;
mod pool;
mod precision;
mod profiler;
mod rendezvous;
mod trace;
mod transfer;

use std::ffi::{CStr, c_char, c_void};

use anyhow::{Result, bail};
use tch::{TchError, Tensor};

pub use adamw::AdamWUpdate;
pub use attempt::{attempt, is_attempting, libtorch_cause};
pub use attention::AttentionKernel;
pub use autograd::{needs_gradient, set_backward};
pub use collectives::{Backend, NCCL_SYMBOLS, Work};
pub use gpu::Gpu;
pub use gradients::{Root, backward, foreach_add, forget_autocast_copies, reached_leaves};
pub use graph::{GRAPH_SYMBOLS, Graph};
pub use kernels::KernelArguments;
pub use libraries::{load_cuda, nvidia_libraries};
pub use linear_gelu::linear_gelu;
pub use nvrtc::{STREAM_SYMBOL, compile_kernels};
pub use pool::BytePool;
pub use precision::{Autocast, allow_tf32};
pub use profiler::{KernelTime, Profiler};
pub use rendezvous::{OpenStore, Rendezvous, Store};
pub use trace::{Counts, Trace};
pub use transfer::{Download, upload};

/// A call in `cpp/` returns null, or the message of its exception.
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

    /// Panics as tch's operators do, so that a panic hook can recognise a failure such as a lack of
    /// memory, and give advice.
    fn or_panic(self) {
        self.check()
            .map_err(|error| TchError::Torch(format!("{error}\n")))
            .expect("libtorch failed");
    }
}

/// A list of tensors, as `cpp/tensor_slice.h` takes it. It borrows from [`pointers`].
#[repr(C)]
struct TensorSlice {
    pointers: *const *const c_void,
    count: usize,
}

fn pointers<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<*const c_void> {
    tensors.into_iter().map(tensor_pointer).collect()
}

fn slice(pointers: &[*const c_void]) -> TensorSlice {
    TensorSlice { pointers: pointers.as_ptr(), count: pointers.len() }
}

/// Returns the `at::Tensor*` that C++ takes.
fn tensor_pointer(tensor: &Tensor) -> *const c_void {
    tensor.as_ptr().cast()
}

/// Finds a function in `libtorch_cuda`, which must have been loaded already and never is unloaded.
pub fn cuda_symbol(name: &str) -> Result<*const c_void> {
    // SAFETY: the library's initialisers have run, and the symbol is only looked up.
    unsafe {
        let library = libloading::Library::new(libloading::library_filename("torch_cuda"))?;
        Ok(*library.get::<*const c_void>(name)?)
    }
}

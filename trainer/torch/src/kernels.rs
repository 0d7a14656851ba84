//! Launches the fused kernels in `kernels/`, on the CPU or on a GPU.

use std::ffi::{CString, c_char, c_void};

use anyhow::{Context, Result, bail, ensure};
use tch::{Device, Kind, Tensor};

use crate::{Status, TensorSlice, nvrtc, pointers, slice};

/// A thread of the CPU takes units that have about this many values together, or more.
const VALUES_PER_THREAD: i64 = 1 << 15;

#[repr(C)]
struct CpuKernel {
    run: *const c_void,
    argument_bytes: usize,
}

unsafe extern "C" {
    fn playtrace_find_kernel(name: *const c_char) -> Option<&'static CpuKernel>;
    fn playtrace_run_cpu_kernel(
        kernel: *const c_void,
        units: i64,
        grain: i64,
        tensors: TensorSlice,
        arguments: *const i64,
        argument_count: usize,
    ) -> Status;
}

/// The fields of a kernel's struct of arguments, in their order.
#[derive(Default)]
pub struct KernelArguments<'a> {
    words: Vec<i64>,
    tensors: Vec<&'a Tensor>,
    is_in_blocks: bool,
}

impl<'a> KernelArguments<'a> {
    pub fn numbers(mut self, numbers: &[i64]) -> Self {
        self.words.extend(numbers);
        self
    }

    /// Adds the address of each tensor's first value, or null for `None`.
    pub fn tensors(mut self, tensors: &[Option<&'a Tensor>]) -> Self {
        let address = |tensor: &Tensor| tensor.data_ptr().expose_provenance() as i64;
        self.words.extend(tensors.iter().map(|tensor| tensor.map_or(0, address)));
        self.tensors.extend(tensors.iter().flatten());
        self
    }

    /// Gives each unit a whole block of a GPU's threads, as a `BLOCK_KERNEL` needs.
    pub fn in_blocks(self) -> Self {
        Self { is_in_blocks: true, ..self }
    }

    /// Runs the `kind` version of a kernel for each of so many `units`, on the tensors' device.
    ///
    /// # Safety
    ///
    /// The tensors must have the types, sizes and strides that the kernel expects.
    pub unsafe fn launch(self, kernel: &str, kind: Kind, units: i64) -> Result<()> {
        let name = CString::new(match kind {
            Kind::Float => format!("{kernel}_f32"),
            Kind::BFloat16 => format!("{kernel}_bf16"),
            _ => bail!("{kernel} takes f32 or bf16, and not {kind:?}"),
        })?;
        // SAFETY: the name outlives the call, and the kernels never change.
        let found = unsafe { playtrace_find_kernel(name.as_ptr()) };
        let found = found.with_context(|| format!("there is no kernel {kernel}"))?;
        ensure!(found.argument_bytes == size_of_val(&*self.words), "{kernel} has other arguments");
        let device = self.tensors[0].device();
        let is_together = self.tensors.iter().all(|tensor| tensor.device() == device);
        ensure!(is_together, "the tensors of {kernel} are on different devices");
        if units == 0 {
            return Ok(());
        }
        if let Device::Cuda(gpu) = device {
            // SAFETY: the caller vouches for the arguments, and their size is right.
            return unsafe { nvrtc::launch(gpu, &name, &self.words, units, self.is_in_blocks) };
        }

        let values = self.tensors.iter().map(|tensor| tensor.numel()).max().unwrap_or(0) as i64;
        let grain = VALUES_PER_THREAD * units / values.max(1) + 1;
        let tensors = pointers(self.tensors.iter().copied());
        let words = &self.words;
        // SAFETY: the caller vouches for the arguments, and both lists outlive the call.
        unsafe {
            playtrace_run_cpu_kernel(
                found.run,
                units,
                grain,
                slice(&tensors),
                words.as_ptr(),
                words.len(),
            )
        }
        .check()
    }
}

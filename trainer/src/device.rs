//! Choosing between the CPU and CUDA at run time.

use std::{fmt, sync::OnceLock};

use anyhow::{Result, bail};
use tch::{Device, Kind, Tensor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeviceRequest {
    Auto,
    Cpu,
    Cuda,
}

pub struct ChosenDevice {
    pub(crate) device: Device,
    /// Why `auto` fell back to the CPU.
    without_cuda: Option<&'static str>,
}

impl ChosenDevice {
    pub fn choose(request: DeviceRequest) -> Result<Self> {
        keep_freed_memory();
        let cpu = |without_cuda| Ok(Self { device: Device::Cpu, without_cuda });
        if request == DeviceRequest::Cpu {
            return cpu(None);
        }
        match why_no_cuda() {
            None => Ok(Self { device: Device::Cuda(0), without_cuda: None }),
            Some(reason) if request == DeviceRequest::Auto => cpu(Some(reason)),
            Some(reason) => bail!(
                "CUDA cannot be used: {reason}. On a machine with an NVIDIA GPU and driver, run \
                 scripts/setup, or set LIBTORCH to PyTorch 2.11 with CUDA; otherwise use --device cpu"
            ),
        }
    }

    pub fn name(&self) -> &'static str {
        if self.device.is_cuda() { "cuda" } else { "cpu" }
    }
}

impl fmt::Display for ChosenDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name())?;
        if !self.device.is_cuda() {
            write!(f, " (threads: {})", tch::get_num_threads())?;
        }
        self.without_cuda.map_or(Ok(()), |reason| write!(f, ", as {reason}"))
    }
}

/// For games or simulators to run on; the rest is shared among so many `models`. The user's own
/// number of threads stands. Threads that wait for each other across a busy core are far slower
/// than fewer threads.
pub fn leave_half_the_cores(models: u16) {
    if std::env::var_os("OMP_NUM_THREADS").is_none() {
        tch::set_num_threads((tch::get_num_threads() / 2 / i32::from(models)).max(1));
    }
}

/// Each step frees its tensors and asks for the same again. By default glibc hands them back to
/// the kernel, and the next step pays a page fault for every 4 KB.
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const M_TRIM_THRESHOLD: i32 = -1;
        const M_MMAP_THRESHOLD: i32 = -3;
        unsafe extern "C" {
            safe fn mallopt(parameter: i32, value: i32) -> i32;
        }
        mallopt(M_TRIM_THRESHOLD, i32::MAX);
        // The most that glibc allows.
        mallopt(M_MMAP_THRESHOLD, 32 << 20);
    }
}

fn why_no_cuda() -> Option<&'static str> {
    static REASON: OnceLock<Option<String>> = OnceLock::new();
    REASON.get_or_init(|| start_cuda().err()).as_deref()
}

/// No symbol of `libtorch_cuda` is named, so the linker drops it, and libtorch then reports no GPU
/// on any machine. Loading it by hand, before the first question about CUDA, registers it.
fn start_cuda() -> Result<(), String> {
    // SAFETY: its initialisers only register kernels with the libtorch that is already loaded.
    match unsafe { libloading::Library::new(libloading::library_filename("torch_cuda")) } {
        // Unloading it would leave those registrations dangling.
        Ok(library) => std::mem::forget(library),
        Err(error) => {
            let cause = anyhow::Error::new(error).root_cause().to_string();
            return Err(format!("this libtorch has no usable CUDA library ({cause})"));
        }
    }
    // Running a kernel finds what counting devices would not, such as a GPU that is too old.
    let kernel = Tensor::f_ones([1], (Kind::Float, Device::Cuda(0)))
        .and_then(|one| one.f_double_value(&[0]));
    kernel
        .map(drop)
        .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())
}

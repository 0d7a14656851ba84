//! Chooses between the CPU and CUDA at run time, and says what the chosen device can do.

use std::{fmt, sync::LazyLock, time::Instant};

use anyhow::{Result, bail};
use playtrace_torch::{Gpu, Profiler};
use tch::{Device, Kind, Tensor};

use crate::{config::Precision, nn};

/// These are dense bf16 TFLOP/s, from NVIDIA's data sheets. The first match in a GPU's name counts.
const RATED_TERAFLOPS: [(&str, f64); 6] = [
    ("H100 PCIe", 756.0),
    ("H100 NVL", 835.0),
    ("H200 NVL", 835.0),
    ("H100", 989.0),
    ("H200", 989.0),
    ("NVIDIA A100", 312.0),
];
const TIMED_PRODUCTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeviceRequest {
    Auto,
    Cpu,
    Cuda,
}

pub struct ChosenDevice {
    pub(crate) device: Device,
    /// The reason why `auto` fell back to the CPU.
    without_cuda: Option<String>,
}

impl ChosenDevice {
    /// The processes of one machine, by their `local_rank`, take its GPUs in turn.
    pub fn choose(request: DeviceRequest, local_rank: usize) -> Result<Self> {
        keep_freed_memory();
        let cpu = |without_cuda| Ok(Self { device: Device::Cpu, without_cuda });
        if request == DeviceRequest::Cpu {
            return cpu(None);
        }
        match start_cuda(local_rank) {
            Ok(device) => Ok(Self { device, without_cuda: None }),
            Err(reason) if request == DeviceRequest::Auto => cpu(Some(reason)),
            Err(reason) => bail!(
                "CUDA cannot be used: {reason}. On a machine with an NVIDIA GPU and a driver for \
                 CUDA 13, run scripts/setup; with an older one, set LIBTORCH to PyTorch 2.11 built \
                 for its CUDA; otherwise use --device cpu"
            ),
        }
    }

    pub fn name(&self) -> &'static str {
        if self.device.is_cuda() { "cuda" } else { "cpu" }
    }

    /// Returns the device, if its matrix products are to be in bf16.
    pub(crate) fn autocast(&self, precision: Precision) -> Option<Device> {
        (precision == Precision::Bf16 || precision == Precision::Auto && self.has_fast_bf16())
            .then_some(self.device)
    }

    pub(crate) fn has_fast_bf16(&self) -> bool {
        static CPU_HAS: LazyLock<bool> = LazyLock::new(|| {
            let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
            cpu_has_fast_bf16(&cpuinfo, &std::env::var("ONEDNN_MAX_CPU_ISA").unwrap_or_default())
        });
        self.gpu().map_or_else(|| *CPU_HAS, |gpu| gpu.has_bf16().unwrap_or(false))
    }

    /// Starts to time the device's kernels.
    pub fn start_profiler(&self) -> Result<Profiler> {
        Profiler::start(self.device)
    }

    /// Returns the device's model, its memory, and the type that `auto` computes in.
    pub fn description(&self) -> String {
        let name = self.gpu().and_then(|gpu| gpu.name().ok()).unwrap_or(self.name().into());
        let memory = self.total_memory().map(|bytes| format!("{:.0} GB, ", bytes as f64 / 1e9));
        let precision = if self.has_fast_bf16() { "bf16" } else { "f32" };
        format!("{name}, {}computing in {precision}", memory.unwrap_or_default())
    }

    /// Tries the attention kernels against the plain formula. Returns which would be used, or fails
    /// with that and with the kernels that were given up.
    pub fn check_attention(&self) -> Result<String> {
        nn::survey_attention(self.device, self.compute_kind(Precision::Auto))
    }

    /// Tries the fused kernels against libtorch's own operators.
    pub fn check_fused_kernels(&self) -> Result<String> {
        nn::fused::check(self.device).map(|()| "they agree with libtorch's operators".into())
    }

    /// Returns the type of a trained model's matrix products, for [`Params::freeze`](crate::nn::Params::freeze).
    pub(crate) fn compute_kind(&self, precision: Precision) -> Kind {
        if self.autocast(precision).is_some() { Kind::BFloat16 } else { Kind::Float }
    }

    /// Returns the type for `eval` and `play`. A run that was trained in bf16 may be played on a
    /// device that would only emulate it, many times more slowly.
    pub(crate) fn inference_kind(&self, precision: Precision) -> Kind {
        self.compute_kind(if precision == Precision::Bf16 { Precision::Auto } else { precision })
    }

    /// Returns the device's peak in FLOP/s: as rated, or else the best of a few matrix products.
    pub(crate) fn peak_flops(&self, is_bf16: bool) -> f64 {
        let name =
            self.gpu().filter(|_| is_bf16).and_then(|gpu| gpu.name().ok()).unwrap_or_default();
        if let Some((_, rated)) = RATED_TERAFLOPS.iter().find(|(model, _)| name.contains(model)) {
            return rated * 1e12;
        }
        let side = if self.device.is_cuda() { 8192 } else { 512 };
        // A device that only emulates bf16 has its peak in f32.
        let options = (
            if is_bf16 && self.has_fast_bf16() { Kind::BFloat16 } else { Kind::Float },
            self.device,
        );
        let matrix = Tensor::linspace(-1.0, 1.0, side * side, options).view([side, side]);
        let seconds = (0..TIMED_PRODUCTS).map(|_| {
            let began = Instant::now();
            // Reading a number waits for a GPU.
            matrix.matmul(&matrix).double_value(&[0, 0]);
            began.elapsed().as_secs_f64()
        });
        2.0 * (side as f64).powi(3) / seconds.fold(f64::MAX, f64::min)
    }

    /// Returns the device's memory in bytes, where that is known.
    pub(crate) fn total_memory(&self) -> Option<u64> {
        match self.gpu() {
            Some(gpu) => gpu.memory().ok().map(|[total, _]| total),
            None => {
                bytes_in("/proc/meminfo", "MemTotal:").into_iter().chain(container_limit()).min()
            }
        }
    }

    /// Returns the most bytes that this process has used on the device.
    pub(crate) fn peak_memory(&self) -> Option<u64> {
        match self.gpu() {
            Some(gpu) => gpu.memory().ok().map(|[_, peak]| peak),
            None => bytes_in("/proc/self/status", "VmHWM:"),
        }
    }

    /// Gives a GPU's unused memory back, for another process.
    pub fn release_memory(&self) -> Result<()> {
        self.gpu().map_or(Ok(()), Gpu::release_memory)
    }

    fn gpu(&self) -> Option<Gpu> {
        if let Device::Cuda(gpu) = self.device { Some(Gpu(gpu)) } else { None }
    }
}

impl fmt::Display for ChosenDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name())?;
        if !self.device.is_cuda() {
            write!(f, " (threads: {})", tch::get_num_threads())?;
        }
        self.without_cuda.as_ref().map_or(Ok(()), |reason| write!(f, ", as {reason}"))
    }
}

/// Leaves half of the cores for games or simulators, and divides the rest among so many `models`.
/// Threads that wait for each other across a busy core are far slower than fewer threads. If the
/// user has set the number of threads, that stands.
pub fn leave_half_the_cores(models: u16) {
    if std::env::var_os("OMP_NUM_THREADS").is_none() {
        tch::set_num_threads((tch::get_num_threads() / 2 / i32::from(models)).max(1));
    }
}

/// Keeps this thread's tensor work on this thread. With a second pool, OpenMP has more threads than
/// cores, and then sleeps between the model's kernels instead of spinning.
pub(crate) fn use_one_thread() {
    // libtorch sets a thread's number when it is first asked, and would undo this.
    tch::get_num_threads();
    #[cfg(unix)]
    // SAFETY: this is the function's signature in OpenMP, and it affects only the calling thread.
    unsafe {
        let process = libloading::os::unix::Library::this();
        if let Ok(set) = process.get::<unsafe extern "C" fn(i32)>(b"omp_set_num_threads") {
            set(1);
        }
    }
}

/// Each update frees its tensors and asks for the same again. By default glibc hands them back to
/// the kernel, and the next update pays a page fault for every 4 KB.
fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const M_TRIM_THRESHOLD: i32 = -1;
        const M_MMAP_THRESHOLD: i32 = -3;
        unsafe extern "C" {
            safe fn mallopt(parameter: i32, value: i32) -> i32;
        }
        mallopt(M_TRIM_THRESHOLD, i32::MAX);
        // This is the most that glibc allows.
        mallopt(M_MMAP_THRESHOLD, 32 << 20);
    }
}

fn start_cuda(local_rank: usize) -> Result<Device, String> {
    playtrace_torch::load_cuda()
        .map_err(|cause| format!("this libtorch has no usable CUDA library ({cause})"))?;
    nn::fused::allow_on_gpu(nn::fused::check);
    // A launcher may show each process only its own GPU.
    let gpu = local_rank % tch::Cuda::device_count().max(1) as usize;
    let start = || {
        // Running a kernel finds what counting devices would not, such as a GPU that is too old.
        Tensor::f_ones([1], (Kind::Float, Device::Cuda(gpu)))?.f_double_value(&[0])?;
        // cuDNN has TF32 on by default. Only training asks for it.
        playtrace_torch::allow_tf32(false)?;
        Gpu(gpu).make_current().map(|()| Device::Cuda(gpu))
    };
    start().map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())
}

/// Returns whether a CPU multiplies matrices faster in bf16 than in f32. Intel's AMX does, and so does
/// AMD's AVX512-BF16. On Intel's cores that instruction is no faster than f32's, and on ARM, libtorch
/// has no fast bf16 kernels for a convolution's gradients. `isa_limit` is oneDNN's setting, by which a
/// user can rule those instructions out.
fn cpu_has_fast_bf16(cpuinfo: &str, isa_limit: &str) -> bool {
    let has = |word| cpuinfo.split_whitespace().any(|found| found == word);
    let isa_limit = isa_limit.to_uppercase();
    let allows = |isa| matches!(&*isa_limit, "" | "ALL" | "DEFAULT") || isa_limit.contains(isa);
    has("amx_bf16") && allows("AMX")
        || has("avx512_bf16") && has("AuthenticAMD") && (allows("BF16") || allows("AMX"))
}

fn container_limit() -> Option<u64> {
    std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok()?.trim().parse().ok()
}

/// Reads one of the sizes in a file such as `/proc/meminfo`.
fn bytes_in(file: &str, name: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    let kilobytes = text.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"))?;
    Some(kilobytes.trim().parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cpus_that_gain_from_bf16_choose_it() {
        let zen_4 = "vendor_id : AuthenticAMD\nflags : avx2 avx512f avx512_bf16";
        let sapphire_rapids = "vendor_id : GenuineIntel\nflags : avx512_bf16 amx_bf16 amx_tile";
        for (cpuinfo, isa_limit, expected) in [
            (zen_4, "", true),
            (zen_4, "avx512_core_bf16", true),
            (zen_4, "AVX512_CORE", false),
            (sapphire_rapids, "ALL", true),
            (sapphire_rapids, "AVX512_CORE_BF16", false),
            ("vendor_id : GenuineIntel\nflags : avx512f avx512_bf16", "", false),
            ("vendor_id : AuthenticAMD\nflags : avx2", "", false),
            ("Features : asimd sve bf16", "", false),
        ] {
            assert_eq!(cpu_has_fast_bf16(cpuinfo, isa_limit), expected, "{cpuinfo} {isa_limit}");
        }
    }
}

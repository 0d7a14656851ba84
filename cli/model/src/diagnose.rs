//! Checks, in a few seconds, what training needs of a device.

use playtrace_cli::{finding::Finding, model_args::Device};
use playtrace_util::progress::Collected;

use crate::choose_device;

/// NVRTC compiles for any architecture, with or without a GPU. This is an H100's.
const ARCHITECTURE: i32 = 90;

/// Passes each finding to `report` as soon as it is known.
pub fn diagnose(device: Device, mut report: impl FnMut(Finding)) {
    let chosen = choose_device(device, 0, &Collected::default());
    let described = chosen.as_ref().map(|device| device.description());
    report(Finding::new("device", described.map_err(|cause| anyhow::anyhow!("{cause:#}"))));
    if !matches!(device, Device::Cpu) && playtrace_torch::load_cuda().is_ok() {
        let compiled = playtrace_torch::compile_kernels(ARCHITECTURE).map(|code| {
            format!("compiles the fused kernels for sm_{ARCHITECTURE}, to {} kB", code.len() / 1000)
        });
        report(Finding::new("NVRTC", compiled));
    }
    if let Ok(device) = chosen {
        report(Finding::new("attention", device.check_attention()));
        report(Finding::new("fused kernels", device.check_fused_kernels()));
    }
}

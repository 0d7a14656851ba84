//! Decides whether a device runs the fused kernels or their plain versions.

use std::sync::OnceLock;

use anyhow::Result;
use tch::Device;

use crate::nn::fallback::report_fallback;

static CHECK: OnceLock<fn(Device) -> Result<()>> = OnceLock::new();

/// Lets a GPU use the kernels once they have passed `check`. The check compiles them, which takes
/// seconds, so it waits until a kernel is first needed.
pub fn allow_on_gpu(check: fn(Device) -> Result<()>) {
    CHECK.get_or_init(|| check);
}

/// The CPU always uses the kernels, since the tests check them there.
pub(super) fn is_trusted(device: Device) -> bool {
    static HAS_PASSED: OnceLock<bool> = OnceLock::new();
    let warn = |error: &anyhow::Error| {
        report_fallback(format!("libtorch's operators replace the fused kernels, as {error:#}"))
    };
    let passes = |check: &fn(Device) -> Result<()>| {
        *HAS_PASSED.get_or_init(|| check(device).inspect_err(warn).is_ok())
    };
    !device.is_cuda() || CHECK.get().is_some_and(passes)
}

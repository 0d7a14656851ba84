//! Batch sizes that suit the device, for work that has no gradient.

use std::sync::OnceLock;

use playtrace_torch::{Gpu, upload};
use tch::{Device, Tensor};

use super::ops::join;

/// A larger batch makes a CPU no faster.
const CPU_BYTES: u64 = 256 << 20;
/// A batch may fill one part in this many of a GPU's memory. Its CUDA graph may take as much again.
const GPU_PARTS: u64 = 4;
/// This many rows keep any GPU busy.
const MAX_ROWS: u64 = 1024;

/// Returns how many rows `device` should take at a time, if each needs so many `activations`.
pub fn batch_size(device: Device, activations: i64) -> i64 {
    static GPU_BYTES: OnceLock<u64> = OnceLock::new();
    let bytes = match device {
        Device::Cuda(gpu) => *GPU_BYTES
            .get_or_init(|| Gpu(gpu).memory().map_or(CPU_BYTES, |[total, _]| total / GPU_PARTS)),
        _ => CPU_BYTES,
    };
    (bytes / (activations.max(1) as u64 * size_of::<f32>() as u64)).clamp(1, MAX_ROWS) as i64
}

/// Applies `map` to the rows of `input` on `device`, in batches of [`batch_size`] and without a
/// gradient.
pub fn in_batches(
    input: &Tensor,
    device: Device,
    activations: i64,
    map: impl Fn(&Tensor) -> Tensor,
) -> Tensor {
    let map_batch = |batch: Tensor| match batch.device() == device {
        true => map(&batch),
        false => map(&upload(&batch, device)),
    };
    let batches = input.split(batch_size(device, activations), 0);
    tch::no_grad(|| join(batches.into_iter().map(map_batch), 0))
}

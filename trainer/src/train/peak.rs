//! The most arithmetic that a device can do, which utilisation is a share of.

use std::time::{Duration, Instant};

use playtrace_torch::Gpu;
use tch::{Device, Kind, Tensor};

/// Dense bf16, in TFLOP/s, from NVIDIA's data sheets. The first whose words are in a GPU's name counts.
const RATED: [(&str, f64); 6] = [
    ("H100 PCIe", 756.0),
    ("H100 NVL", 835.0),
    ("H200 NVL", 835.0),
    ("H100", 989.0),
    ("H200", 989.0),
    ("NVIDIA A100", 312.0),
];
const TRIES: usize = 4;

/// In FLOP/s: as it is rated, or else the best of a few large matrix products.
pub fn peak_flops(device: Device, is_bf16: bool) -> f64 {
    let name = match device {
        Device::Cuda(gpu) if is_bf16 => Gpu(gpu).name().unwrap_or_default(),
        _ => String::new(),
    };
    match RATED.iter().find(|(words, _)| name.contains(words)) {
        Some((_, teraflops)) => teraflops * 1e12,
        None => measured(device, if is_bf16 { Kind::BFloat16 } else { Kind::Float }),
    }
}

fn measured(device: Device, kind: Kind) -> f64 {
    let side = if device.is_cuda() { 8192 } else { 512 };
    let matrix = Tensor::linspace(-1.0, 1.0, side * side, (kind, device)).view([side, side]);
    let time = |_| {
        let began = Instant::now();
        // Reading a number waits for a GPU.
        matrix.matmul(&matrix).double_value(&[0, 0]);
        began.elapsed()
    };
    2.0 * (side as f64).powi(3) / (0..TRIES).map(time).min().unwrap_or(Duration::MAX).as_secs_f64()
}

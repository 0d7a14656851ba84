//! Conversions between frames, which are bytes `[N, H, W, 3]`, and the pixels that networks take,
//! which are floats `[N, 3, H, W]` from −1 to 1.

use playtrace_schemas::Size;
use playtrace_torch::Autocast;
use tch::{Device, Kind, Tensor};

pub fn frames_from_rgb(rgb: &[u8], size: Size) -> Tensor {
    Tensor::from_slice(rgb).view([-1, size.height.into(), size.width.into(), 3])
}

pub fn to_pixels(frames: &Tensor) -> Tensor {
    frames.permute([0, 3, 1, 2]).to_kind(Kind::Float) / 127.5 - 1.0
}

/// Undoes [`to_pixels`], and moves the frames to the CPU.
pub fn to_bytes(pixels: &Tensor) -> Tensor {
    let bytes = ((pixels + 1.0) * 127.5).round().clamp(0.0, 255.0).to_kind(Kind::Uint8);
    bytes.permute([0, 2, 3, 1]).to(Device::Cpu)
}

/// Normalises pixels as the networks that were trained on ImageNet expect.
pub struct ImagenetNormaliser {
    /// These are `[3, 1, 1]`.
    scale: Tensor,
    shift: Tensor,
}

impl ImagenetNormaliser {
    pub fn new(device: Device) -> Self {
        let [mean, deviation] = [[0.485f32, 0.456, 0.406], [0.229, 0.224, 0.225]]
            .map(|rgb| Tensor::from_slice(&rgb).view([3, 1, 1]).to(device));
        Self { scale: deviation.reciprocal() * 0.5, shift: (0.5 - mean) / deviation }
    }

    pub fn forward(&self, pixels: &Tensor) -> Tensor {
        self.shift.addcmul(pixels, &self.scale)
    }
}

/// Rotates RGB into brightness, red against blue, and green against both, each with its own scale.
pub struct OpponentColours(Tensor);

impl OpponentColours {
    pub fn new(scales: [f32; 3], device: Device) -> Self {
        let axes = Tensor::from_slice2(&[[1f32, 1.0, 1.0], [1.0, 0.0, -1.0], [1.0, -2.0, 1.0]]);
        let lengths = axes.norm_scalaropt_dim(2, 1, true);
        Self((axes / lengths * Tensor::from_slice(&scales).unsqueeze(1)).to(device))
    }

    /// Both directions map `[N, 3, H, W]`, and multiply by the scales.
    pub fn of_rgb(&self, rgb: &Tensor) -> Tensor {
        mix_channels(rgb, &self.0.tr())
    }

    pub fn to_rgb(&self, opponents: &Tensor) -> Tensor {
        mix_channels(opponents, &self.0)
    }
}

/// bf16 would round a pixel by more than a level of a byte.
fn mix_channels(pixels: &Tensor, matrix: &Tensor) -> Tensor {
    let mixed =
        Autocast::suspended(pixels.device(), || pixels.permute([0, 2, 3, 1]).matmul(matrix));
    mixed.permute([0, 3, 1, 2])
}

/// Returns the peak signal-to-noise ratio in decibels, from the squared error over all frames.
pub fn psnr(generated: &Tensor, real: &Tensor) -> f64 {
    let squared_error = |(generated, real): (&Tensor, &Tensor)| {
        (generated.to_kind(Kind::Float) - real).square().sum(Kind::Double).double_value(&[])
    };
    let sum: f64 = generated.unbind(0).iter().zip(&real.unbind(0)).map(squared_error).sum();
    // A perfect copy counts as having the error of rounding to bytes.
    10.0 * (255.0f64.powi(2) / (sum / real.numel() as f64).max(1.0 / 12.0)).log10()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_of_a_tenth_is_twenty_decibels() {
        let real = Tensor::from_slice(&[[100u8, 200]; 3].concat()).view([3, 2]);
        assert!((psnr(&(real.to_kind(Kind::Float) - 25.5), &real) - 20.0).abs() < 1e-9);
    }
}

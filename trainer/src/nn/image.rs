//! Conversions between frames, which are bytes `[N, H, W, 3]`, and the pixels that networks take,
//! which are floats `[N, 3, H, W]` from −1 to 1.

use tch::{Device, Kind, Tensor};

pub fn frames_from_rgb(rgb: &[u8], side: u32) -> Tensor {
    Tensor::from_slice(rgb).view([-1, side.into(), side.into(), 3])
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

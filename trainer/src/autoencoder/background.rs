//! What each pixel of a game usually shows. A status bar or a crosshair hardly ever changes, so the
//! network is spared from drawing it, and its few numbers for each cell go to what does change.

use playtrace_schemas::Size;
use tch::{Device, Kind, Tensor};

use crate::nn::{Grid, OpponentColours, tensors::NamedTensors, to_pixels};

/// The network can still change a pixel that never did in training, by this share of its output.
const MIN_GAIN: f64 = 0.1;
/// A pixel that varies by this share of the mean deviation, or more, takes the whole output.
const FULL_GAIN_SHARE: f64 = 0.5;
/// Colour varies far less than brightness, so the network sees it enlarged and draws it reduced.
const INPUT_SCALES: [f32; 3] = [2.0, 4.0, 4.0];
const OUTPUT_SCALES: [f32; 3] = [1.0, 0.25, 0.25];
const MAX_FRAMES: i64 = 1024;

pub struct Background {
    mean: Tensor, // [3, H, W]
    gain: Tensor, // [1, H, W]
    input: OpponentColours,
    output: OpponentColours,
}

impl Background {
    pub fn blank(picture: Size, device: Device) -> Self {
        let Grid { rows, columns } = Grid::new(picture, 1);
        Self {
            mean: Tensor::zeros([3, rows, columns], (Kind::Float, device)),
            gain: Tensor::ones([1, rows, columns], (Kind::Float, device)),
            input: OpponentColours::new(INPUT_SCALES, device),
            output: OpponentColours::new(OUTPUT_SCALES, device),
        }
    }

    /// `frames` are bytes `[N, H, W, 3]` on the CPU.
    pub fn measure(&mut self, frames: &Tensor) {
        let sample = frames.slice(0, 0, None, (frames.size()[0] + MAX_FRAMES - 1) / MAX_FRAMES);
        let [mut mean, mut square] = [(); 2].map(|()| self.mean.to(Device::Cpu).zeros_like());
        for frame in sample.split(1, 0) {
            let pixels = to_pixels(&frame).squeeze_dim(0);
            square += pixels.square() / sample.size()[0];
            mean += pixels / sample.size()[0];
        }
        let deviation = (square - mean.square()).clamp_min(0.0).sqrt().mean_dim(0, true, None);
        let full = deviation.mean(None) * FULL_GAIN_SHARE + 1e-6;
        self.gain.copy_(&(deviation / full).clamp(MIN_GAIN, 1.0));
        self.mean.copy_(&mean);
    }

    pub fn named_tensors(&self) -> NamedTensors {
        let all = [("background.mean", &self.mean), ("background.gain", &self.gain)];
        all.map(|(name, tensor)| (name.into(), tensor.shallow_clone())).into()
    }

    /// Maps pixels `[N, 3, H, W]` to the encoder's input.
    pub fn remove(&self, pixels: &Tensor) -> Tensor {
        self.input.of_rgb(&(pixels - &self.mean))
    }

    /// Maps the decoder's output to pixels.
    pub fn restore(&self, decoded: &Tensor) -> Tensor {
        self.output.to_rgb(decoded) * &self.gain + &self.mean
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::{
        random::{Purpose, stream, uniform},
        to_bytes,
    };

    #[test]
    fn a_status_bar_that_never_changes_is_drawn_before_any_training() {
        let frames = uniform(&mut stream(0, Purpose::Window, 0), &[32, 16, 32, 3]) * 256;
        let frames = frames.to_kind(Kind::Uint8);
        let bar = frames.narrow(0, 0, 1).narrow(1, 12, 4).copy();
        frames.narrow(1, 12, 4).copy_(&bar);
        let mut background = Background::blank(Size::new(32, 16), Device::Cpu);
        background.measure(&frames);

        let nothing = Tensor::zeros([1, 3, 16, 32], (Kind::Float, Device::Cpu));
        assert_eq!(to_bytes(&background.restore(&nothing)).narrow(1, 12, 4), bar);
        let gains = [3, 14].map(|row| background.gain.double_value(&[0, row, 5]) as f32);
        assert_eq!(gains, [1.0, MIN_GAIN as f32]);
    }
}
